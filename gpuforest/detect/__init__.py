"""Finding faces."""

from gpuforest.detect.detector import Detector, bundled_detector, read_detector

__all__ = ["Detector", "bundled_detector", "read_detector"]
