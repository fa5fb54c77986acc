import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.detect.candidates import Candidates


def greedy(found, apart, ratio, sure, by_roll):
    kept = []
    for row in np.lexsort((-found.scores, found.image_index)):
        for other in kept:
            small, large = np.sort(np.abs(found.similarities[[row, other], 0]))
            near = abs(found.similarities[row, 1] - found.similarities[other, 1]) < apart * large
            same_image = found.image_index[row] == found.image_index[other]
            turn = abs(np.angle(found.similarities[row, 0] / found.similarities[other, 0], deg=True))
            if (
                same_image
                and not (by_roll and turn > 45)
                and near
                and large <= ratio * small
                and found.scores[row] <= sure
            ):
                break
        else:
            kept.append(row)
    return found[np.array(kept, int)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 999), st.integers(0, 60), st.floats(0.1, 1.5), st.sampled_from([1.3, np.inf]), st.floats(-1, 4))
def test_duplicates_go_as_in_a_greedy_pass(seed, count, apart, ratio, sure):
    random = np.random.default_rng(seed)
    steps = np.exp(random.uniform(2, 5.5, count) + 1j * random.normal(0, 0.7, count))
    similarities = np.c_[steps, random.uniform(-100, 300, (count, 2)) @ [1, 1j]].astype(np.complex64)
    found = Candidates(random.integers(3, size=count), similarities, random.normal(size=count).astype(np.float32))
    np.testing.assert_array_equal(
        found.distinct(apart, ratio, sure, seed % 2 == 0).similarities,
        greedy(found, apart, ratio, sure, seed % 2 == 0).similarities,
    )


def test_a_crowd_cheek_to_cheek_is_kept_without_trying_every_pair():
    centres = (np.arange(300) + 1j * np.arange(300)[:, None]).ravel() * 28
    similarities = np.c_[np.full(2 * len(centres), 40), np.r_[centres + 3, centres]].astype(np.complex64)
    found = Candidates(np.zeros(len(similarities), np.int64), similarities, np.repeat(np.float32([1, 2]), len(centres)))
    np.testing.assert_array_equal(found.distinct(0.4).similarities[:, 1], centres)
