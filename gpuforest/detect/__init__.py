"""Finding faces."""

from gpuforest.detect.candidates import Candidates
from gpuforest.detect.detector import Detector, bundled_detector, checked_detector, read_detector

__all__ = ["Candidates", "Detector", "bundled_detector", "checked_detector", "read_detector"]
