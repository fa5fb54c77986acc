"""The CPU's quick path for packed pixels away from the edge, against its general one."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend

CPU = get_backend("cpu")
PIXELS = np.random.default_rng(0).integers(0, 256, (150, 160, 4), np.uint8)
RGB = PIXELS[..., :3].copy()
LAYOUTS = [RGB, RGB[..., ::-1], RGB[::-1], PIXELS[..., :3], PIXELS[..., 2::-1]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(range(len(LAYOUTS))), st.floats(0.2, 9), st.integers(1, 40), st.integers(0, 2**32 - 1))
def test_a_packed_image_gives_the_crop_of_a_planar_one(layout, scale, size, seed):
    random, image = np.random.default_rng(seed), LAYOUTS[layout]
    planar = np.ascontiguousarray(image.transpose(2, 0, 1)).transpose(1, 2, 0)
    steps, centres = scale * np.exp(2j * np.pi * random.random(20)), random.uniform(0, 150, (20, 2)) @ [1, 1j]
    transforms = np.c_[steps, centres - steps * size / 2 * (1 + 1j)].astype(np.complex64)
    windows = np.tile([7, 5, 150, 140], (20, 1))
    found, expected = (
        CPU.crop(CPU.view_images([each] * 20, windows), transforms, size, size, 3) for each in (image, planar)
    )
    np.testing.assert_array_equal(found, expected)
