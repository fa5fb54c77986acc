import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from gpuforest.backend.constants import SCAN_REACH
from gpuforest.detect.pyramid import FACE, TILE_CELLS, Pyramid, tiles

CPU = get_backend("cpu")


def crop_of(grey, transform, height, width):
    pyramid = Pyramid.of(CPU, [np.zeros((3, 500, 3), np.uint8), np.dstack([grey.astype(np.uint8)] * 3)])
    return CPU.crop(*pyramid.locate(np.array([1]), np.complex64([transform])), height, width, 1)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(40, 9000), st.integers(40, 9000), st.floats(8, 36))
def test_every_place_and_size_has_a_window_near_it(height, width, smallest):
    shapes, transforms, _ = tiles(height, width, smallest)
    steps, wanted = np.unique(transforms[:, 0].real), np.geomspace(smallest, min(height, width), 50)
    assert np.abs(np.log(steps * FACE / wanted[:, None])).min(axis=1).max() < 0.12
    assert shapes.max() <= TILE_CELLS
    for step in steps:
        level = transforms[:, 0].real == step
        origins = transforms[level, 1]
        for firsts, cells, length in zip((origins.imag, origins.real), shapes[level][0], (height, width), strict=True):
            centres = np.unique(firsts)[:, None] + step * (2 * np.arange(SCAN_REACH, cells - SCAN_REACH) + 0.5)
            assert np.diff(np.sort([0, *centres.ravel(), length - 1])).max() < 2.01 * step


def test_the_cells_to_scan_grow_no_faster_than_the_pixels():
    def cells_per_pixel(height, width):
        return tiles(height, width, 32.0).shapes.prod(axis=1).sum() / (height * width)

    assert cells_per_pixel(15_000, 20_000) <= cells_per_pixel(1500, 2000) <= cells_per_pixel(480, 640)


@pytest.mark.parametrize("step", [0.5, 1.7, 3, 9, 15])
def test_a_crop_shows_the_same_place_from_any_octave(step):
    crop = crop_of(np.tile(np.arange(255), (201, 1)), [step, 50 + 60j], 1, 8)
    np.testing.assert_allclose(crop[0, 0, 0], 50 + step * np.arange(8), atol=2)


def test_fine_stripes_do_not_alias():
    stripes = np.tile(127.5 + 127.5 * np.sin(np.arange(1200) * 2 * np.pi / 8), (600, 1))
    crop = crop_of(stripes, [24.6, 100 + 100j], 4, 40)
    assert np.ptp(crop) < 8
