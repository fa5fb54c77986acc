"""Images at every size: a picture for each octave, and the tiles in which the levels between are scanned."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.backend import constants as c
from gpuforest.core.arrays import Array

FACE = 20  # Pixels of a level. A cell of its planes is two.
LEVELS_PER_OCTAVE = 3
SMALLEST_OCTAVE = 8  # Pixels on its shorter side.
LARGEST_FACE = 1.35  # In shorter sides of the image.
TILE_CELLS = 256  # A tile's planes then fit a core's cache.
# A level's band goes by its faces' share of the root of the image's area. The finest levels have the most windows and
# the fewest faces, so the cascade is strictest there.
BAND_LIMITS = (0.018, 0.5)
BANDS = len(BAND_LIMITS) + 1
MOST_OCTAVES = 20
STEPS = np.float32(2) ** np.arange(MOST_OCTAVES, dtype=np.float32)
CORNER = np.array([0, 0.5 + 0.5j], np.complex64)


class Pyramid:
    """Images of any sizes, halved again and again, so that a crop of any scale is cheap and is not aliased."""

    def __init__(self, backend: Backend, images: Views, sizes: list[tuple[int, int]]) -> None:
        """`images` are views of whole images, and `sizes` their heights and widths."""
        self.backend, self.sizes = backend, sizes
        tables, counts, lengths = zip(*(_octaves(*size) for size in sizes), strict=True)
        self._tops, self._count, ends = np.array(counts) - 1, max(counts), np.cumsum(lengths)
        pixels = backend.xp.empty(int(ends[-1]), np.uint8)
        table = np.array(tables)[:, : self._count]
        table[:, :, c.VIEW_ADDRESS] += (ends - lengths + backend.address(pixels))[:, None]
        table = backend.upload(table)
        table[:, 0] = images.table
        backend.halve(table, max(lengths))
        self._views = Views(table.reshape(-1, c.VIEW_COLUMNS), (images, pixels))

    @classmethod
    def of(cls, backend: Backend, images: Sequence[np.ndarray]) -> "Pyramid":
        sizes = [image.shape[:2] for image in images]
        return cls(backend, backend.view_images(list(images), whole_windows(sizes)), sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def locate(self, image_index: np.ndarray, transforms: np.ndarray) -> tuple[Views, Array]:
        """The octaves from which to crop these (F, 2) host transforms, and the transforms there, on the device."""
        octaves = np.minimum(STEPS[1:].searchsorted(np.abs(transforms[:, 0])), self._tops[image_index])
        within = (transforms + CORNER) / STEPS[octaves, None] - CORNER
        return self._views[self.backend.upload(image_index * self._count + octaves)], self.backend.upload(within)


def whole_windows(sizes: list[tuple[int, int]]) -> np.ndarray:
    return np.array([(0, 0, width - 1, height - 1) for height, width in sizes], np.int64)


@lru_cache(1024)
def _octaves(height: int, width: int) -> tuple[np.ndarray, int, int]:
    """An image's views, with addresses from 0; how many there are; and their bytes. The first is left to fill in."""
    table, count, length = np.zeros((MOST_OCTAVES, c.VIEW_COLUMNS), np.int64), 1, 0
    table[:, c.VIEW_RIGHT :] = -1
    while min(height, width) >= 2 * SMALLEST_OCTAVE:
        height, width = (height + 1) // 2, (width + 1) // 2
        table[count] = length, 3 * width, 3, 1, 0, 0, width - 1, height - 1
        count, length = count + 1, length + 3 * height * width
    return table, count, length


class Tiles(NamedTuple):
    """shapes: (T, 2) int64 rows and columns of cells, each of 2x2 pixels. transforms: (T, 2) complex64.

    bands: (T,) int64, from 0 for the finest levels.
    """

    shapes: np.ndarray
    transforms: np.ndarray
    bands: np.ndarray


@lru_cache(1024)
def tiles(height: int, width: int, smallest: float) -> Tiles:
    """The tiles of levels that show faces from `smallest` pixels up at about FACE pixels.

    They overlap and pass the image's edge, so that every place in the image is within a cell of a whole window.
    """
    shapes, transforms, shares = [], [], []
    size = smallest * 2 ** (1 / 3 / LEVELS_PER_OCTAVE)
    while size <= LARGEST_FACE * min(height, width):
        cell = 2 * size / FACE
        (rows, tops), (columns, lefts) = _cut(height, cell), _cut(width, cell)
        transforms += [(cell / 2, complex(left, top)) for top in tops for left in lefts]
        shapes += [(rows, columns)] * (len(tops) * len(lefts))
        shares += [size / math.sqrt(height * width)] * (len(tops) * len(lefts))
        size *= 2 ** (1 / LEVELS_PER_OCTAVE)
    return Tiles(
        np.array(shapes, np.int64).reshape(-1, 2),
        np.array(transforms, np.complex64).reshape(-1, 2),
        np.digitize(shares, BAND_LIMITS),
    )


def _cut(length: int, cell: float) -> tuple[int, list[float]]:
    """The cells of a tile along one side of an image, and where each tile's first pixel lies."""
    cells = math.ceil(length / cell) - 1
    count = math.ceil(cells / (TILE_CELLS - 2 * c.SCAN_REACH))
    inner = math.ceil(cells / count)
    first = (length - 1) / 2 - cell * (count * inner / 2 + c.SCAN_REACH - 0.25)
    return inner + 2 * c.SCAN_REACH, [first + cell * inner * number for number in range(count)]
