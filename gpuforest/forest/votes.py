"""The votes that a leaf holds, and the proximity that eq. 6 asks of them.

A vote's proximity is its leaf's mean affinity to the point (eq. 4). It is kept as the squared distance at which one
patch would have that affinity. A leaf of patches from all over the face is thus far from every point, however short
its mean offset is.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuforest.backend.constants import VOTE_BITS, VOTE_COLUMNS, VOTE_WEIGHT, VOTE_X, VOTE_Y
from gpuforest.core.arrays import Array, as_pairs
from gpuforest.core.errors import ModelFileError
from gpuforest.forest.growing import Grown
from gpuforest.forest.settings import ForestInference, ForestSettings

VOTE_UNIT = 1 << VOTE_BITS
FULL_WEIGHT = 4095  # Half a million votes of this weight fit in a map's 32 bits.
LARGEST = np.iinfo(np.int16).max
GUESSED_WEIGHT = 0.1  # Of a point without a label, whose place is inferred from the others.


class Offsets(NamedTuple):
    """Where the points lie from M patches, in pixels of the planes.

    centres: (M,) complex64. faces: (M,) each patch's row in the (F, L) complex64 points and their label_weights.
    """

    centres: np.ndarray
    faces: np.ndarray
    points: np.ndarray
    label_weights: np.ndarray


def squared_distances(proximities: Array, settings: ForestInference, xp: Any) -> Array:
    """The inverse of eq. 4, squared, with VOTE_BITS."""
    return xp.minimum((settings.affinity * settings.plane_face * VOTE_UNIT * xp.log(proximities)) ** 2, LARGEST)


def leaf_votes(grown: Grown, offsets: Offsets, settings: ForestSettings) -> np.ndarray:
    """(leaves, V, VOTE_COLUMNS) int16, nearest first: the mean offset to a point, weighted by 1 / its variance."""
    leaves, count, points = grown.leaf_of_samples(), len(grown.starts), offsets.points.shape[1]
    means, variances, proximities = np.empty((count, points), complex), *np.empty((2, count, points))
    for point in range(points):
        steps = offsets.points[offsets.faces, point] - offsets.centres
        lengths, weights = np.abs(steps), np.maximum(offsets.label_weights[offsets.faces, point], GUESSED_WEIGHT)
        affinities = np.exp(-lengths / (settings.affinity * settings.plane_face))
        total, x, y, square, affinity = (
            np.bincount(leaves, weights * values, count)
            for values in (1, steps.real, steps.imag, lengths**2, affinities)
        )
        means[:, point], proximities[:, point] = (x + 1j * y) / total, affinity / total
        variances[:, point] = square / total - np.abs(means[:, point]) ** 2
    distances = np.rint(squared_distances(np.maximum(proximities, 1e-30), settings, np))
    floor = settings.variance_floor
    weights = np.ceil(FULL_WEIGHT * floor / np.maximum(variances, floor))
    nearest = np.argsort(-proximities, axis=1, kind="stable")[:, : settings.votes_per_leaf]
    means, weights, distances = (np.take_along_axis(part, nearest, axis=1) for part in (means, weights, distances))
    steps = np.rint(as_pairs(means.astype(np.complex64)) * VOTE_UNIT).clip(-LARGEST, LARGEST)
    return np.dstack([nearest, steps, weights, distances]).astype(np.int16)


def with_distances(votes: np.ndarray) -> np.ndarray:
    """Stored votes with all their columns. The first files have none for the distance, and go by the offset."""
    if not votes.size or votes.shape[2] not in (VOTE_COLUMNS - 1, VOTE_COLUMNS):
        raise ModelFileError(f"the votes are {votes.shape}; expected rows of {VOTE_COLUMNS}")
    if votes.shape[2] == VOTE_COLUMNS:
        return votes
    squared = np.square(votes[..., [VOTE_X, VOTE_Y]], dtype=np.int64).sum(axis=2)
    return np.dstack([votes, np.minimum(squared, LARGEST).astype(np.int16)])


def upgraded_votes(votes: np.ndarray) -> np.ndarray:
    """The same, with weights that can stand beside new ones. Those files have 8-bit weights."""
    whole = with_distances(votes)
    if whole is not votes:
        whole[..., VOTE_WEIGHT] *= FULL_WEIGHT // 255
    return whole
