import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.detect.candidates import Candidates
from gpuforest.detect.evidence import COMPANY, FEATURES, NETWORKS, SIZE, TURNED, weighed

AREAS, WEIGHTS = np.array([400 * 400, 1000 * 1000]), np.array([0.4, 0.5, 0.6, 1, 1.2, -2, -3])


def weigh(images, steps, network_scores):
    features = np.full((len(images), len(FEATURES)), np.nan)
    features[:, :NETWORKS] = np.array(network_scores)[:, None]
    similarities = np.c_[steps, np.zeros(len(images))].astype(np.complex64)
    found = Candidates(np.array(images), similarities, np.zeros(len(images), np.float32))
    return weighed(found, features, AREAS, WEIGHTS).scores, features


@pytest.mark.parametrize(
    ("image", "step", "company", "turned"),
    [(0, 50, 1, 0), (0, 30 + 10j, 1, 0), (0, 90, 0, 0), (0, 20, 0, 0), (1, 40, 0, 0), (0, 40j, 0, 1), (0, -40, 0, 1)],
)
def test_company_is_a_plain_face_of_the_same_image_turn_and_size(image, step, company, turned):
    _, features = weigh([image, 0], [step, 40], [0, 8])
    assert features[0, [COMPANY, TURNED]].tolist() == [company, turned]
    assert not weigh([image, 0], [step, 40], [0, 2])[1][:, COMPANY].any()


def test_a_plain_turned_face_is_not_doubted_and_nor_is_its_company():
    assert not weigh([0, 0], [-40j, -45j], [8, 0])[1][:, TURNED].any()


def test_size_counts_as_a_share_of_the_image_within_limits():
    _, features = weigh([0, 1, 1, 1, 1, 0, 0], [40, 100, 200, 2, 10, 300, 1e9], [0] * 7)
    np.testing.assert_allclose(np.exp(features[:, SIZE]), [1, 1, 2, 0.15, 0.15, 6, 6], 1e-6)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 999), st.integers(1, 30))
def test_log_odds_are_a_weighted_sum_that_depends_on_neither_order_nor_other_images(seed, count):
    random = np.random.default_rng(seed)
    steps = np.exp(random.uniform(-2, 14, count) + 1j * random.uniform(-4, 4, count))
    given = random.integers(2, size=count), steps, random.normal(0, 4, count)
    log_odds, features = weigh(*given)
    np.testing.assert_allclose(log_odds, features @ WEIGHTS, atol=1e-5)
    rows = random.permutation(np.flatnonzero(given[0] == given[0][0]))
    np.testing.assert_array_equal(weigh(*(each[rows] for each in given))[0], log_odds[rows])
