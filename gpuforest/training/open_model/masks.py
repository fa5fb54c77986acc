"""A mask of the visible face, from the mesh's silhouette and the face's own colour.

The mesh ends halfway up the forehead, and knows nothing of hair, hats or sunglasses.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.schemes import IBUG68

EYES = [list(IBUG68.regions[name]) for name in ("left_eye", "right_eye")]
BROWS, FEATURES = slice(17, 27), slice(17, 68)
SKIN = ((1, 3, 48, 31, 29), (15, 13, 54, 35, 29), (21, 22, 35, 31))  # The cheeks and the nose.
LOWER_SKIN = ((3, 48, 33, 31), (13, 54, 33, 35), (48, 54, 10, 6), (29, 31, 35))  # No lens reaches it.
FOREHEAD = -0.3j  # How much further than the mesh skin may go, in face units.
DARKER, OTHER_HUE = 0.4, 4.0  # What is not skin: by its log brightness, or in deviations of the skin's chroma.
LENS = 1.15  # How unlike that skin the strip below each eye is, where the face has sunglasses.


def filled(corners: np.ndarray, size: int) -> np.ndarray:
    """(size, size) bool, within the points' hull."""
    hull = cv2.convexHull(np.rint(as_pairs(corners.astype(np.complex64)) * 16).astype(np.int32))
    return cv2.fillConvexPoly(np.zeros((size, size), np.uint8), hull, 1, shift=4) > 0


def _unlike_skin(photo: np.ndarray, points: np.ndarray, patches: Sequence[Sequence[int]]) -> np.ndarray:
    """(S, S) float32, over 1 where a pixel is unlike those of the patches, whose corners are points."""
    skin = np.any([filled(points[list(corners)], len(photo)) for corners in patches], axis=0)
    red, green, blue = cv2.split(np.log(cv2.GaussianBlur(photo, (0, 0), 0.8) + np.float32(12)))
    brightness, chroma = (red + green + blue) / 3, np.dstack([red - green, green - blue])
    chroma -= np.median(chroma[skin], axis=0)
    precision = np.linalg.inv(np.cov(chroma[skin].T) + 0.025**2 * np.eye(2))
    hue = np.sqrt(((chroma @ precision) * chroma).sum(axis=2)) / OTHER_HUE
    darkness = np.maximum(np.percentile(brightness[skin], 20) - brightness, 0) / DARKER
    return np.hypot(hue, darkness).astype(np.float32)


def _smoothed(region: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(region.astype(np.float32), (0, 0), sigma)


def face_mask(
    photo: np.ndarray, person: np.ndarray, points: np.ndarray, outlines: tuple[np.ndarray, ...], step: complex
) -> np.ndarray:
    """(S, S) uint8. person: the segmenter's (S, S) uint8. outlines: of the mesh. step: the face's x axis."""
    size, (cheeks, nose) = len(photo), outlines
    within = filled(cheeks, size) | filled(nose, size)
    unlike = _unlike_skin(photo, points, SKIN)
    pixels = (np.arange(size) + 1j * np.arange(size)[:, None]) / step
    # A beard is face, and so are the brows and the eyes.
    sure = filled(np.r_[points[FEATURES], points[3:14], points[BROWS] - 0.03j * step], size) & within
    sure |= within & (pixels.imag > (points[30] / step).imag)
    above = filled(np.r_[cheeks, cheeks.mean() + 0.92 * (cheeks - cheeks.mean()) + FOREHEAD * step], size)
    likely = sure | (within & (unlike < 1.3)) | (above & (unlike < 0.8) & (person > 127))
    _, parts = cv2.connectedComponents((sure | (_smoothed(likely, 0.02 * abs(step)) > 0.6)).astype(np.uint8))
    face = parts == np.median(parts[sure])
    return np.rint(255 * _smoothed(face & ~_lenses(photo, points, step), 0.8)).astype(np.uint8)


def _lenses(photo: np.ndarray, points: np.ndarray, step: complex) -> np.ndarray:
    """Sunglasses, unlike a brow's shadow, go well down both cheeks."""
    size, unlike = len(photo), _unlike_skin(photo, points, LOWER_SKIN)
    strips = [filled(np.r_[points[eye] + 0.05j * step, points[eye] + 0.075j * step], size) for eye in EYES]
    if any(2 * (unlike[strip] > LENS).sum() <= strip.sum() for strip in strips):
        return np.zeros((size, size), bool)
    around = step * 0.15 * np.exp(2j * np.pi * np.arange(12) / 12)
    near = np.any([filled((points[eye, None] + around + 0.04j * step).ravel(), size) for eye in EYES], axis=0)
    eyes = np.any([filled((points[eye, None] + 0.4 * around).ravel(), size) for eye in EYES], axis=0)
    return _smoothed(((unlike > 1) & near) | eyes, 0.025 * abs(step)) > 0.45
