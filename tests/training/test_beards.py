import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.core.schemes import IBUG68, LFW10
from gpuforest.training.beards import draw_beard, traces_lower_face

SHAPE = gpuforest.load("points", "cpu").stages[0].mean_shape


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_a_beard_covers_the_chin_and_leaves_the_eyes(seed):
    beard, similarity = draw_beard(SHAPE, IBUG68, np.random.default_rng(seed)), np.array([100, 128 + 128j])
    alpha = cv2.warpAffine(beard.picture[..., 3], beard.matrix(similarity), (256, 256))
    places = np.r_[(SHAPE[8] + SHAPE[57]) / 2, SHAPE[17:29], SHAPE[36:48]] * similarity[0] + similarity[1]
    chin, *above = alpha[places.imag.astype(int), places.real.astype(int)]
    assert chin > 200
    assert not any(above)


def test_a_scheme_without_a_jaw_gets_no_beards():
    assert (traces_lower_face(IBUG68), traces_lower_face(LFW10)) == (True, False)
