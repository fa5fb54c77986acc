import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from gpuforest.backend.constants import SCAN_FLOOR, SCAN_LIMIT, SCAN_PLANES, SCAN_REACH
from gpuforest.core.errors import ModelFileError
from gpuforest.core.threads import runs_of
from gpuforest.detect.cascade import LEAVES, Cascade, turned_reads, with_positive_thresholds
from gpuforest.detect.pyramid import BAND_LIMITS, BANDS, Pyramid
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED
from tests.backend.oracle import leaf_value


@pytest.mark.parametrize("turn", range(4))
def test_turned_reads_see_a_turned_picture_as_the_others_see_it_upright(turn):
    random, side = np.random.default_rng(0), 2 * SCAN_REACH + 1
    upright = random.integers(0, 256, (2 * side, 2 * side), np.uint8)
    reads = random.integers([0, -SCAN_REACH, -SCAN_REACH], [SCAN_PLANES, SCAN_REACH + 1, SCAN_REACH + 1], (500, 3))

    def seen(picture, reads):
        (planes,) = get_backend("cpu").gradient_planes(picture.copy()[None, None], SCAN_PLANES, floor=SCAN_FLOOR)
        return planes[*(reads + np.array([0, SCAN_REACH, SCAN_REACH])).T]

    np.testing.assert_array_equal(seen(np.rot90(upright, -turn), turned_reads(reads, turn)), seen(upright, reads))


@pytest.mark.parametrize("band", range(BANDS))
def test_each_level_is_rejected_by_the_thresholds_of_its_band(band):
    backend, arrays = get_backend("cpu"), read_model_file(PRETRAINED / "detector.npz")[1]
    arrays = {name: arrays[name][:8] for name in ("reads", "thresholds", "values")}
    least = np.full((BANDS, 8), SCAN_LIMIT)
    least[band] = -SCAN_LIMIT
    noise = np.random.default_rng(0).integers(0, 256, (500, 720, 3), np.uint8)
    found = Cascade(backend, arrays | {"rejection_thresholds": least})(Pyramid.of(backend, [noise]), {0: 9})
    assert set(np.digitize(np.abs(found.similarities[:, 0]) / 600, BAND_LIMITS)) == {band}


def test_trees_with_positive_thresholds_reach_the_same_leaves():
    random, trees = np.random.default_rng(0), 200
    reads = random.integers([0, -1, -1], [2, 2, 2], (trees, LEAVES - 1, 2, 3))
    thresholds = random.choice([-300, -255, -254, -1, 0, 1, 2, 255, 256, 300], (trees, LEAVES - 1))
    given = reads, thresholds, np.tile(np.arange(LEAVES), (trees, 1))
    changed = with_positive_thresholds(*given)
    assert set(changed[1].ravel()) == {1, 2, 255, 256}

    def leaves(window, reads, thresholds, values):
        splits = np.dstack([reads.reshape(trees, -1, 6), thresholds])
        return [leaf_value(window, *tree) for tree in zip(splits, values, strict=True)]

    for window in random.choice([0, 1, 255], (5, 2, 2 * SCAN_REACH + 1, 2 * SCAN_REACH + 1)):
        assert leaves(window, *changed) == leaves(window, *given)


def test_a_leaf_too_large_for_a_byte_is_refused():
    arrays = read_model_file(PRETRAINED / "detector.npz")[1]
    values = arrays["values"].copy()
    values[0, 0] = 128
    with pytest.raises(ModelFileError, match="leaf"):
        Cascade(get_backend("cpu"), arrays | {"values": values})


@given(st.lists(st.integers(0, 30)), st.integers(1, 40))
def test_runs_hold_everything_once_and_are_as_long_as_the_budget_allows(costs, budget):
    runs = runs_of(costs, budget)
    assert [cost for run in runs for cost in costs[run]] == costs
    assert all(sum(costs[run]) <= budget or len(costs[run]) == 1 for run in runs)
    assert all(sum(costs[run.start : run.stop + 1]) > budget for run in runs[:-1])
