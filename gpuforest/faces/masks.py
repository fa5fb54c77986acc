"""Masks on the host: pasting one into its image, and filling in what covers the face.

The points' outline is never exactly the mask's edge, and no point marks the hairline. So the whole face is found
along rays from its middle. A ray that passes visible face near the outline ends where that face ends. Any other
is under something, and runs on to the outline, or to a usual forehead.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.face3d import with_outline
from gpuforest.core.parts import layout_of, traces_jaw
from gpuforest.core.schemes import Scheme

Window = tuple[slice, slice]
# In heights of the face, from its brows to its chin.
EDGE_DOUBT, FOREHEAD = 0.09, 0.22
FOREHEAD_WIDTH, TURN_DOUBT = 0.85, 0.5
_RAYS = np.exp(2j * np.pi * np.arange(32) / 32).astype(np.complex64)
_NORMALS = as_pairs(_RAYS).T
_COSINES = (_RAYS[:, None] * _RAYS.conj()).real
_READS = np.linspace(0, 1, 10, dtype=np.float32)
_SURELY_VISIBLE, _HALF = 192, 127
_SHIFT = 4  # OpenCV draws at positions with this many bits of fraction.
_FACES_AT_ONCE = 256


def pasted(mask: np.ndarray, matrix: np.ndarray, image_size: np.ndarray) -> tuple[Window, np.ndarray]:
    """The rows and columns of an image that an (S, S) mask touches through its (2, 3) matrix, and its values there."""
    matrix = matrix.astype(np.float64)
    corners = np.array([[x, y, 1] for x in (-1, len(mask)) for y in (-1, len(mask))]) @ matrix.T
    x0, y0 = np.clip(np.floor(corners.min(axis=0)), 0, image_size[::-1]).astype(int).tolist()
    x1, y1 = np.clip(np.ceil(corners.max(axis=0)) + 1, 0, image_size[::-1]).astype(int).tolist()
    window = (slice(y0, y1), slice(x0, x1))
    if x0 == x1 or y0 == y1:
        return window, np.zeros((y1 - y0, x1 - x0), np.uint8)
    matrix[:, 2] -= (x0, y0)
    return window, cv2.warpAffine(mask, matrix, (x1 - x0, y1 - y0))


def whole_masks(scheme: Scheme, points: np.ndarray, masks: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(F, S, S) uint8 masks with the covered parts filled in."""
    filled = np.zeros_like(masks)
    for canvas, polygon in zip(filled, _polygons(scheme, points, masks, matrices), strict=True):
        cv2.fillPoly(canvas, [polygon], 255, shift=_SHIFT)
        canvas[:] = cv2.blur(canvas, (3, 3))  # As soft an edge as the mask's own.
    return np.maximum(filled, masks, out=filled)


def covered_shares(scheme: Scheme, points: np.ndarray, masks: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(F,) float32 share of each whole mask that is more likely hidden than visible."""
    shares = np.ones(len(masks), np.float32)
    for row, polygon in enumerate(_polygons(scheme, points, masks, matrices)):
        face = cv2.threshold(masks[row], _HALF, 255, cv2.THRESH_BINARY)[1]
        visible = cv2.countNonZero(face)
        shares[row] -= visible / max(cv2.countNonZero(cv2.fillPoly(face, [polygon], 255, shift=_SHIFT)), 1)
    return shares


def _polygons(scheme: Scheme, points: np.ndarray, masks: np.ndarray, matrices: np.ndarray) -> Iterator[np.ndarray]:
    """For each face, the (rays, 2) int32 corners of the whole face in its mask, with _SHIFT."""
    # In profile, a hull around the nose would take in the background under it.
    nose = layout_of(scheme).regions.get("nose", ()) if traces_jaw(scheme) else ()
    for first in range(0, len(masks), _FACES_AT_ONCE):
        rows = slice(first, first + _FACES_AT_ONCE)
        step, origin = (matrices[rows, 0, at, None] + 1j * matrices[rows, 1, at, None] for at in (0, 2))
        outline = (np.delete(with_outline(scheme, as_complex(points[rows])), nose, axis=1) - origin) / step
        corners = _ray_ends(np.nan_to_num(outline), masks[rows])
        yield from np.rint(as_pairs(corners).clip(-(2**20), 2**20) * (1 << _SHIFT)).astype(np.int32)


def _ray_ends(outline: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """(F, rays) complex64, from (F, N) points in the pixels of their upright masks."""
    reach = (as_pairs(outline) @ _NORMALS).max(axis=1)  # Of the points' hull, in the direction of each ray.
    right, bottom, left, top = reach[:, :: len(_RAYS) // 4].T[..., None]
    middle, height = (right - left + 1j * (bottom - top)) / 2, bottom + top
    reach -= (middle * _RAYS.conj()).real
    with_forehead = np.maximum(
        reach, FOREHEAD_WIDTH * reach - (FOREHEAD + (1 - FOREHEAD_WIDTH) / 2) * height * _RAYS.imag
    )
    # As a head turns, its points crowd to one side, and its outline runs past the ear and the far brow.
    doubt = EDGE_DOUBT * height + TURN_DOUBT * np.abs(outline.real.mean(axis=1, keepdims=True) - middle.real)
    near, far = np.maximum(_radii(reach) - doubt, 0), _radii(with_forehead)
    radii = far[..., None] + (near - far)[..., None] * _READS
    places = middle[..., None] + radii * _RAYS[:, None]
    x, y = (np.rint(part.clip(0, masks.shape[1] - 1)).astype(np.intp) for part in (places.real, places.imag))
    visible = masks[np.arange(len(masks))[:, None, None], y, x] >= _SURELY_VISIBLE
    # The reads run inward, and `argmax` gives the first of them where none is visible.
    return np.take_along_axis(places, visible.argmax(axis=2)[..., None], axis=2)[..., 0]


def _radii(reach: np.ndarray) -> np.ndarray:
    """How far each ray runs within a convex shape that reaches so far in each direction."""
    return 1 / (_COSINES / np.maximum(reach[:, None], 1e-6)).max(axis=2)
