import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.detect.candidates import Candidates, Clash


def greedy(found, rows, clash):
    def beats(other, row):
        small, large = np.sort(np.abs(found.similarities[[row, other], 0]))
        turn = abs(np.angle(found.similarities[row, 0] / found.similarities[other, 0], deg=True))
        return (
            found.image_index[row] == found.image_index[other]
            and abs(found.similarities[row, 1] - found.similarities[other, 1]) < clash.apart * large
            and not (clash.by_roll and turn > 45)
            and large <= clash.ratio * small
            and found.scores[row] <= clash.spared
            and found.scores[other] > clash.winner
        )

    kept = []
    for row in sorted(rows, key=lambda row: (found.image_index[row], -found.scores[row])):
        kept += [] if any(beats(other, row) for other in kept) else [row]
    return kept


CLASHES = st.builds(
    Clash, st.floats(0.1, 1.5), st.sampled_from([1.3, np.inf]), st.floats(-1, 4), st.floats(-4, 1), st.booleans()
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 999), st.integers(0, 60), st.lists(CLASHES, min_size=1, max_size=2))
def test_duplicates_go_as_in_greedy_passes(seed, count, clashes):
    random = np.random.default_rng(seed)
    steps = np.exp(random.uniform(2, 5.5, count) + 1j * random.normal(0, 0.7, count))
    similarities = np.c_[steps, random.uniform(-100, 300, (count, 2)) @ [1, 1j]].astype(np.complex64)
    found = Candidates(random.integers(3, size=count), similarities, random.normal(size=count).astype(np.float32))
    wanted = rows = np.flatnonzero(random.random(count) < 0.8)
    for clash in clashes:
        wanted = greedy(found, wanted, clash)
    assert found.distinct(rows, *clashes).tolist() == wanted


def test_a_crowd_cheek_to_cheek_is_kept_without_trying_every_pair():
    centres = (np.arange(300) + 1j * np.arange(300)[:, None]).ravel() * 28
    similarities = np.c_[np.full(2 * len(centres), 40), np.r_[centres + 3, centres]].astype(np.complex64)
    found = Candidates(np.zeros(len(similarities), np.int64), similarities, np.repeat(np.float32([1, 2]), len(centres)))
    np.testing.assert_array_equal(similarities[found.distinct(np.arange(len(found)), Clash(0.4)), 1], centres)
