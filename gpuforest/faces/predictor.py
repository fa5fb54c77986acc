"""A thing that gives faces, for code that a model itself calls."""

from typing import Any, Protocol

from gpuforest.backend import Backend
from gpuforest.faces.result import Faces


class Predictor(Protocol):
    """What streams and trackers need of a model."""

    backend: Backend
    batch_size: int

    def predict(
        self,
        images: Any,
        boxes: Any = None,
        *,
        color: str = ...,
        detector: Any = ...,
        min_size: float = ...,
        min_score: float | None = ...,
        max_faces: int | None = ...,
        rolls: str = ...,
    ) -> Faces: ...

    def refine(self, images: Any, points: Any, *, color: str = ...) -> Faces: ...
