"""Where a face is. Points are complex numbers, so that a similarity is `step * z + origin`.

Face units put the mean shape in a box of side 1 about 0. A *similarity* is the (step, origin) that takes face
units to image pixels, and a *transform* is the pair that takes a crop's pixels there.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array, as_complex, as_pairs, whole_numbers

WINDOW_SPAN = 3.0


def to_image(similarities: Array, points: Array) -> Array:
    """(F, L): (F, L) or (L,) points taken through (F, 2) similarities."""
    return similarities[:, :1] * points + similarities[:, 1:]


def to_face(similarities: Array, points: Array) -> Array:
    return (points - similarities[:, 1:]) / similarities[:, :1]


def rounded_product(rows: Array, matrix: Array) -> Array:
    """complex64 `rows @ matrix`, for a complex128 matrix.

    A lone row's products are added in another order than a batch's. Summed in float64, both round to the same.
    """
    return (rows @ matrix).astype(np.complex64)


def similarity_fitter(mean_shape: np.ndarray) -> np.ndarray:
    """(L, 2) complex64 such that `points @ fitter` is the least-squares similarity of those points."""
    centred = mean_shape.astype(np.complex128) - mean_shape.mean()
    step = centred.conj() / np.vdot(centred, centred).real
    return np.stack([step, 1 / len(step) - mean_shape.mean() * step], axis=1).astype(np.complex64)


def box_similarities(boxes: Array, xp: Any = np) -> Array:
    """(F, 2) upright similarities of squares with the centres and areas of (F, 4) boxes."""
    corners = as_complex(boxes.reshape(-1, 2, 2))
    diagonal = corners[:, 1] - corners[:, 0]
    side = xp.sqrt(diagonal.real * diagonal.imag).astype(np.complex64)
    return xp.stack([side, corners[:, 0] + diagonal / 2], axis=1)


def similarity_boxes(similarities: Array, xp: Any = np, span: float = 1.0) -> Array:
    """(F, 4) upright squares about the similarities, `span` faces wide."""
    half = xp.abs(similarities[:, 0]) * (span / 2 * (1 + 1j))
    return as_pairs(xp.stack([similarities[:, 1] - half, similarities[:, 1] + half], axis=1)).reshape(-1, 4)


def windows(similarities: Array, image_sizes: Array, xp: Any = np) -> Array:
    """(F, 4) int64 left, top, right, bottom: all of its (height, width) image that any crop of a face may need."""
    corners = similarity_boxes(similarities, xp, WINDOW_SPAN).reshape(-1, 2, 2)
    whole = whole_numbers(corners, np.int64, xp)
    limited = xp.minimum(xp.maximum(whole, 0), image_sizes[:, None, ::-1] - 1)
    limited[:, 1] = xp.maximum(limited[:, 0], limited[:, 1])
    return limited.reshape(-1, 4)


def affine_matrices(similarities: Array, xp: Any = np) -> Array:
    """(F, 2, 3) float32, as OpenCV writes similarities."""
    step, origin = similarities[:, 0], similarities[:, 1]
    entries = [step.real, -step.imag, origin.real, step.imag, step.real, origin.imag]
    return xp.stack(entries, axis=1).reshape(-1, 2, 3)


def square_grid(side: int, spacing: float = 1) -> np.ndarray:
    """(side * side,) complex64 points about 0, row by row."""
    steps = (np.arange(side) - (side - 1) / 2) * spacing
    return (steps + 1j * steps[:, None]).ravel().astype(np.complex64)


def spread_points(mean: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` points that lie far from each other."""
    chosen = [int(np.argmin(np.abs(mean - mean.mean())))]
    while len(chosen) < min(count, len(mean)):
        distances = np.abs(mean[:, None] - mean[chosen]).min(axis=1)
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return np.sort(chosen).astype(np.int32)


@dataclass(frozen=True)
class Crop:
    """A square of `size` pixels in which a face is `face` pixels wide, and `lift` faces below the middle."""

    size: int
    face: float
    lift: float = 0.0

    @property
    def centre(self) -> complex:
        return (self.size - 1) / 2 * (1 + 1j) + 1j * self.lift * self.face

    def to_pixels(self, units: Array) -> Array:
        return units * self.face + self.centre

    def to_units(self, pixels: Array) -> Array:
        return (pixels - self.centre) / self.face

    def matrix(self) -> np.ndarray:
        """(2, 2) complex64 such that `similarities @ matrix` are the crop's transforms."""
        return np.array([[1 / self.face, -self.centre / self.face], [0, 1]], np.complex64)

    def shrunk(self, factor: int) -> "Crop":
        """The same view, in cells of `factor` by `factor` pixels."""
        return Crop(self.size // factor, self.face / factor, self.lift)
