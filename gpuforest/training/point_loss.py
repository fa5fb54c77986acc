"""What the align stage's rounds minimise: the mean distance of the points, and of the gaps between eyelids."""

from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.training.eyelids import is_shut

GAP_WEIGHT = 2.0  # Lids move by a pixel or two, which the points' own errors would drown.
OPENED_WEIGHT = 8.0  # Of a shut eye that is drawn too far open. A model's label errs that way, so it counts in full.


def lid_gaps(eyes: list[list[int]], mean_shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(G, L) float32 rows that take a point of an upper lid less the nearest of the lower one, and each row's eye."""
    pairs = []
    for number, eye in enumerate(eyes):
        lids = np.array(eye)[np.argsort(mean_shape[eye].real)[1:-1]]
        above = mean_shape[lids].imag < mean_shape[lids].imag.mean()
        for upper in lids[above]:
            pairs.append((upper, lids[~above][np.abs(mean_shape[lids[~above]] - mean_shape[upper]).argmin()], number))
    upper, lower, owners = np.array(pairs, int).reshape(-1, 3).T
    points = np.eye(len(mean_shape), dtype=np.float32)
    return points[upper] - points[lower], owners


def shut_eyes(eyes: list[list[int]], points: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """(N, E) bool, from (N, L) points."""
    faces = zip(points, similarities[:, 0], strict=True)
    return np.array([[is_shut(face[eye], step) for eye in eyes] for face, step in faces], bool)


def _directions(misses: Array, xp: Any) -> Array:
    """The gradient of the lengths of (..., 2) misses, rounded off near 0."""
    return misses / xp.sqrt(misses[..., :1] ** 2 + misses[..., 1:] ** 2 + 0.01)


def point_gradient(misses: Array, label_weights: Array, gaps: Array, shut: Array, xp: Any) -> Array:
    """(N, L, 2) from such misses in upright faces, (N, L, 1) weights, `lid_gaps` and which (N, G) of those are shut."""
    gradient = _directions(misses, xp)
    if not len(gaps):
        return gradient * label_weights
    apart = _directions(gaps @ misses, xp)
    gradient = (gradient + GAP_WEIGHT * (gaps.T @ apart)) * label_weights
    gradient[..., 1] += OPENED_WEIGHT * ((xp.minimum(apart[..., 1], 0) * shut) @ gaps) * (label_weights[..., 0] > 0)
    return gradient
