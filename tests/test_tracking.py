import copy
import json
import pickle

import numpy as np
import pytest

from tests.fake_model import SHAPE, FakeModel, scene


def follow(frames, model=None, **options):
    tracker = (model or FakeModel()).tracker(**options)
    return [tracker.update(frame) for frame in frames]


def ids(results):
    return [faces.track_ids.tolist() for faces in results]


def test_faces_keep_their_ids_when_the_detector_s_order_changes():
    results = follow([scene((10, 2 + 4 * step), (100, 50 - 4 * step)) for step in range(12)], detect_every=2)
    assert ids(results) == [[0, 1]] * 12
    assert results[-1].boxes[:, 0].round().tolist() == [10, 100]


def test_it_detects_at_intervals_and_when_a_track_is_lost():
    one, two, jumped = scene((10, 10)), scene((10, 10), (60, 10)), scene((10, 10), (115, 50))
    model = FakeModel()
    results = follow([one, two, two, two, two, jumped, jumped], model, detect_every=4)
    assert ids(results) == [[0], [0], [0], [0], [0, 1], [0, 2], [0, 2]]
    assert len(model.calls) == 3


def test_a_face_keeps_its_id_over_a_short_absence_only():
    face, none = scene((10, 10)), scene()
    results = follow([none, face, none, none, face, none, none, none, face], patience=2)
    assert ids(results) == [[], [0], [], [], [0], [], [], [], [1]]
    assert results[0].points.shape == (0, 68, 2)


def test_two_tracks_on_one_face_become_one():
    results = follow([scene((10, 10), (52, 10)), scene((10, 10), (50, 10))], detect_every=9)
    assert ids(results) == [[0, 1], [0]]


def test_jitter_halves_on_a_still_face():
    rng = np.random.default_rng(0)
    still = scene((20, 20), size=100, shape=(140, 140))
    frames = [np.clip(still + rng.normal(0, 4, still.shape), 0, 255).astype(np.uint8) for _ in range(40)]
    raw, steady = (
        np.array([faces.points for faces in follow(frames, FakeModel(noise=0.4), smooth=smooth)])[10:]
        .std(axis=0)
        .mean()
        for smooth in (False, True)
    )
    assert steady < raw / 2


def test_points_do_not_trail_a_face_that_starts_and_stops():
    places = [20] * 3 + list(range(20, 80, 6)) + list(range(80, 90)) + [90] * 3
    results = follow([scene((x, 20), size=100, shape=(140, 220)) for x in places], FakeModel(has_masks=False))
    errors = [np.abs(faces.points[0] - (SHAPE * 100 + (x, 20))).max() for faces, x in zip(results, places, strict=True)]
    assert max(errors) < 0.3


def test_frames_may_be_bgr_grey_or_change_size():
    blue = scene((10, 10)) * np.uint8([0, 0, 1])
    assert ids(follow([blue, blue], color="bgr")) == [[0], [0]]
    assert ids(follow([scene((10, 10))[..., 0], scene((10, 10), shape=(60, 60))])) == [[0], [0]]


def restored(tracker):
    fresh = FakeModel(noise=0.4).tracker(detect_every=4)
    fresh.restore(json.loads(json.dumps(tracker.state())), scene((12, 10)))
    return fresh


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker)), restored])
def test_a_copy_goes_on_as_the_original_does(duplicate):
    frames = [scene((10 + step, 10), *[(100, 40)] * (step > 3)) for step in range(9)]
    tracker = FakeModel(noise=0.4).tracker(detect_every=4)
    for frame in frames[:3]:
        tracker.update(frame)
    copied, original = ([each.update(frame) for frame in frames[3:]] for each in (duplicate(tracker), tracker))
    assert ids(copied) == ids(original) == [[0]] + [[0, 1]] * 5
    for first, second in zip(copied, original, strict=True):
        np.testing.assert_array_equal(first.points, second.points)
