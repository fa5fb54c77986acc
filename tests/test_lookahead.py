import threading
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.cli.portraits import portraits
from gpuforest.core.threads import read_ahead
from tests.fake_model import FakeModel, scene


def assert_follows_as_it_updates(model, frames):
    tracker = model.tracker()
    for ahead, frame in zip(model.tracker().follow(frames), frames, strict=True):
        live = tracker.update(frame)
        for name in ("image_index", "track_ids", "boxes", "points", "visibility", "crop_masks"):
            np.testing.assert_array_equal(getattr(ahead, name), getattr(live, name))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2), st.integers(1, 12)), max_size=6))
def test_any_clip_gives_what_live_frames_give(shots):
    frames = [scene(*[(10 + x, 10), (100, 40)][:faces]) for x, faces, length in shots for _ in range(length)]
    assert_follows_as_it_updates(FakeModel(batch_size=16), frames)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.integers(1, 25)), max_size=5), st.integers(1, 12))
def test_searches_that_were_planned_early_are_those_of_live_frames(shots, interval):
    """One face stays, though it may become another person's. A second comes and goes beside a flicker."""
    frames = [
        scene((10, 10, person // 3), *[(120 + 60 * place, 140)] * (place > 0), shape=(200, 320))
        for person, place, length in shots
        for _ in range(length)
    ]
    for number, frame in enumerate(frames):
        frame[100:, :100, 1] = 100 * (number % 7 < 3)
    ahead, live = (FakeModel(batch_size=16).tracker(detect_every=interval) for _ in range(2))
    for faces, frame in zip(ahead.follow(frames), frames, strict=True):
        np.testing.assert_array_equal(faces.points, live.update(frame).points)
    assert ahead.state() == live.state()


def test_a_followed_video_is_searched_on_other_threads(monkeypatch):
    model, threads = FakeModel(batch_size=16), []
    predict = model.predict
    monkeypatch.setattr(model, "predict", lambda *a, **k: threads.append(threading.get_ident()) or predict(*a, **k))
    list(model.tracker().follow([scene((10, 10))] * 100))
    assert [thread == threading.get_ident() for thread in threads] == [True, False, False, False]


def test_a_run_that_resumes_makes_the_batches_of_an_unbroken_one():
    frames = [scene((10 + 20 * (number > 25), 10)) for number in range(70)]
    whole, model = (FakeModel(batch_size=16, sway=0.01) for _ in range(2))
    tracker, resumed = model.tracker(), model.tracker()
    list(tracker.follow(frames[:30]))
    resumed.restore(tracker.state(), frames[29])
    for later, unbroken in zip(resumed.follow(frames[30:]), list(whole.tracker().follow(frames))[30:], strict=True):
        np.testing.assert_array_equal(later.points, unbroken.points)


def test_a_real_model_gives_what_live_frames_give():
    photo = next(iter(portraits().values()))
    assert_follows_as_it_updates(gpuforest.load(device="cpu"), [np.roll(photo, 3 * step, 1) for step in range(16)])


def test_a_still_face_is_fitted_in_batches_and_once_a_frame():
    model = FakeModel(batch_size=16)
    assert len(list(model.tracker().follow([scene((10, 10))] * 60))) == 60
    assert sum(model.refined) == 59
    assert len(model.refined) < 16


def test_an_endless_source_is_read_only_so_far_ahead_and_leaves_no_thread():
    numbers = count()
    with closing(FakeModel(batch_size=16).tracker().follow(scene((10, 10)) for _ in numbers)) as results:
        for _ in range(50):
            next(results)
    assert next(numbers) <= 80
    assert not any(thread.name.startswith("gpuforest-fit") for thread in threading.enumerate())


@pytest.mark.parametrize("consume", [FakeModel().tracker().follow, lambda frames: read_ahead(frames, 5)])
def test_the_frames_before_a_failure_get_their_results(consume):
    def frames():
        yield from [scene((10, 10))] * 17
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        results.extend(consume(frames()))
    assert len(results) == 17
