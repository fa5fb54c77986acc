import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from gpuforest.detect.cascade import FACE, REACH
from gpuforest.detect.pyramid import TILE_CELLS, Pyramid, levels, whole_window


def pyramid_of(grey):
    backend, image = get_backend("cpu"), np.dstack([grey.astype(np.uint8)] * 3)
    return Pyramid(backend, backend.view_images([image], whole_window(*grey.shape)[None]), *grey.shape)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(40, 9000), st.integers(40, 9000), st.floats(8, 36))
def test_every_place_and_size_has_a_window_near_it(height, width, smallest):
    found = levels(height, width, smallest, FACE, REACH)
    sizes = np.array([level.transforms[0, 0].real * FACE for level in found])
    wanted = np.geomspace(smallest, min(height, width), 50)
    assert np.abs(np.log(sizes / wanted[:, None])).min(axis=1).max() < 0.12
    for level in found:
        step, origins = level.transforms[0, 0].real, level.transforms[:, 1]
        assert max(level.rows, level.columns) <= TILE_CELLS
        for firsts, cells, length in ((origins.real, level.columns, width), (origins.imag, level.rows, height)):
            centres = np.unique(firsts)[:, None] + step * (2 * np.arange(REACH, cells - REACH) + 0.5)
            assert centres.min() <= 0
            assert centres.max() >= length - 1
            assert np.diff(np.sort(centres.ravel())).max() < 2.01 * step


def test_the_cells_to_scan_grow_no_faster_than_the_pixels():
    def cells_per_pixel(height, width):
        found = levels(height, width, 32.0, FACE, REACH)
        return sum(len(level.transforms) * level.rows * level.columns for level in found) / (height * width)

    assert cells_per_pixel(15_000, 20_000) <= cells_per_pixel(1500, 2000) <= cells_per_pixel(480, 640)


@pytest.mark.parametrize("step", [0.5, 1.7, 3, 9, 15])
def test_a_crop_shows_the_same_place_from_any_octave(step):
    crop = pyramid_of(np.tile(np.arange(255), (201, 1))).crop(np.array([0]), np.complex64([[step, 50 + 60j]]), 1, 8)
    np.testing.assert_allclose(crop[0, 0, 0], 50 + step * np.arange(8), atol=2)


def test_fine_stripes_do_not_alias():
    stripes = np.tile(127.5 + 127.5 * np.sin(np.arange(1200) * 2 * np.pi / 8), (600, 1))
    crop = pyramid_of(stripes).crop(np.array([0]), np.complex64([[24.6, 100 + 100j]]), 4, 40)
    assert np.ptp(crop) < 8
