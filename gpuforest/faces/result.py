"""The result of a prediction: parallel arrays with one row for each face."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from gpuforest.core.arrays import Array, to_host
from gpuforest.core.errors import GpuforestError
from gpuforest.core.schemes import Scheme


@dataclass(frozen=True, eq=False)
class Faces:
    """F faces of L points. Coordinates are 0-based pixels of the upright source image.

    image_index: (F,) int64, the index of each face's image in the call.
    image_sizes: (F, 2) int64 height and width of that image.
    boxes: (F, 4) float32 x0, y0, x1, y1.
    scores: (F,) float32 confidence, from 0 to 1, that this is a well-fitted face.
    points: (F, L, 2) float32 x, y.
    visibility: (F, L) float32 probability that the point is visible. None without a mask stage.
    crop_masks: (F, S, S) uint8, 255 for visible face. None without a mask stage.
    mask_matrices: (F, 2, 3) float32, from a crop mask's x, y to the image's.
    track_ids: (F,) int64, for faces in a video.
    """

    scheme: Scheme
    image_index: Array
    image_sizes: Array
    boxes: Array
    scores: Array
    points: Array
    visibility: Array | None = None
    crop_masks: Array | None = None
    mask_matrices: Array | None = None
    track_ids: Array | None = None

    def __post_init__(self) -> None:
        for name, array in self._arrays().items():
            if len(array) != len(self):
                raise ValueError(f"{name} has {len(array)} rows; expected {len(self)}")

    def __len__(self) -> int:
        return len(self.image_index)

    def __repr__(self) -> str:
        return f"<Faces: {len(self)} of {len(self.scheme)} points>"

    def __getitem__(self, rows: Any) -> "Faces":
        """The faces picked by a number, a slice, an array of numbers or a boolean array."""
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            rows = slice(row, row + 1)
        picked: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        return replace(self, **picked)

    def _arrays(self) -> dict[str, Array]:
        return {name: array for name in _ARRAY_FIELDS if (array := getattr(self, name)) is not None}

    @staticmethod
    def concatenate(parts: Sequence["Faces"], xp: Any = np) -> "Faces":
        """The rows of one or more results of the same model, in order."""
        if len(parts) == 1:
            return parts[0]
        joined = {name: xp.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        return replace(parts[0], **joined)

    def to_host(self) -> "Faces":
        """The same faces in NumPy arrays."""
        on_host: dict[str, Any] = {name: to_host(array) for name, array in self._arrays().items()}
        return replace(self, **on_host)

    def mask(self, index: int) -> np.ndarray:
        """(H, W) float32 over the whole source image; 1 is visible face."""
        height, width = to_host(self.image_sizes[index]).tolist()
        window, values = self.mask_window(index)
        mask = np.zeros((height, width), np.float32)
        mask[window] = values / np.float32(255)
        return mask

    def mask_window(self, index: int) -> tuple[tuple[slice, slice], np.ndarray]:
        """The rows and columns of the image that the mask touches, and its uint8 values there."""
        crop, matrix = to_host(_needed(self.crop_masks)[index]), to_host(_needed(self.mask_matrices)[index])
        matrix = matrix.astype(np.float64)
        corners = np.array([[x, y, 1] for x in (-1, len(crop)) for y in (-1, len(crop))]) @ matrix.T
        limits = to_host(self.image_sizes[index])[::-1]
        x0, y0 = np.clip(np.floor(corners.min(axis=0)), 0, limits).astype(int).tolist()
        x1, y1 = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, limits).astype(int).tolist()
        window = (slice(y0, y1), slice(x0, x1))
        if x0 == x1 or y0 == y1:
            return window, np.zeros((y1 - y0, x1 - x0), np.uint8)
        matrix[:, 2] -= (x0, y0)
        return window, cv2.warpAffine(crop, matrix, (x1 - x0, y1 - y0))

    @property
    def regions(self) -> dict[str, Array]:
        """For each region of the scheme, (F,) mean visibility of its points."""
        visibility = _needed(self.visibility)
        return {name: visibility[:, list(rows)].mean(axis=1) for name, rows in self.scheme.regions.items()}

    @property
    def covered(self) -> np.ndarray:
        """(F,) float32 share of the area within the points' outline that is not visible face."""
        faces = self.to_host()
        masks = zip(_needed(faces.crop_masks), _needed(faces.mask_matrices), strict=True)
        shares = np.ones(len(faces), np.float32)
        for row, (crop, matrix) in enumerate(masks):
            in_crop = cv2.transform(faces.points[row, None], cv2.invertAffineTransform(matrix))
            outline = np.zeros_like(crop)
            cv2.fillConvexPoly(outline, cv2.convexHull(np.rint(in_crop).astype(np.int32)), 255)
            shares[row] -= cv2.mean(crop, outline)[0] / 255
        return shares


def _needed(array: Array | None) -> Array:
    if array is None:
        raise GpuforestError("this model has no mask stage; load 'fast' or 'accurate' for masks and visibility")
    return array


_ARRAY_FIELDS = tuple(field.name for field in fields(Faces) if field.name != "scheme")
