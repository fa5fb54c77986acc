"""What a leaf holds: a few votes for nearby points, and a patch of the mask."""

import math

import numpy as np

from gpuforest.backend.constants import VOTE_BITS
from gpuforest.core.arrays import as_pairs
from gpuforest.forest.growing import Grown
from gpuforest.forest.labels import code_reads, codes_of
from gpuforest.forest.settings import ForestInference, ForestSettings

LEAST_RATIO = 0.2  # The proximity threshold is never relaxed by more than this factor.
CODEBOOK_STEPS = 6
CODEBOOK_SAMPLES = 16  # For each entry, in the steps before the last.


def _leaf_of_samples(grown: Grown) -> np.ndarray:
    by_start = np.argsort(grown.starts)
    leaves = np.empty(len(grown.order), int)
    leaves[grown.order] = np.repeat(by_start, grown.counts[by_start])
    return leaves


def _means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, K) float32 means of the (M, K) values in each group; 0 for an empty one."""
    sizes = np.maximum(np.bincount(groups, minlength=count), 1)
    return np.stack([np.bincount(groups, column, count) / sizes for column in values.T], axis=1, dtype=np.float32)


def leaf_votes(
    grown: Grown, centres: np.ndarray, points: np.ndarray, faces: np.ndarray, settings: ForestSettings
) -> np.ndarray:
    """(leaves, V, 4) int16 votes, nearest first: the mean offset to a point, weighted by 1 / trace of its covariance.

    centres: (M,) complex64 of the patches. points: (F, L) complex64. faces: (M,) each patch's row there.
    """
    leaves, count = _leaf_of_samples(grown), len(grown.starts)
    means, variances = np.empty((count, points.shape[1]), np.complex64), np.empty((count, points.shape[1]))
    for point in range(points.shape[1]):
        offsets = points[faces, point] - centres
        x, y, square = _means(np.c_[offsets.real, offsets.imag, np.abs(offsets) ** 2], leaves, count).T
        means[:, point], variances[:, point] = x + 1j * y, np.maximum(square - x * x - y * y, 0)
    nearest = np.argsort(np.abs(means), axis=1, kind="stable")[:, : settings.votes_per_leaf]
    offsets, spreads = np.take_along_axis(means, nearest, axis=1), np.take_along_axis(variances, nearest, axis=1)
    weights = np.ceil(255 * settings.variance_floor / (spreads + settings.variance_floor))
    votes = np.dstack([nearest, np.rint(as_pairs(offsets) * (1 << VOTE_BITS)).clip(-8191, 8191), weights])
    return (votes * (np.abs(offsets) <= longest_vote(settings))[..., None]).astype(np.int16)


def leaf_labels(grown: Grown, patches: np.ndarray, settings: ForestSettings, random: np.random.Generator) -> np.ndarray:
    """(leaves, D, D) uint8 label patches, from the (M, D, D) patches of the first M samples, which are masked."""
    count, side = len(grown.starts), settings.label_patch
    leaves, rows = _leaf_of_samples(grown)[: len(patches)], patches.reshape(len(patches), -1)
    if settings.leaf_label == "mean":
        labels = np.rint(_means(np.asfortranarray(rows), leaves, count)).astype(np.uint8)
    else:
        reads = code_reads(random, 1, side, settings.label_pairs, settings.label_bits)[0].astype(int)
        pixels, distances = np.ascontiguousarray(rows.T).astype(np.int16), np.zeros(len(rows))
        for (_, *first), (zero, *second) in reads + np.array([0, side // 2, side // 2]):
            bit = codes_of(pixels[first[0] * side + first[1]] - (0 if zero else pixels[second[0] * side + second[1]]))
            distances += (bit - _means(bit[:, None], leaves, count)[leaves, 0]) ** 2
        ranked = np.lexsort((distances, leaves))
        owners, medoids = np.unique(leaves[ranked], return_index=True)
        labels = np.zeros((count, side * side), np.uint8)
        labels[owners] = rows[ranked[medoids]]
    return labels[_nearest_relative(grown.paths, np.unique(leaves))].reshape(count, side, side)


def _nearest_relative(paths: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """For each leaf, the labelled leaf that shares the longest path with it: itself, if it is labelled."""
    labelled = labelled[np.argsort(paths[labelled])]
    after = np.searchsorted(paths[labelled], paths)
    lower, upper = labelled[np.maximum(after - 1, 0)], labelled[np.minimum(after, len(labelled) - 1)]
    return np.where(paths ^ paths[lower] < paths ^ paths[upper], lower, upper)


def share_labels(labels: np.ndarray, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A codebook of at most `size` patches by k-means (0 keeps every distinct one), and each leaf's entry in it."""
    rows = labels.reshape(len(labels), -1)
    keys, entries = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_inverse=True)
    distinct = keys.view(np.uint8).reshape(len(keys), -1)
    if not 0 < size < len(distinct):
        return distinct.reshape(-1, *labels.shape[1:]), entries.astype(np.int32)
    values = distinct.astype(np.float32)
    book = values[random.choice(len(values), size, replace=False)]

    def nearest(patches: np.ndarray) -> np.ndarray:
        lengths, parts = (book**2).sum(axis=1) / 2, np.array_split(patches, len(patches) // 512 + 1)
        return np.concatenate([(part @ book.T - lengths).argmax(axis=1) for part in parts])

    for _ in range(CODEBOOK_STEPS):
        some = values[random.permutation(len(values))[: CODEBOOK_SAMPLES * size]]
        groups = nearest(some)
        book = np.where(np.bincount(groups, minlength=size)[:, None] > 0, _means(some, groups, size), book)
    return np.rint(book).astype(np.uint8).reshape(-1, *labels.shape[1:]), nearest(values)[entries].astype(np.int32)


def vote_reach(settings: ForestInference, relaxed_by: float = 1.0) -> float:
    """The length, in plane pixels, at which a vote's proximity (eq. 4) falls to the threshold."""
    return -settings.affinity * settings.plane_face * math.log(settings.proximity * relaxed_by)


def longest_vote(settings: ForestSettings) -> float:
    return vote_reach(settings, LEAST_RATIO if settings.relax else 1)
