"""Keeping the surest faces of each image."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from gpuforest.core.errors import InputError


@dataclass(frozen=True)
class Selection:
    """None sets no limit."""

    min_score: float | None = None
    max_faces: int | None = None

    def __post_init__(self) -> None:
        if self.min_score is not None and not (isinstance(self.min_score, Real) and 0 <= self.min_score <= 1):
            raise InputError(f"min_score must be from 0 to 1, not {self.min_score!r}")
        if self.max_faces is not None and not (isinstance(self.max_faces, Integral) and self.max_faces >= 1):
            raise InputError(f"max_faces must be a whole number from 1 up, not {self.max_faces!r}")

    def rows(self, image_index: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The faces to keep, by image and then from the surest down."""
        rows = np.lexsort((-scores, image_index))
        if self.min_score is not None:
            rows = rows[scores[rows] >= self.min_score]
        if self.max_faces is not None:
            images = image_index[rows]
            rows = rows[np.arange(len(rows)) - images.searchsorted(images) < self.max_faces]
        return rows
