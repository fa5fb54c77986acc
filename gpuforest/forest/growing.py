"""Growing one tree of the structured forest, a whole level at a time.

The samples of each node are one run of `order`, with the masked ones first. The host plans a level from the
runs' sizes and draws its random numbers; the device scores and partitions it. A level waits for the device
up to four times, however many nodes it has.
"""

from dataclasses import dataclass

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.arrays import Array, to_host
from gpuforest.forest.flat import LEAF, Trees, read_offsets
from gpuforest.forest.labels import code_reads, codes_of, two_classes
from gpuforest.forest.scoring import best_splits
from gpuforest.forest.settings import ForestSettings

FULL_AFFINITY = 255
LEAST_GAIN = 1e-3 * FULL_AFFINITY
MIXED_SHARE = 0.004  # Of a node's label pixels. Below this, a classification node has nothing to separate.


@dataclass(frozen=True)
class Patches:
    """A tree's training set on the device: M patches, of which the first `masked` have a label patch.

    planes: (F, P, H, W) uint8, and masks: (F, 2, H, W) uint8. The last plane of each is zero.
    sites, mask_sites: (M,) int64 positions of the patches' centres in those two stacks, taken as flat.
    affinity: (M, K) float32 whole numbers to FULL_AFFINITY (eq. 4). faceness: (M,) int64 label means, to 255.
    channels: (P - 1,) the image channel of each plane, and radii: (P - 1,) its box's radius; on the host.
    """

    planes: Array
    masks: Array
    sites: Array
    mask_sites: Array
    affinity: Array
    faceness: Array
    masked: int
    channels: np.ndarray
    radii: np.ndarray


@dataclass(frozen=True)
class Grown:
    """A tree and its samples: leaf `i` holds `order[starts[i] : starts[i] + counts[i]]`.

    paths: (leaves,) int64, the turns from the root to each leaf, with the first in the highest bit.
    """

    trees: Trees
    order: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    paths: np.ndarray

    def leaf_of_samples(self) -> np.ndarray:
        by_start = np.argsort(self.starts)
        leaves = np.empty(len(self.order), int)
        leaves[self.order] = np.repeat(by_start, self.counts[by_start])
        return leaves


