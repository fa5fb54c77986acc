"""Images at every size: a picture for each octave, and the tiles in which the levels between are scanned."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.core.arrays import Array

LEVELS_PER_OCTAVE = 3
SMALLEST_OCTAVE = 12  # Pixels on its shorter side.
LARGEST_FACE = 1.35  # In shorter sides of the image.
TILE_CELLS = 256  # A tile's planes then fit a core's cache.


class Pyramid:
    """Images of one size, halved again and again, so that a crop of any scale is cheap and is not aliased."""

    def __init__(self, backend: Backend, images: Views, height: int, width: int) -> None:
        self.backend, self.count, self.size = backend, len(images.table), (height, width)
        xp, octaves = backend.xp, [images]
        halving = backend.upload(np.tile(np.array([2, 0.5 + 0.5j], np.complex64), (self.count, 1)))
        numbers = xp.arange(self.count, dtype=np.int64)
        while min(height, width) >= 2 * SMALLEST_OCTAVE:
            height, width = (height + 1) // 2, (width + 1) // 2
            luma = backend.crop(octaves[-1], halving, height, width, 1).reshape(-1, height, width, 1)
            whole = backend.upload(np.tile(whole_window(height, width), (self.count, 1)))
            octaves.append(backend.view_stack(xp.broadcast_to(luma, (*luma.shape[:3], 3)), numbers, whole))
        self._views = Views(xp.concatenate([octave.table for octave in octaves]), octaves)
        self._steps = np.float32(2) ** np.arange(len(octaves), dtype=np.float32)

    def crop(self, image_index: np.ndarray, transforms: np.ndarray, height: int, width: int) -> Array:
        """(F, 1, height, width) uint8 luma on the device, for (F, 2) transforms on the host."""
        octaves = np.searchsorted(self._steps[1:], np.abs(transforms[:, 0]))
        corner = np.array([0, 0.5 + 0.5j], np.complex64)
        within = (transforms + corner) / self._steps[octaves, None] - corner
        views = self._views[self.backend.upload(octaves * self.count + image_index)]
        return self.backend.crop(views, self.backend.upload(within), height, width, 1)


def whole_window(height: int, width: int) -> np.ndarray:
    return np.array([0, 0, width - 1, height - 1], np.int64)


@dataclass(frozen=True)
class Level:
    """Tiles of `rows` by `columns` cells, each of 2x2 pixels, with (tiles, 2) transforms."""

    rows: int
    columns: int
    transforms: np.ndarray


@lru_cache(256)
def levels(height: int, width: int, smallest: float, face: int, reach: int) -> list[Level]:
    """Levels that show faces from `smallest` pixels up at about `face` pixels.

    Tiles overlap and pass the image's edge, so that every place in the image is `reach` cells inside one.
    """
    found, rim = [], reach + 1
    size = smallest * 2 ** (1 / 3 / LEVELS_PER_OCTAVE)
    while size <= LARGEST_FACE * min(height, width):
        cell = 2 * size / face
        (rows, tops), (columns, lefts) = (_cut(length, cell, rim) for length in (height, width))
        origins = (lefts + 1j * tops[:, None]).ravel()
        transforms = np.stack([np.full(len(origins), cell / 2), origins], axis=1).astype(np.complex64)
        found.append(Level(rows, columns, transforms))
        size *= 2 ** (1 / LEVELS_PER_OCTAVE)
    return found


def _cut(length: int, cell: float, rim: int) -> tuple[int, np.ndarray]:
    """The cells of a tile along one side of an image, and where each tile's first pixel lies."""
    cells = math.ceil(length / cell)
    tiles = math.ceil(cells / (TILE_CELLS - 2 * rim))
    inner = math.ceil(cells / tiles)
    first = (length - 1) / 2 - cell * (tiles * inner / 2 + rim - 0.25)
    return inner + 2 * rim, first + cell * inner * np.arange(tiles)
