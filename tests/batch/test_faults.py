"""What costs one input its line, and what stops the run."""

import errno
import os
from pathlib import Path

import pytest

from gpuforest.batch import photos, products, videos
from gpuforest.io.atomic import atomic_write
from tests.fake_model import FakeModel

EVERYTHING = ("--masks", "--overlays", "--format", "csv,coco,pts")


@pytest.fixture(autouse=True)
def inputs(in_empty_folder, make_photos, make_video):
    make_photos(*(f"p/{number}.png" for number in range(6)))
    make_video("p/3.mp4", [[(10, 50)]] * 2)


def failing(function, when, error):
    def call(*arguments, **options):
        if when(*arguments):
            raise error
        return function(*arguments, **options)

    return call


def is_second_photo(image):
    return image.shape == (96, 160, 3) and image[20, 11].any() and not image[20, 10].any()


@pytest.mark.parametrize(
    ("owner", "name", "when", "source"),
    [
        (photos, "read_image", lambda path: path.name == "1.png", "p/1.png"),
        (FakeModel, "predict", lambda _, images, *__: any(map(is_second_photo, images)), "p/1.png"),
        (products, "draw_faces", lambda image, *_: is_second_photo(image), "p/1.png"),
        (videos, "read_frames", lambda *_: True, "p/3.mp4"),
        (videos, "join_videos", lambda *_: True, "p/3.mp4"),
    ],
)
def test_an_unexpected_error_costs_one_input(predict, records, contents, monkeypatch, owner, name, when, source):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, failing(getattr(owner, name), when, TypeError("odd")))
        assert predict("p", "-o", "out", *EVERYTHING) == 1
    assert [line["error"] for line in records() if not line["faces"]] == [f"{source}: unexpected TypeError: odd"]
    assert len({line["source"] for line in records()}) == 7
    assert predict("p", "-o", "out", *EVERYTHING) == predict("p", "-o", "whole", *EVERYTHING) == 0
    assert contents("out") == contents("whole")


@pytest.mark.parametrize("source", ["p/0.png", "p/3.mp4"])
def test_a_broken_device_stops_the_run(predict, contents, capsys, monkeypatch, source):
    monkeypatch.setattr(FakeModel, "predict", failing(None, lambda *_: True, RuntimeError("illegal address")))
    assert predict(source, "p", "-o", "out") == 2
    assert "cpu has stopped working: illegal address" in capsys.readouterr().err
    assert not any(contents("out").values())


@pytest.mark.parametrize(("error", "status"), [(OSError(errno.ENOSPC, "No space"), 1), (KeyboardInterrupt(), 130)])
def test_a_run_that_is_stopped_leaves_nothing_stale(predict, make_photos, contents, monkeypatch, error, status):
    predict("p", "-o", "out", *EVERYTHING)
    make_photos("p/5.png")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", failing(None, lambda *_: True, error))
        assert predict("p", "-o", "out", *EVERYTHING) == status
    predict("p", "-o", "whole", *EVERYTHING)
    left, whole = contents("out"), contents("whole")
    assert whole["faces.jsonl"].startswith(left.pop("faces.jsonl"))
    assert left.items() < whole.items()
    assert predict("p", "-o", "out", "--masks", "--overlays") == 0
    assert contents("out") == whole


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("source", "option", "name"),
    [
        ("p/0.png", "--masks", "out/masks/000000_0_0.png"),
        ("p/0.png", "--format=csv", "out/faces.csv"),
        ("p/0.png", "--format=pts", "out/pts/000000_0_0.pts"),
        ("p/3.mp4", "--masks", "out/.gpuforest/checkpoints"),
    ],
)
def test_a_failed_write_names_its_file(predict, capsys, monkeypatch, source, option, name):
    open_file = Path.open

    def on_a_full_disk(path, *arguments, **options):
        return open_file(Path("/dev/full") if path.parent.name == "drafts" else path, *arguments, **options)

    monkeypatch.setattr(Path, "open", on_a_full_disk)
    assert predict(source, "-o", "out", option) == 1
    message = capsys.readouterr().err
    assert os.strerror(errno.ENOSPC) in message
    assert name in message


def test_a_failed_atomic_write_names_its_file_and_not_the_draft():
    with pytest.raises(FileNotFoundError, match=r"'gone/a\.txt'"), atomic_write(Path("gone/a.txt")):
        pass
    with pytest.raises(OSError, match=r"No space: 'a\.txt'"), atomic_write(Path("a.txt")):
        raise OSError(errno.ENOSPC, "No space")
