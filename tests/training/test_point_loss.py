import numpy as np

import gpuforest
from gpuforest.core.schemes import IBUG68
from gpuforest.training.eyelids import eyes_of
from gpuforest.training.point_loss import lid_gaps, point_gradient, shut_eyes

EYES, MEAN = eyes_of(IBUG68), gpuforest.load("points", "cpu").stages[0].mean_shape
GAPS, OWNERS = lid_gaps(EYES, MEAN)


def test_each_upper_lid_point_is_paired_with_the_one_below_it():
    assert np.c_[GAPS.argmax(axis=1), GAPS.argmin(axis=1)].tolist() == [[37, 41], [38, 40], [43, 47], [44, 46]]
    assert OWNERS.tolist() == [0, 0, 1, 1]


def test_a_shut_eye_is_pulled_shut_hard_even_where_its_label_weighs_little():
    wink = MEAN.copy()
    wink[[37, 38]] = wink[[41, 40]]
    shut = shut_eyes(EYES, np.array([wink, wink]), np.array([[1, 0], [1, 0]]))
    assert shut.tolist() == [[True, False]] * 2
    misses = np.zeros((2, 68, 2), np.float32)
    misses[:, [37, 43], 1] = [[-1], [1]]  # Both upper lids too high, and then too low.
    pull = point_gradient(misses, np.full((2, 68, 1), 0.05), GAPS, shut[:, OWNERS], np)[..., 1]
    assert pull[0, 37] < 20 * pull[0, 43] < 0
    assert pull[1, 37] == pull[1, 43] > 0
