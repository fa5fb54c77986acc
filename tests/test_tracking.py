import copy
import json
import pickle

import numpy as np
import pytest

from gpuforest.core.errors import InputError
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


def test_a_still_scene_is_searched_at_intervals_only():
    model = FakeModel()
    assert ids(follow([scene((10, 10))] * 13, model, detect_every=4)) == [[0]] * 13
    assert len(model.calls) == 2


def test_a_new_face_is_seen_at_once():
    one, two = scene((10, 10), shape=(200, 320)), scene((10, 10), (250, 140), shape=(200, 320))
    results = follow([one, one, one, two, two], detect_every=100)
    assert ids(results) == [[0]] * 3 + [[0, 1]] * 2
    np.testing.assert_allclose(results[3].points[1], SHAPE * 40 + (250, 140), atol=0.01)


def test_a_new_face_is_seen_at_once_while_something_else_keeps_moving():
    frames = [scene((10, 10), *[(250, 140)] * (step > 24), shape=(200, 320)) for step in range(26)]
    for step, frame in enumerate(frames):
        frame[100:, :100, 1] = 100 * (step % 2)
    assert ids(follow(frames))[24:] == [[0], [0, 1]]


def test_a_face_that_only_a_part_of_the_frame_shows_gets_no_track(monkeypatch):
    one, two = scene((10, 10), shape=(200, 320)), scene((10, 10), (250, 140), shape=(200, 320))
    model = FakeModel()
    predict = model.predict
    monkeypatch.setattr(
        model, "predict", lambda images, **_: predict([one] if images[0].shape == one.shape else images)
    )
    assert ids(follow([one, one, two, two], model)) == [[0]] * 4
    assert len(model.calls) == 3


def test_constant_motion_is_searched_at_a_bounded_rate():
    rng, model = np.random.default_rng(0), FakeModel()
    frames = [np.maximum(scene((10, 10)), rng.integers(0, 2, (96, 160, 1), np.uint8) * 60) for _ in range(60)]
    assert ids(follow(frames, model)) == [[0]] * 60
    assert 6 <= len(model.calls) <= 9


def test_faces_keep_their_ids_through_jumps_that_cross():
    shape = (150, 260)
    results = follow([scene((10, 10, 1), (200, 100, 2), shape=shape), scene((140, 50, 1), (70, 60, 2), shape=shape)])
    assert ids(results) == [[0, 1]] * 2
    assert results[1].boxes[:, 0].round().tolist() == [140, 70]


def test_one_of_two_alike_faces_goes_to_the_nearer_place():
    assert ids(follow([scene((10, 10), (60, 10)), scene((10, 10), (115, 50))])) == [[0, 1]] * 2


def test_max_faces_keeps_the_face_that_it_has():
    results = follow([scene((100, 40))] + [scene((10, 10), (100, 40))] * 4, max_faces=1, detect_every=2)
    assert ids(results) == [[0]] * 5
    assert results[-1].boxes[0, 0].round() == 100


def test_min_score_drops_faces():
    assert ids(follow([scene((10, 10))] * 2, min_score=0.95)) == [[], []]


@pytest.mark.parametrize("option", [{"min_score": 2}, {"max_faces": 0}, {"detect_every": 0}])
def test_absurd_options_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option))):
        FakeModel().tracker(**option)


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
