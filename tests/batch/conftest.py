import json
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from gpuforest.cli import main
from gpuforest.core.errors import InputError
from gpuforest.io.images import write_image
from gpuforest.io.video import VideoWriter, read_frames
from tests.fake_model import FakeModel, scene


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make_photos():
    """Writes a photo under each name, with a face that lies further right in each."""

    def make(*names):
        for number, name in enumerate(names):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            write_image(Path(name), scene((10 + number % 100, 20 + number // 100 % 30)))

    return make


@pytest.fixture
def make_video():
    """Writes a frame for each list of the faces' corners."""

    def make(name, places):
        with closing(VideoWriter(Path(name))) as writer:
            for number, corners in enumerate(places):
                writer.write(scene(*corners), number / 10)

    return make


@pytest.fixture
def predict(monkeypatch):
    """Runs the command with a fake model, and gives its exit status."""

    def run(*arguments, model=None):
        monkeypatch.setattr("gpuforest.model.load", lambda *_: model or FakeModel())
        return main(["predict", *arguments])

    return run


@pytest.fixture
def records():
    return lambda folder="out": [json.loads(line) for line in Path(folder, "faces.jsonl").read_bytes().splitlines()]


class Clip:
    """Given the same pictures, x264 now and then rounds a few blocks another way. So nearly equal clips are equal."""

    def __init__(self, path):
        frames = list(read_frames(path))
        self.times, self.pixels = [frame.time for frame in frames], np.array([frame.image for frame in frames], int)

    def __eq__(self, other):
        alike = isinstance(other, Clip) and (self.times, self.pixels.shape) == (other.times, other.pixels.shape)
        return alike and np.abs(self.pixels - other.pixels).max() <= 32


@pytest.fixture
def contents():
    """Every result file of a folder, by name."""

    def data(path):
        if path.suffix == ".mp4":
            with suppress(InputError):
                return Clip(path)
        return path.read_bytes()

    def read(folder):
        files = {path.relative_to(folder): path for path in Path(folder).rglob("*") if path.is_file()}
        return {name.as_posix(): data(path) for name, path in files.items() if name.parts[0] != ".gpuforest"}

    return read
