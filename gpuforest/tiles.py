"""Small square pictures of one face, for reports and contact sheets."""

import cv2
import numpy as np

from gpuforest.core.schemes import IBUG68
from gpuforest.drawing import draw_faces
from gpuforest.faces import Faces

_MARGIN = 1.3
_OUTLINE = (255, 215, 0)


def face_tile(
    image: np.ndarray,
    box: np.ndarray,
    points: np.ndarray,
    hidden: np.ndarray | None,
    mask: np.ndarray | None,
    size: int,
    outline: bool = False,
) -> np.ndarray:
    """(size, size, 3) RGB around `box`, with (L, 2) points and an (H, W) bool mask drawn on it."""
    side = max(_MARGIN * float(np.abs(box[2:] - box[:2]).max()), 8)
    corner, scale = (box[:2] + box[2:] - side) / 2, size / side
    matrix = np.c_[scale * np.eye(2), -scale * corner]
    placed = np.isfinite(points).all(axis=1)
    tile = _warp(image, matrix, size)
    if placed.any():
        face = Faces(
            scheme=IBUG68,  # Drawing does not look at the scheme.
            image_index=np.zeros(1, np.int64),
            image_sizes=np.full((1, 2), size),
            boxes=np.zeros((1, 4), np.float32),
            scores=np.ones(1, np.float32),
            points=(scale * (points[None, placed] - corner)).astype(np.float32),
            visibility=None if hidden is None else 1 - hidden[None, placed].astype(np.float32),
            crop_masks=None if mask is None else _warp(mask * np.uint8(255), matrix, size)[None],
            mask_matrices=None if mask is None else np.eye(2, 3, dtype=np.float32)[None],
        )
        tile = draw_faces(tile, face)
    if outline:
        first, second = np.rint(scale * (box.reshape(2, 2) - corner)).astype(int).tolist()
        cv2.rectangle(tile, first, second, _OUTLINE)
    return tile


def _warp(image: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Warp at a larger size and then average, since `warpAffine` alone would alias a large face."""
    factor = int(np.clip(1 / matrix[0, 0], 1, 6))
    enlarged = factor * matrix
    enlarged[:, 2] += (factor - 1) / 2
    warped = cv2.warpAffine(np.ascontiguousarray(image), enlarged, (size * factor, size * factor))
    return cv2.resize(warped, (size, size), interpolation=cv2.INTER_AREA)
