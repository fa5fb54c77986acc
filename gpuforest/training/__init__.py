"""Augmentation, the trainer of each stage, and the training run."""
