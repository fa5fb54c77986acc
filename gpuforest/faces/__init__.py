"""The result of a prediction, and what can be worked out from it."""

from gpuforest.faces.result import Faces

__all__ = ["Faces"]
