"""After any history of edits, deletions and kills, a run leaves what a first run would."""

import os
import shutil
import tempfile
from contextlib import chdir
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuforest.batch import engine, videos
from gpuforest.batch.ledger import Ledger
from gpuforest.io.images import write_image
from tests.fake_model import FakeModel, scene

COMMAND = ("p", "--masks", "--overlays")
FORMATS = ("--format", "csv,coco,pts")
# Equal stems make one input's files take the names of another's.
PHOTOS = ["p/a.bmp", "p/b/x.bmp", "p/c/x.bmp", "p/d/x.bmp", "p/y.bmp"]
VIDEO = "p/c/x.mp4"
USER_FILES = {"notes.txt": b"mine", "masks/000001_x_9.png": b"mine too", "pts/mine/000001_x_0.pts": b"and mine"}


class Killer:
    """Notes the output folder as it is just before or after some step on disk, which is what a kill would leave."""

    def __init__(self, monkeypatch):
        self.steps_left = -1
        for owner, name in [*((os, name) for name in ("rename", "replace", "unlink", "rmdir")), (Ledger, "commit")]:
            monkeypatch.setattr(owner, name, self._watched(getattr(owner, name)))

    def _watched(self, function):
        def call(*arguments, **options):
            self._step()
            result = function(*arguments, **options)
            self._step()
            return result

        return call

    def _step(self):
        self.steps_left -= 1
        if self.steps_left == 0:
            shutil.copytree("out", "killed")

    def kill(self, run, after):
        """Whether the run had that many steps."""
        self.steps_left = after
        run()
        killed, self.steps_left = self.steps_left <= 0, -1
        if killed:
            shutil.rmtree("out")
            Path("killed").rename("out")
        return killed


@pytest.fixture
def killer(monkeypatch):
    monkeypatch.setattr(videos, "FRAMES_PER_PART", 2)
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def on_this_thread(self, job, chunks):
        return (engine.work_on(self._model, job, chunk) for chunk in chunks)

    monkeypatch.setattr(engine.Threads, "run", on_this_thread)
    return Killer(monkeypatch)


def draw(name, faces, shift=0):
    """Every photo has the same size and time."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write_image(Path(name), scene(*((50 * face + shift, 20) for face in range(faces))))
    os.utime(name, (0, 0))


photos = st.sampled_from(PHOTOS)
steps = st.one_of(
    st.tuples(st.just("draw"), photos, st.integers(0, 2), st.integers(0, 9)),
    st.tuples(st.just("film"), st.integers(1, 5)),
    st.tuples(st.just("damage"), photos),
    st.tuples(st.just("remove"), st.sampled_from([*PHOTOS, VIDEO])),
    st.tuples(st.just("rename"), photos, photos),
    st.tuples(st.just("delete results"), st.sampled_from(["*.jsonl", "*.csv", "*/*_0.*", "*/*.jpg", "*/*/*1_0.*"])),
    st.tuples(st.just("cut results"), st.floats(0, 1)),
)
histories = st.lists(st.tuples(st.lists(steps, max_size=3), st.none() | st.integers(1, 120)), min_size=1, max_size=4)


def take(step, make_video):
    match step:
        case "draw", name, faces, shift:
            draw(name, faces, shift)
        case "film", frames:
            make_video(VIDEO, [[(frames + number, 10)] for number in range(frames)])
        case "damage", name:
            Path(name).write_bytes(b"BM")
        case "remove", name:
            Path(name).unlink(missing_ok=True)
        case "rename", old, new if Path(old).exists():
            Path(old).replace(new)
        case "delete results", pattern:
            for path in Path("out").glob(pattern):
                if path.relative_to("out").as_posix() not in USER_FILES:
                    path.unlink()
        case "cut results", share if (results := Path("out/faces.jsonl")).exists():
            os.truncate(results, int(share * results.stat().st_size))


@pytest.fixture
def start(predict, make_video):
    def start():
        for number, name in enumerate([*PHOTOS, "p/z.bmp"]):
            draw(name, 1, number)
        take(("film", 3), make_video)
        assert predict(*COMMAND, *FORMATS, "-o", "out") == 0
        for name, data in USER_FILES.items():
            Path("out", name).parent.mkdir(exist_ok=True)
            Path("out", name).write_bytes(data)

    return start


@settings(derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck))
@given(histories)
def test_any_history_ends_as_a_first_run(predict, make_video, contents, killer, start, tmp_path, history):
    def run(output="out"):
        return predict(*COMMAND, *FORMATS, "-o", output)

    with chdir(tempfile.mkdtemp(dir=tmp_path)):
        start()
        for number, (changes, kill_after) in enumerate([*history, ([], None)]):
            for step in changes:
                take(step, make_video)
            if kill_after:
                killer.kill(run, kill_after)
            else:
                assert run() == run(f"first{number}") < 2
                assert contents("out") == contents(f"first{number}") | USER_FILES


def test_kills_throughout_a_rerun_that_renumbers_the_files(predict, contents, killer, start):
    def run(model=None):
        return predict(*COMMAND, "-o", "out", model=model)

    start()
    shutil.copytree("out", "before")
    Path(PHOTOS[0]).unlink()
    draw(PHOTOS[2], 2)
    predict(*COMMAND, *FORMATS, "-o", "first")
    for after in count(1, 5):
        if not killer.kill(run, after):
            break
        model = FakeModel()
        assert run(model) == 0
        assert model.calls in ([], [1])
        assert contents("out") == contents("first") | USER_FILES
        shutil.rmtree("out")
        shutil.copytree("before", "out")
    assert after > 100
