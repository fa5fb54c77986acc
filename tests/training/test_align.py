import numpy as np

import gpuforest
from gpuforest.core.schemes import IBUG68
from gpuforest.training.align import lid_gaps


def test_each_upper_lid_point_is_paired_with_the_one_below_it():
    gaps = lid_gaps(IBUG68, gpuforest.load("points", "cpu").stages[0].mean_shape)
    assert np.c_[gaps.argmax(axis=1), gaps.argmin(axis=1)].tolist() == [[37, 41], [38, 40], [43, 47], [44, 46]]
    assert (np.abs(gaps).sum(axis=1) == 2).all()
