"""Boosting the cascade's trees, with fresh false alarms mined as it grows."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuforest.backend import Backend
from gpuforest.backend.constants import GRADIENT_PLANES, ORIENTATIONS, SCAN_DEPTH, SCAN_FLOOR, SCAN_PLANES, SCAN_REACH
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.geometry import Crop
from gpuforest.core.progress import progress
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import LEAVES, SCORE_UNIT, Cascade, complete_trees
from gpuforest.detect.pyramid import BANDS, FACE, LEVELS_PER_OCTAVE, Pyramid
from gpuforest.forest.flat import read_offsets
from gpuforest.forest.scoring import best_splits
from gpuforest.training.augmentation import compose
from gpuforest.training.detector.portraits import Portraits
from gpuforest.training.detector.scenes import SCENE, SEARCHED_FROM, Scenes
from gpuforest.training.job import Arrays, Job, spans
from gpuforest.training.occluders import Random

logger = logging.getLogger(__name__)

SIDE = 2 * SCAN_REACH + 1
HALO = 3  # Cells at the edge of a crop whose planes feel that edge.
WINDOW = Crop(2 * (SIDE + 2 * HALO), FACE)
CENTRE = SCAN_REACH * SIDE + SCAN_REACH
SHRINKAGE, LARGEST_STEP = 0.5, 1.0
# A node tries many tests on a few samples, and the best of them again on many.
SEARCHES = ((384, 1024), (3072, 64))
THRESHOLDS = 12
LOST_IN_MINING = 0.05


def windows_at(pyramid: Pyramid, image_index: np.ndarray, similarities: np.ndarray) -> Array:
    """(F, SCAN_PLANES, SIDE, SIDE) uint8: what the trees see of these places."""
    backend = pyramid.backend

    def cut(span: slice) -> Array:
        crops = backend.crop(
            *pyramid.locate(image_index[span], similarities[span] @ WINDOW.matrix()), WINDOW.size, WINDOW.size, 1
        )
        return backend.gradient_planes(crops, SCAN_PLANES, floor=SCAN_FLOOR)[:, :, HALO:-HALO, HALO:-HALO].copy()

    return backend.xp.concatenate(backend.map(cut, spans(len(similarities), backend.work_bytes // WINDOW.size**2 // 8)))


def face_windows(portraits: Portraits, count: int, random: Random) -> Array:
    """Upright windows, as far from the faces as the nearest window of a scan may be."""
    rows = random.permutation(max(count, len(portraits.similarities)))[:count] % len(portraits.similarities)
    scale, x, y = random.uniform(-0.6, 0.6, (3, count))
    offsets = np.stack([2 ** (scale / LEVELS_PER_OCTAVE), (x + 1j * y) * 2 / FACE], axis=1)
    upright = np.stack([np.abs(portraits.similarities[rows, 0]), portraits.similarities[rows, 1]], axis=1)
    return windows_at(portraits.pyramid, rows, compose(upright, offsets).astype(np.complex64))


def leaf_values(backend: Backend, arrays: Arrays, windows: Array) -> Array:
    """(N, T) int32: what each tree adds to each window's score."""
    trees, upload = complete_trees(arrays["reads"], arrays["thresholds"]), backend.upload
    sites, nodes = upload(np.array([CENTRE], np.int32)), upload(trees.nodes(SIDE, SIDE))
    roots, values = upload(trees.roots[:, None]), upload(arrays["values"].ravel())

    def walk(span: slice) -> Array:
        return values[backend.traverse(windows[span], sites, roots, nodes)[..., 0]]

    return backend.xp.concatenate(backend.map(walk, spans(len(windows), backend.work_bytes >> 16)))


def with_rejection_thresholds(backend: Backend, arrays: Arrays, faces: Array, lost: float | Sequence[float]) -> Arrays:
    """The trees, with rejection_thresholds that leave this share of the faces' windows below them: in each band."""
    sums = np.cumsum(to_host(leaf_values(backend, arrays, faces)), axis=1)
    least = np.quantile(sums, np.broadcast_to(lost, BANDS), axis=0, method="lower")
    return arrays | {"rejection_thresholds": least.astype(np.int32)}


