import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gpuforest.evaluation import format_table, metrics

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def test_errors_leave_out_missing_labels_but_not_missing_predictions():
    truth = np.zeros((3, 2, 2))
    truth[0, 1] = np.nan
    points = np.tile([3.0, 4.0], (3, 2, 1))
    points[1, 0] = np.nan
    errors = metrics.point_errors(points, truth, np.array([50, 25, 0]))
    assert_array_equal(errors, [[10, np.nan], [np.inf, 20], [np.nan, np.nan]])
    assert_array_equal(metrics.face_errors(errors), [10, np.inf, np.nan])
    assert metrics.failure_rate(np.array([10, np.inf])) == 50


@quick
@given(st.lists(st.floats(0, 30), min_size=1, max_size=20))
def test_auc_is_the_area_under_the_cumulative_curve(errors):
    curve = (np.array(errors) <= np.linspace(0, 10, 2001)[:, None]).mean(axis=1)
    assert metrics.error_auc(np.array(errors)) == pytest.approx(100 * curve.mean(), abs=0.1)


@quick
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_rankings_agree_with_counting_by_hand(rows):
    scores, positive = (np.array(column) for column in zip((2, True), (3, False), *rows, strict=True))
    wins = np.sign(scores[positive, None] - scores[~positive]) / 2 + 0.5
    assert metrics.roc_auc(scores, positive) == pytest.approx(100 * wins.mean())
    pairs = [metrics.precision_and_recall(scores >= threshold, positive) for threshold in range(6)]
    best = max((recall for precision, recall in pairs if precision >= 80), default=0)
    assert metrics.recall_at_precision(scores, positive) == pytest.approx(best)


def test_calibration_error_weighs_each_bin_by_its_points():
    probabilities = np.array([0.25, 0.25, 0.25, 0.25, 1.0])
    assert metrics.calibration_error(probabilities, np.array([1, 0, 0, 0, 1], bool)) == 0
    assert metrics.calibration_error(probabilities, np.array([1, 1, 0, 0, 0], bool)) == pytest.approx(40)


def test_mask_figures():
    guess, truth = np.array([[1, 1, 1, 0, 0], [1, 0, 0, 0, 0]], bool)
    assert metrics.mask_iou(guess, truth) == pytest.approx(100 / 3)
    assert metrics.mask_iou(guess[3:], truth[3:]) == 100
    assert metrics.confusion(guess, truth).tolist() == [[2, 2], [0, 1]]
    assert metrics.accuracies(metrics.confusion(guess, truth)) == (60, 75)


def test_table_lines_up_rows_with_different_figures():
    assert format_table({"a": {"seconds": 12, "iou": 90}, "long name": {"nme": 4.567}}).split("\n") == [
        "            nme    iou  seconds",
        "a             -  90.00    12.00",
        "long name  4.57      -        -",
    ]


def test_outlines_match_only_within_the_tolerance():
    truth = np.zeros((60, 60), bool)
    truth[10:40, 10:40] = True
    grown = np.zeros_like(truth)
    grown[7:43, 7:43] = True
    assert [metrics.boundary_f1(grown, truth, tolerance) for tolerance in (2.9, 4.3)] == [0, 100]
    assert 70 < metrics.boundary_f1(grown, truth, 3) < 100
    nothing = np.zeros_like(truth)
    assert [metrics.boundary_f1(nothing, other, 3) for other in (truth, nothing)] == [0, 100]
