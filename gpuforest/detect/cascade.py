"""The first pass: boosted trees at every place and size, which keep nearly all faces and little else."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gpuforest.backend import Backend
from gpuforest.backend.constants import GRADIENT_PLANES, SCAN_DEPTH, SCAN_LIMIT, SCAN_REJECTED
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.errors import ModelFileError
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Level, Pyramid, levels
from gpuforest.forest.flat import LEAF, Trees

FACE = 20  # Pixels of a level. A cell of its planes is two.
REACH = 7  # Cells from a window's centre to its edge.
PLANES = GRADIENT_PLANES + 1  # The last is zero, for the tests that read one pixel alone.
SCORE_UNIT = 32  # Leaves and rejection_thresholds count in these parts of a log-odds.
LEAVES = 1 << SCAN_DEPTH
CELL_BYTES = 4 + PLANES + 2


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


@dataclass(frozen=True)
class Tiles:
    """Some tiles of one level, with the image and the transform of each."""

    level: Level
    image_index: np.ndarray
    transforms: np.ndarray

    @property
    def cells(self) -> int:
        return len(self.transforms) * self.level.rows * self.level.columns


class Cascade:
    """arrays: `reads` and `thresholds` as for `complete_trees`, and `values` and `floors` as for `scan`."""

    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        count = len(arrays["floors"])
        shapes = {"reads": (LEAVES - 1, 2, 3), "thresholds": (LEAVES - 1,), "values": (LEAVES,), "floors": ()}
        for name, shape in shapes.items():
            if arrays[name].shape != (count, *shape):
                raise ModelFileError(f"the cascade's {name} are {arrays[name].shape}; expected {(count, *shape)}")
        trees = complete_trees(arrays["reads"], arrays["thresholds"])
        trees.check(PLANES, REACH)
        values, rejection_thresholds = (arrays[name].astype(np.float64) for name in ("values", "floors"))
        if max(np.abs(values).max(axis=1).sum(), np.abs(rejection_thresholds).max()) > SCAN_LIMIT:
            raise ModelFileError(f"the cascade's scores may pass the limit of {SCAN_LIMIT}")
        self.backend, self._nodes = backend, lru_cache(128)(trees.nodes)
        self._values, self._rejection_thresholds = (
            backend.upload(array.astype(np.int32).ravel()) for array in (values, rejection_thresholds)
        )

    def __call__(self, pyramid: Pyramid, smallest: float) -> Candidates:
        """The windows that pass every tree, and that score higher than their neighbours."""
        return Candidates.join([self._peaks(pyramid, wave) for wave in self._waves(pyramid, smallest)])

    def _waves(self, pyramid: Pyramid, smallest: float) -> Iterator[list[Tiles]]:
        """All tiles, in lots whose planes fit the device's share of memory, and waves whose scores do."""
        wave: list[Tiles] = []
        cells = 0
        for level in levels(*pyramid.size, smallest, FACE, REACH):
            total = pyramid.count * len(level.transforms)
            each = max(self.backend.work_bytes // (CELL_BYTES * level.rows * level.columns), 1)
            for start in range(0, total, each):
                images, tiles = np.divmod(np.arange(start, min(start + each, total)), len(level.transforms))
                wave.append(Tiles(level, images, level.transforms[tiles]))
                cells += wave[-1].cells
                if 2 * cells > self.backend.work_bytes:
                    yield wave
                    wave, cells = [], 0
        if wave:
            yield wave

    def _scan(self, pyramid: Pyramid, tiles: Tiles) -> Array:
        backend, rows, columns = self.backend, tiles.level.rows, tiles.level.columns
        planes = backend.gradient_planes(
            pyramid.crop(tiles.image_index, tiles.transforms, 2 * rows, 2 * columns), PLANES
        )
        nodes = backend.upload(self._nodes(rows, columns))
        return backend.scan(planes, REACH, nodes, self._values, self._rejection_thresholds).reshape(-1)

    def _peaks(self, pyramid: Pyramid, wave: list[Tiles]) -> Candidates:
        xp, upload = self.backend.xp, self.backend.upload
        scores = xp.concatenate(self.backend.map(lambda tiles: self._scan(pyramid, tiles), wave))
        counts, rows, columns = np.array([(len(t.transforms), t.level.rows, t.level.columns) for t in wave]).T
        ends = np.cumsum(counts * rows * columns)
        sites = xp.flatnonzero(scores > SCAN_REJECTED)
        lots = xp.searchsorted(upload(ends), sites, side="right")
        # The four neighbours that come earlier win a tie. All eight exist, since a tile's rim is rejected.
        steps = upload(columns[:, None] * [0, 1, 1, 1] + [1, -1, 0, 1])[lots]
        own = scores[sites][:, None]
        peak = ((own > scores[sites[:, None] - steps]) & (own >= scores[sites[:, None] + steps])).all(axis=1)
        sites, lots, sums = to_host(xp.stack([sites, lots, own[:, 0].astype(np.int64)])[:, peak])
        # Counted back from the end of their lot.
        tile, cell = np.divmod(sites - ends[lots], (rows * columns)[lots])
        tile += np.cumsum(counts)[lots]
        y, x = np.divmod(cell, columns[lots])
        step, origin = np.concatenate([tiles.transforms for tiles in wave])[tile].T
        similarities = np.stack([step * FACE, origin + step * (2 * (x + 1j * y) + 0.5 + 0.5j)], axis=1)
        image_index = np.concatenate([tiles.image_index for tiles in wave])[tile]
        return Candidates(image_index, similarities.astype(np.complex64), (sums / SCORE_UNIT).astype(np.float32))
