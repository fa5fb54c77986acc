"""The patch of the mask that a leaf holds."""

import numpy as np

from gpuforest.forest.growing import Grown
from gpuforest.forest.labels import code_reads
from gpuforest.forest.settings import ForestSettings

CODEBOOK_STEPS = 6
CODEBOOK_SAMPLES = 16  # For each entry, in the steps before the last.


def _means(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, K) float32 means of the (M, K) values in each group; 0 for an empty one."""
    sizes = np.maximum(np.bincount(groups, minlength=count), 1)
    return np.stack([np.bincount(groups, column, count) / sizes for column in values.T], axis=1, dtype=np.float32)


def leaf_labels(grown: Grown, patches: np.ndarray, settings: ForestSettings, random: np.random.Generator) -> np.ndarray:
    """(leaves, D, D) uint8 label patches, from the (M, D, D) patches of the first M samples, which are masked."""
    count, side = len(grown.starts), settings.label_patch
    leaves, rows = grown.leaf_of_samples()[: len(patches)], patches.reshape(len(patches), -1)
    means = _means(np.asfortranarray(rows), leaves, count)
    if settings.leaf_label == "mean":
        labels = np.rint(means).astype(np.uint8)
    else:
        # Pairs give all face and no face one code, so medoids tie. The label nearest the leaf's mean breaks the tie.
        spreads = np.square(rows - means[leaves]).sum(axis=1)
        ranked = np.lexsort((spreads, _code_distances(rows, leaves, settings, random), leaves))
        owners, medoids = np.unique(leaves[ranked], return_index=True)
        labels = np.zeros((count, side * side), np.uint8)
        labels[owners] = rows[ranked[medoids]]
    return labels[_nearest_relative(grown.paths, np.unique(leaves))].reshape(count, side, side)


def _code_distances(
    rows: np.ndarray, leaves: np.ndarray, settings: ForestSettings, random: np.random.Generator
) -> np.ndarray:
    """(M,) the sum of the Hamming distances from each label's code to the others in its leaf."""
    side = settings.label_patch
    reads = code_reads(random, 1, side, settings.label_pairs, settings.label_bits)[0].astype(int)
    pixels, sizes = np.ascontiguousarray(rows.T) > 127, np.bincount(leaves)[leaves]
    distances = np.zeros(len(rows))
    for (_, *first), (zero, *second) in reads + np.array([0, side // 2, side // 2]):
        bit = pixels[first[0] * side + first[1]] ^ (False if zero else pixels[second[0] * side + second[1]])
        ones = np.bincount(leaves, bit)[leaves]
        distances += np.where(bit, sizes - ones, ones)
    return distances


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
