"""Training the face detector."""

from gpuforest.training.detector.recipe import Recipe, train_detector

__all__ = ["Recipe", "train_detector"]