class Grower:
    def __init__(
        self, backend: Backend, patches: Patches, settings: ForestSettings, random: np.random.Generator
    ) -> None:
        self.backend, self.xp, self.patches, self.settings, self.random = (
            backend,
            backend.xp,
            patches,
            settings,
            random,
        )
        self.order = self.xp.arange(len(patches.sites), dtype=np.int64)
        self.plane_size = patches.planes.shape[2:]
        self.siblings = [np.flatnonzero(patches.channels == channel) for channel in patches.channels]
        self.sibling_counts = np.array([len(planes) for planes in self.siblings])
        self.sibling_table = np.array([np.resize(planes, self.sibling_counts.max()) for planes in self.siblings])

    def grow(self) -> Grown:
        starts, counts, paths = np.array([0]), np.array([len(self.order)]), np.array([0])
        levels, leaves, node_count = [], [], 0
        for depth in range(self.settings.depth + 1):
            reads, thresholds, split = self._choose(starts, counts, depth)
            node_count += len(starts)
            children = np.where(split, node_count + 2 * (np.cumsum(split) - 1), LEAF).astype(np.int32)
            levels.append((reads * split[:, None, None], thresholds * split, children))
            leaves.append((starts[~split], counts[~split], paths[~split]))
            if not split.any():
                break
            starts, counts, paths = starts[split], counts[split], paths[split]
            lefts = self._partition(starts, counts, reads[split], thresholds[split])
            starts, counts = np.c_[starts, starts + lefts].ravel(), np.c_[lefts, counts - lefts].ravel()
            paths = np.c_[paths, paths | 1 << 60 - depth].ravel()
        trees = Trees(*map(np.concatenate, zip(*levels, strict=True)), np.zeros(1, np.int32))  # type: ignore[call-arg]
        return Grown(trees, to_host(self.order), *map(np.concatenate, zip(*leaves, strict=True)))

    def _run_sums(self, values: Array, starts: np.ndarray, counts: np.ndarray) -> Array:
        running = self.xp.concatenate([self.xp.zeros(1, np.int64), self.xp.cumsum(values, dtype=np.int64)])
        return running[self.backend.upload(starts + counts)] - running[self.backend.upload(starts)]

    def _choose(self, starts: np.ndarray, counts: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each node of a level: its test's reads, its threshold, and whether it splits at all."""
        settings, xp = self.settings, self.xp
        reads, thresholds = np.zeros((len(starts), 2, 3), np.int8), np.zeros(len(starts), np.int16)
        split, fewest = np.zeros(len(starts), bool), 2 * settings.min_samples
        if depth == settings.depth or counts.max() < fewest:
            return reads, thresholds, split
        tallies = [self.order < self.patches.masked, self.patches.faceness[self.order]]
        masked, faceness = to_host(xp.stack([self._run_sums(tally, starts, counts) for tally in tallies]))
        mixed = np.minimum(faceness, 255 * masked - faceness) > MIXED_SHARE * 255 * masked
        classify = mixed & (masked >= fewest)
        if settings.votes_per_leaf:
            classify &= self.random.random(len(starts)) < settings.classification_share
            classify &= depth >= settings.regression_depth
        # A classification node that finds nothing to gain is then tried as a regression node.
        for classifying in (True, False) if settings.votes_per_leaf else (True,):
            nodes = np.flatnonzero(classify if classifying else ~split & (counts >= fewest))
            if len(nodes):
                usable = (masked if classifying else counts)[nodes]
                reads[nodes], thresholds[nodes], split[nodes] = self._best_tests(starts[nodes], usable, classifying)
        return reads, thresholds, split

    def _best_tests(
        self, starts: np.ndarray, usable: np.ndarray, classifying: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`_choose` for nodes of one kind, which are scored on the first `usable` samples of their runs."""
        settings, fewest = self.settings, 2 * self.settings.min_samples
        code_length = settings.label_pairs + settings.label_bits
        # Nodes are padded to a few sizes, each a half more than the last, so that they can be stacked.
        padded = np.ceil(fewest * 1.5 ** np.ceil(np.log(usable / fewest) / np.log(1.5)))
        sizes, batches = np.minimum(padded, settings.node_samples).astype(int), []
        for size in np.unique(sizes):
            nodes, tests = np.flatnonzero(sizes == size), settings.node_tests(size)
            width = max(tests * settings.thresholds, classifying * code_length)
            each = max(self.backend.work_bytes // (16 * size * width), 1)
            plan = [
                self._picks(starts[nodes], usable[nodes], size),
                self._candidates(len(nodes), tests, settings.single_share * classifying),
                self._threshold_picks(usable[nodes], size),
                *([self.label_reads(len(nodes))] if classifying else []),
            ]
            batches += [[part[at : at + each] for part in plan] for at in range(0, len(nodes), each)]
        start = self.backend.upload(self.random.uniform(0.5, 1.5, code_length).astype(np.float32))
        scored = to_host(
            self.xp.concatenate(self.backend.map(lambda batch: self._score(start, *batch), batches), axis=1)
        )
        chosen, thresholds, gains = scored
        winners = np.split(chosen.astype(int), np.cumsum([len(batch[1]) for batch in batches])[:-1])
        reads = np.concatenate(
            [batch[1][np.arange(len(won)), won] for batch, won in zip(batches, winners, strict=True)]
        )
        places = np.argsort(np.argsort(sizes, kind="stable"))
        return reads[places], thresholds[places], gains[places] > LEAST_GAIN

    def label_reads(self, nodes: int) -> np.ndarray:
        """(nodes, B, 2, 3) the reads of the mask that give each node's codes."""
        settings = self.settings
        return code_reads(self.random, nodes, settings.label_patch, settings.label_pairs, settings.label_bits)

    def classes(self, codes: Array, valid: Array, start: Array) -> Array:
        """(N, S, K) bool: the class of each of (N, S, B) codes."""
        first = two_classes(codes, valid, start, self.xp)
        return self.xp.stack([first, ~first], axis=2)

    def _picks(self, starts: np.ndarray, usable: np.ndarray, size: int) -> np.ndarray:
        """(N, size) positions in `order`, spread evenly over each node's run, and -1 past a short run's end."""
        steps = np.maximum(usable / size, 1)[:, None]
        within = ((np.arange(size) + 0.999 * self.random.random((len(starts), 1))) * steps).astype(np.int64)
        return np.where(within < usable[:, None], starts[:, None] + within, -1)

    def _threshold_picks(self, usable: np.ndarray, size: int) -> np.ndarray:
        """(N, T) samples whose own differences serve as the thresholds."""
        return self.random.integers(np.minimum(usable, size)[:, None], size=(len(usable), self.settings.thresholds))

    def _candidates(self, nodes: int, tests: int, single_share: float) -> np.ndarray:
        """(nodes, tests, 2, 3) reads: two sub-regions of one channel (eq. 1), or one against the plane of zeros."""
        settings, shape = self.settings, (nodes, tests)
        first = self.random.integers(len(self.siblings), size=shape, dtype=np.int8)
        second = self.sibling_table[first, self.random.integers(self.sibling_table.shape[1], size=shape, dtype=np.int8)]
        reads = np.empty((*shape, 2, 3), np.int8)
        reads[..., 0, 0], reads[..., 1, 0] = first, second
        room = (settings.patch // 2 - self.patches.radii).astype(np.float32)[reads[..., 0]]
        positions = self.random.random((*shape, 2, 2), np.float32) * 2 - 1
        positions *= np.where(
            self.random.random((*shape, 2, 1), np.float32) < settings.central_share, np.abs(positions), 1
        )
        reads[..., 1:] = np.rint(positions * room[..., None])
        reads[self.random.random(shape, np.float32) < single_share, 1] = (len(self.siblings), 0, 0)
        return reads

    def _score(
        self,
        start: Array,
        picks: np.ndarray,
        reads: np.ndarray,
        pivots: np.ndarray,
        codes: np.ndarray | None = None,
    ) -> Array:
        """(3, N) float32 best test, threshold and gain. With `codes`, these are classification nodes."""
        xp, patches, upload = self.xp, self.patches, self.backend.upload
        positions = upload(picks)
        valid = positions >= 0
        samples = self.order[xp.where(valid, positions, positions[:, :1])]
        table = self.backend.differences(
            patches.planes, patches.sites[samples], upload(read_offsets(reads, *self.plane_size))
        )
        if codes is None:
            targets = patches.affinity[samples]
        else:
            offsets = upload(read_offsets(codes, *self.plane_size))
            pairs = codes_of(self.backend.differences(patches.masks, patches.mask_sites[samples], offsets))
            targets = self.classes(pairs, valid, start).astype(np.float32) * FULL_AFFINITY
        thresholds = table[xp.arange(len(picks))[:, None], upload(pivots)]
        best = best_splits(table, thresholds, targets, valid, self.settings.min_samples, xp)
        return xp.stack([part.astype(np.float32) for part in best])

    def _partition(
        self, starts: np.ndarray, counts: np.ndarray, reads: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """Move each node's left samples to the front of its run, keeping their order. Gives how many they are."""
        xp, upload = self.xp, self.backend.upload
        node_of, firsts = np.repeat(np.arange(len(starts)), counts), np.cumsum(counts) - counts
        nodes, positions = upload(node_of), upload(np.arange(len(node_of)) + (starts - firsts)[node_of])
        samples, offsets = self.order[positions], upload(read_offsets(reads, *self.plane_size))[nodes]
        table = self.backend.differences(self.patches.planes, self.patches.sites[samples][:, None], offsets[:, None])
        right = table[:, 0, 0] >= upload(thresholds)[nodes]
        self.order[positions] = samples[xp.argsort(2 * nodes + right, kind="stable")]
        return counts - to_host(self._run_sums(right, firsts, counts))
