"""The first pass: boosted trees at every place and size, which keep nearly all faces and little else."""

from collections.abc import Mapping

import numpy as np

from gpuforest.backend import Backend
from gpuforest.backend import constants as c
from gpuforest.backend.base import Cascades
from gpuforest.core.errors import ModelFileError
from gpuforest.core.threads import runs_of
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import BANDS, FACE, Pyramid, tiles
from gpuforest.forest.flat import LEAF, Trees

SCORE_UNIT = 32  # Leaves and rejection thresholds count in these parts of a log-odds.
LEAVES = 1 << c.SCAN_DEPTH
LARGEST_LEAF = np.iinfo(np.int8).max
CELL_BYTES = 64
QUARTER_TURNS = np.array([1, 1j, -1, -1j], np.complex64)  # Clockwise on the screen.
UPRIGHT, TURNED = range(1), range(1, 4)


def complete_trees(reads: np.ndarray, thresholds: np.ndarray) -> Trees:
    """Trees from the (T, LEAVES - 1, 2, 3) reads and (T, LEAVES - 1) thresholds of their splits, level by level."""
    roots = np.arange(len(reads), dtype=np.int32) * (2 * LEAVES - 1)
    children = roots[:, None] + np.arange(1, 2 * LEAVES - 1, 2, dtype=np.int32)
    return Trees(
        np.pad(reads, ((0, 0), (0, LEAVES), (0, 0), (0, 0))).reshape(-1, 2, 3),
        np.pad(thresholds, ((0, 0), (0, LEAVES))).ravel(),
        np.pad(children, ((0, 0), (0, LEAVES)), constant_values=LEAF).ravel(),
        roots,
    )


def turned_reads(reads: np.ndarray, turn: int) -> np.ndarray:
    """The (..., 3) reads that see a face after this many quarter turns as the given ones see it upright."""
    planes, places = reads[..., 0], (reads[..., 2] + 1j * reads[..., 1]) * QUARTER_TURNS[turn]
    planes = np.where(planes < c.ORIENTATIONS, (planes + turn * c.ORIENTATIONS // 4) % c.ORIENTATIONS, planes)
    return np.stack([planes, places.imag, places.real], axis=-1).astype(reads.dtype)


def with_positive_thresholds(
    reads: np.ndarray, thresholds: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same trees. `a - b < t` is the opposite of `b - a < 1 - t`, so such a split swaps its reads and children."""
    trees, order = np.arange(len(values))[:, None], np.zeros((len(values), 2 * LEAVES - 1), np.int64)
    for place in range(LEAVES - 1):
        node = order[:, place, None]
        order[:, 2 * place + 1 : 2 * place + 3] = 2 * node + np.where(thresholds[trees, node] < 1, [2, 1], [1, 2])
    splits, leaves = order[:, : LEAVES - 1], order[:, LEAVES - 1 :] - (LEAVES - 1)
    reads, thresholds = reads[trees, splits], thresholds[trees, splits].astype(np.int64)
    reads = np.where(thresholds[..., None, None] < 1, reads[:, :, ::-1], reads)
    return reads, np.maximum(thresholds, 1 - thresholds).clip(max=256), values[trees, leaves]


class Cascade:
    """arrays: `reads` and `thresholds` as for `complete_trees`, and the other fields of `Cascades`."""

    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        count = len(arrays["values"])
        shapes = {"reads": (count, LEAVES - 1, 2, 3), "thresholds": (count, LEAVES - 1), "values": (count, LEAVES)}
        for name, shape in (shapes | {"rejection_thresholds": (BANDS, count)}).items():
            if arrays[name].shape != shape:
                raise ModelFileError(f"the cascade's {name} are {arrays[name].shape}; expected {shape}")
        complete_trees(arrays["reads"], arrays["thresholds"]).check(c.SCAN_PLANES, c.SCAN_REACH)
        values, least = (arrays[name].astype(np.float64) for name in ("values", "rejection_thresholds"))
        if max(np.abs(values).max(axis=1).sum(), np.abs(least).max()) > c.SCAN_LIMIT:
            raise ModelFileError(f"the cascade's scores may pass the limit of {c.SCAN_LIMIT}")
        if np.abs(values).max() > LARGEST_LEAF:
            raise ModelFileError(f"a leaf of the cascade passes the limit of {LARGEST_LEAF}")
        reads, thresholds, values = with_positive_thresholds(arrays["reads"], arrays["thresholds"], values)
        splits = [np.dstack([turned_reads(reads, turn).reshape(count, -1, 6), thresholds]) for turn in range(4)]
        self.backend = backend
        self._cascades = Cascades(*(backend.upload(np.array(each, np.int32)) for each in (splits, values, least)))

    def __call__(self, pyramid: Pyramid, smallest: Mapping[int, float], turns: range = UPRIGHT) -> Candidates:
        """The windows that pass every tree, and that score higher than their neighbours.

        smallest: the images to search, and the smallest face to look for in each.
        """
        plans = [tiles(*pyramid.sizes[image], size) for image, size in smallest.items()]
        shapes, transforms, bands = plans[0] if len(plans) == 1 else map(np.concatenate, zip(*plans, strict=True))
        if not len(shapes):
            return Candidates.join([])
        image_index = np.array(list(smallest)).repeat([len(plan.shapes) for plan in plans])
        cascades = self._cascades._replace(splits=self._cascades.splits[turns.start : turns.stop])

        def scan(wave: slice) -> np.ndarray:
            located = pyramid.locate(image_index[wave], transforms[wave])
            peaks = self.backend.scan(*located, shapes[wave], bands[wave], cascades).copy()  # It frees a large buffer.
            peaks[:, c.PEAK_TILE] += wave.start
            return peaks

        peaks = np.concatenate(
            self.backend.map(
                scan,
                runs_of([CELL_BYTES * rows * columns for rows, columns in shapes.tolist()], self.backend.work_bytes),
            )
        )
        tile, turn, y, x, sums = peaks[np.lexsort(peaks.T[c.PEAK_COLUMN :: -1])].T
        similarities = transforms[tile]
        similarities[:, 1] += similarities[:, 0] * (2 * x + 2j * y + (0.5 + 0.5j))
        similarities[:, 0] *= FACE * QUARTER_TURNS[turn + turns.start]
        return Candidates(image_index[tile], similarities, sums.astype(np.float32) / SCORE_UNIT)
