"""The parts of the tracker that judge what has changed, on fits that are made up."""

from dataclasses import replace

import numpy as np

from gpuforest.video.steadying import Steady
from tests.fake_model import FakeModel, scene

FIT = FakeModel().predict([scene((20, 20), size=100, shape=(140, 140))])
COLUMNS = np.arange(40, dtype=np.float32)


def noisy_fit(random, lid=0.0, edge=20.0, hidden=False):
    """Point 37 is `lid` pixels lower, and the mask ends at the column `edge`."""
    points, visibility = FIT.points + random.normal(0, 0.2, FIT.points.shape), random.normal(0.5, 0.05, (1, 68))
    points[0, 37, 1] += lid
    visibility[0, 50] *= not hidden
    mask = np.tile(127.5 + 127.5 * np.tanh(edge + random.normal(0, 0.15) - COLUMNS), (1, 40, 1)).astype(np.uint8)
    matrices = FIT.mask_matrices + random.normal(0, 0.2, (1, 2, 1)) * [0, 0, 1]
    floats = {"points": points, "visibility": visibility, "mask_matrices": matrices}
    return replace(FIT, crop_masks=mask, **{name: array.astype(np.float32) for name, array in floats.items()})


def steadied(fits):
    steady, shown = Steady.of(fits[0]), []
    for fit in fits:
        steady = steady.corrected(fit)
        shown.append(steady.shown(fit, 0))
    return shown


def test_points_visibility_and_mask_are_all_steadied():
    random = np.random.default_rng(0)
    fits = [noisy_fit(random) for _ in range(60)]
    for part in (lambda faces: faces.points, lambda faces: faces.visibility, lambda faces: faces.mask(0)):
        raw, steady = (np.diff([part(faces) for faces in each[15:]], axis=0).std() for each in (fits, steadied(fits)))
        assert steady < 0.3 * raw


def test_a_blink_and_a_hand_show_in_their_own_frame_and_no_other():
    random = np.random.default_rng(0)
    fits = [noisy_fit(random) for _ in range(30)]
    fits[25] = noisy_fit(random, lid=1.8, edge=10, hidden=True)
    before, during, after = steadied(fits)[24:27]
    assert during.points[0, 37, 1] - before.points[0, 37, 1] > 1.4
    assert abs(after.points[0, 37, 1] - before.points[0, 37, 1]) < 0.5
    assert during.visibility[0, 50] < 0.05 < 0.4 < after.visibility[0, 50]
    assert during.crop_masks[0, 20, 15] < 10 < 245 < after.crop_masks[0, 20, 15]
