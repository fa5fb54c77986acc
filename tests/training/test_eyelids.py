import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.core.schemes import IBUG68, LFW10
from gpuforest.training.eyelids import eyes_of, is_shut, shut

EYE = np.array([-1, -0.35 - 0.35j, 0.35 - 0.35j, 1, 0.35 + 0.3j, -0.35 + 0.3j])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(-3.1, 3.1), st.floats(0.7, 0.97))
def test_the_eyeball_closes_as_far_as_the_points_and_the_rest_stays(roll, share):
    step, image = np.exp(1j * roll), np.full((128, 128, 3), 200, np.uint8)
    points = 64 + 64j + 20 * step * EYE
    cv2.fillPoly(image, [np.rint(np.c_[points.real, points.imag]).astype(np.int32)], (0, 0, 0))
    before, moved = image.copy(), shut(image, points, step, share)
    assert (is_shut(points, step), is_shut(moved, step)) == (False, True)
    np.testing.assert_allclose(moved[[0, 3, 4, 5]], points[[0, 3, 4, 5]], atol=0.01)
    assert abs((image < 100).sum() / (before < 100).sum() - (1 - share)) < 0.15
    assert (image[:30] == 200).all()


def test_an_eye_outside_the_picture_or_without_lids_is_left_alone():
    points = -50 + 20 * EYE
    assert shut(np.zeros((16, 16, 3), np.uint8), points - 50j, 1, 0.9).tolist() == (points - 50j).tolist()
    assert (len(eyes_of(IBUG68)), len(eyes_of(LFW10))) == (2, 0)
