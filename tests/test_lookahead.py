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


def test_a_real_model_gives_what_live_frames_give():
    photo = next(iter(portraits().values()))
    assert_follows_as_it_updates(gpuforest.load(device="cpu"), [np.roll(photo, 3 * step, 1) for step in range(16)])


def test_a_still_face_is_fitted_in_batches_and_once_a_frame():
    model = FakeModel(batch_size=16)
    assert len(list(model.tracker().follow([scene((10, 10))] * 60))) == 60
    assert sum(model.refined) == 59
    assert len(model.refined) < 15


def test_an_endless_source_is_read_only_so_far_ahead_and_leaves_no_thread():
    numbers = count()
    with closing(FakeModel(batch_size=16).tracker().follow(scene((10, 10)) for _ in numbers)) as results:
        for _ in range(50):
            next(results)
    assert next(numbers) <= 70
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
