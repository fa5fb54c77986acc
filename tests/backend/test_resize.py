"""The CPU's quick path for upright grey crops gives what the general one does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from gpuforest.backend.cpu.resize import resize
from tests.backend.cases import LAYOUTS, WILD, noise


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 999), st.sampled_from(list(LAYOUTS)), st.integers(1, 70), st.integers(1, 70))
def test_a_level_of_the_pyramid_equals_the_luma_of_a_colour_crop(seed, layout, height, width):
    backend, rng = get_backend("cpu"), np.random.default_rng(seed)
    windows = np.sort(rng.integers(0, [50, 40], (8, 2, 2)), axis=1).reshape(8, 4)
    windows[:2] = [(0, 0, 49, 39), (49, 39, 49, 39)]
    transforms = np.c_[rng.choice([1e-4, 0.3, 1, 1.26, 1.99, 2], 8), np.zeros(8), rng.uniform(-30, 60, (8, 2))]
    transforms[2, 2:], transforms[3, 2:] = transforms[2, 2:].round(), rng.choice(WILD, 2)
    views = backend.view_images([LAYOUTS[layout](noise(rng, 40, 50, 3))] * 8, windows)
    transforms, levels = transforms.astype(np.float32), np.zeros((8, height, width), np.uint8)
    for level in zip(views.table, transforms, levels, strict=True):
        resize(*level)
    np.testing.assert_array_equal(levels, backend.crop(views, transforms.view(np.complex64), height, width, 3)[:, 0])
