"""A video goes on from its last checkpoint, and ends as an unbroken run does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gpuforest.batch import videos
from gpuforest.batch.worker import Worker
from gpuforest.io.video import read_frames
from tests.fake_model import FakeModel

COMMAND = ("p", "--masks", "--overlays", "--format", "csv,pts", "--detect-every", "3")


@pytest.fixture(autouse=True)
def clip(in_empty_folder, make_video, monkeypatch):
    """One face moves throughout. Another is gone across two checkpoints, and a third comes late."""
    monkeypatch.setattr(videos, "FRAMES_PER_PART", 5)
    Path("p").mkdir()
    make_video("p/clip.mp4", [[(5 + n, 5), *[(110, 50)] * (not 3 < n < 12), *[(60, 52)] * (n > 16)] for n in range(21)])


@pytest.fixture
def run(predict, monkeypatch):
    """Runs the command as far as an error at a frame. Gives its status and the frames that it worked on."""
    picture = Worker.picture

    def run(output, stop_at=None, error=KeyboardInterrupt):
        frames = []

        def watched(*arguments, **details):
            if "frame" in details:
                if details["frame"] == stop_at:
                    raise error
                frames.append(details["frame"])
            return picture(*arguments, **details)

        monkeypatch.setattr(Worker, "picture", watched)
        return predict(*COMMAND, "-o", output, model=FakeModel(noise=0.3)), frames

    return run


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
@pytest.mark.parametrize("stop_at", [3, 5, 13, 20])
def test_it_goes_on_near_where_it_stopped(run, make_photos, contents, records, stop_at, error, status):
    assert run("out", stop_at, error)[0] == status
    make_photos("p/a.png")  # The video's place changes meanwhile.
    assert run("out") == (0, list(range(stop_at // 5 * 5, 21)))
    run("whole")
    assert contents("out") == contents("whole")
    assert [face["track_id"] for face in records()[-1]["faces"]] == [0, 1, 2]
    assert not list(Path("out/.gpuforest").glob("*/*"))


def test_another_video_of_the_same_name_starts_from_its_first_frame(run, make_video, contents):
    run("out", 13)
    make_video("p/clip.mp4", [[(50, 50)]] * 10)
    assert run("out") == run("whole") == (0, list(range(10)))
    assert contents("out") == contents("whole")
    assert not list(Path("out/.gpuforest").glob("*/*"))


def test_a_damaged_checkpoint_fails_once(run):
    run("out", 13)
    min(Path("out").rglob("*.zip")).write_bytes(b"damaged")
    assert run("out")[0] == 1
    assert run("out") == (0, list(range(21)))


def test_the_overlay_has_every_frame_at_its_time(run):
    run("out")
    pairs = list(zip(read_frames("p/clip.mp4"), read_frames("out/overlays/000000_clip.mp4"), strict=True))
    assert [drawn.time for _, drawn in pairs] == pytest.approx([plain.time for plain, _ in pairs], abs=1e-4)
    for plain, drawn in pairs:
        assert np.mean((plain.image.max(axis=2) > 64) != (drawn.image.max(axis=2) > 64)) < 0.04


def test_the_overlay_keeps_its_size_when_the_video_s_changes(run, monkeypatch):
    def shrinking(*arguments):
        for frame in read_frames(*arguments):
            yield replace(frame, image=frame.image[:75, :101]) if frame.number >= 10 else frame

    monkeypatch.setattr(videos, "read_frames", shrinking)
    run("out", 13)
    assert run("out")[0] == 0
    images = [frame.image for frame in read_frames("out/overlays/000000_clip.mp4")]
    assert [image.shape for image in images] == [(96, 160, 3)] * 21
    assert images[12][10:55, 30:85].mean() > 128 > images[12][65:].mean()