class Booster:
    """Newton steps on the logistic loss, which faces that are covered beyond hope cannot dominate."""

    def __init__(self, backend: Backend, faces: Array, others: Array, before: Arrays | None, random: Random) -> None:
        self.backend, self.xp, self.random = backend, backend.xp, random
        self.windows = self.xp.concatenate([faces, others])
        self.sites = self.xp.arange(len(self.windows), dtype=np.int64) * (SCAN_PLANES * SIDE * SIDE) + CENTRE
        self.labels = (self.xp.arange(len(self.windows)) < len(faces)).astype(np.float32)
        self.scores = self.xp.zeros(len(self.windows), np.float32)
        if before:
            self.scores += leaf_values(backend, before, self.windows).sum(axis=1).astype(np.float32) / SCORE_UNIT
            self.scores -= self.scores.mean()
        for _ in range(8):
            self._balance()

    def _balance(self) -> tuple[Array, Array]:
        """Shift all scores, which costs the cascade nothing. Gives the loss's slopes and curvatures."""
        probabilities = self.backend.sigmoid(self.scores)
        self.scores += (self.labels - probabilities).sum() / ((probabilities * (1 - probabilities)).sum() + 1)
        probabilities = self.backend.sigmoid(self.scores)
        return self.labels - probabilities, probabilities * (1 - probabilities)

    def tree(self) -> Arrays:
        """One more tree, as a cascade's arrays. It waits for the device at each level, and not for each node."""
        xp, upload = self.xp, self.backend.upload
        slopes, curvatures = self._balance()
        places, splits = xp.zeros(len(slopes), np.int64), []
        for depth in range(SCAN_DEPTH):
            reads, thresholds = self._split(xp.abs(slopes) * (places == xp.arange(1 << depth)[:, None]))
            offsets = upload(read_offsets(reads, SIDE, SIDE))[places]
            differences = self.backend.differences(self.windows, self.sites[:, None], offsets[:, None])
            places = 2 * places + (differences[:, 0, 0] >= upload(thresholds)[places])
            splits.append((reads, thresholds))
        members = (places == xp.arange(LEAVES)[:, None]).astype(np.float32)
        steps = xp.clip(SHRINKAGE * (members @ slopes) / (members @ curvatures + 10), -LARGEST_STEP, LARGEST_STEP)
        values = xp.rint(steps * SCORE_UNIT)
        self.scores += values[places] / SCORE_UNIT
        reads, thresholds = map(np.concatenate, zip(*splits, strict=True))
        return {"reads": reads[None], "thresholds": thresholds[None], "values": to_host(values).astype(np.int32)[None]}

    def _split(self, weights: Array) -> tuple[np.ndarray, np.ndarray]:
        """The reads and thresholds of a level's nodes, from the (nodes, N) weights of the windows in each."""
        xp, upload, nodes = self.xp, self.backend.upload, len(weights)
        running = xp.cumsum(weights.reshape(-1), dtype=np.float64)
        ends = running.reshape(nodes, -1)[:, -1:]
        totals = weights.sum(axis=1, dtype=np.float64, keepdims=True)

        def try_tests(reads: np.ndarray, count: int) -> tuple[Array, Array]:
            marks = ends - totals * upload((np.arange(count) + self.random.random((nodes, 1))) / count)
            samples = xp.searchsorted(running, marks) % len(self.sites)
            offsets = upload(read_offsets(reads, SIDE, SIDE))
            table = self.backend.differences(self.windows, self.sites[samples], offsets)
            # Luma and magnitude follow the light, and so only their order is tested.
            bounds = upload(np.where(reads[:, None, :, 0, 0] < ORIENTATIONS, 255, 1).astype(np.int16))
            return xp.maximum(xp.minimum(table, bounds), -bounds), self.labels[samples]

        (few, tried), (many, kept) = SEARCHES
        reads = self._tests(nodes, tried)
        table, labels = try_tests(reads, few)
        best = to_host(xp.argsort(-_promise(table, labels, xp), axis=1, kind="stable")[:, :kept])
        reads = np.take_along_axis(reads, best[..., None, None], axis=1)
        table, labels = try_tests(reads, many)
        pivots = upload(self.random.integers(many, size=THRESHOLDS))
        targets, valid = xp.stack([labels, 1 - labels], axis=2), xp.ones(labels.shape, bool)
        tests, thresholds, _ = best_splits(table, table[:, pivots], targets, valid, many // 50, xp)
        return reads[np.arange(nodes), to_host(tests)], to_host(thresholds)

    def _tests(self, nodes: int, count: int) -> np.ndarray:
        """(nodes, count, 2, 3): one pixel, two planes at one place, or one plane at two places."""
        random, shape = self.random, (nodes, count)
        reads = np.empty((*shape, 2, 3), np.int8)
        reads[..., 0] = random.integers([GRADIENT_PLANES, ORIENTATIONS], size=(*shape, 2))
        reads[..., 0, 1:] = np.rint(random.triangular(-SCAN_REACH - 3, 0, SCAN_REACH + 3, (*shape, 2))).clip(
            -SCAN_REACH, SCAN_REACH
        )
        kind = random.random(shape)
        spread = np.where(kind < 0.5, 1, 3)[..., None]
        reads[..., 1, 1:] = np.rint(reads[..., 0, 1:] + spread * random.normal(size=(*shape, 2))).clip(
            -SCAN_REACH, SCAN_REACH
        )
        reads[kind > 0.5, 1, 0] = reads[kind > 0.5, 0, 0]
        reads[kind < 0.2, 1] = (SCAN_PLANES - 1, 0, 0)
        lit = reads[..., 0, 0] >= ORIENTATIONS
        reads[lit, 1, 0] = reads[lit, 0, 0]
        reads[lit, 1, 1:] = np.rint(reads[lit, 0, 1:] + random.normal(0, 2.5, (lit.sum(), 2))).clip(
            -SCAN_REACH, SCAN_REACH
        )
        return reads


def _promise(table: Array, labels: Array, xp: Any) -> Array:
    """(N, C): how strongly each test's (N, S, C) differences go with the (N, S) labels, as a squared correlation."""
    values = table.astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    together = (labels[:, None] @ values)[:, 0]
    values *= values
    return together * together / (values.sum(axis=1) + 1)


def _mine(job: Job, arrays: Arrays | None, scenes: Scenes, count: int, random: Random) -> Array:
    """Windows without a face that pass the trees so far."""
    pyramid = scenes.pyramid
    if arrays is None:
        sizes = np.exp(random.uniform(np.log(SEARCHED_FROM), np.log(SCENE / 2), count))
        similarities = np.stack([sizes, random.random((count, 2)) @ [1, 1j] * SCENE], axis=1)
        found = Candidates(np.sort(random.integers(len(pyramid), size=count)), similarities.astype(np.complex64), sizes)
    else:
        found = Cascade(job.backend, arrays)(pyramid, scenes.searched())
        logger.info("%d trees: %.1f false alarms a picture", len(arrays["values"]), len(found) / len(pyramid))
    found = scenes.false_alarms(found[np.sort(random.permutation(len(found))[:count])])
    return windows_at(pyramid, found.image_index, found.similarities)


def boost(job: Job, before: Arrays | None, portraits: Portraits, scenes: Scenes, trees: int, windows: int) -> Arrays:
    """The cascade with more trees, learnt from fresh windows of the faces and from its own false alarms."""
    random = job.random("detector-boosting", len(before["values"]) if before else 0)
    others = _mine(job, before, scenes, windows, random)
    booster = Booster(job.backend, face_windows(portraits, windows, random), others, before, random)
    parts = ([before] if before else []) + [booster.tree() for _ in progress(range(trees), "Boosting")]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[-1]}
    return with_rejection_thresholds(job.backend, arrays, face_windows(portraits, windows // 3, random), LOST_IN_MINING)
