import errno
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuforest.batch import work
from gpuforest.batch.output import open_output
from gpuforest.core.errors import InputError
from tests.fake_model import FakeModel

EVERYTHING = ("--masks", "--overlays", "--format", "csv,coco,pts")


@pytest.fixture(autouse=True)
def photos(in_empty_folder, make_photos):
    make_photos(*(f"p/{number:02d}.png" for number in range(14)))


@settings(derandomize=True, deadline=None, max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 4), st.floats(0, 1), st.booleans())
def test_a_run_cut_at_any_byte_resumes_to_the_same_end(predict, chunks, share, in_journal):
    predict("p", "-o", "whole")
    shutil.copytree("whole", "out", dirs_exist_ok=True)
    results, journal = Path("out/faces.jsonl"), Path("out/.gpuforest/journal")
    lines, entries = (path.read_bytes().splitlines(keepends=True) for path in (results, journal))
    entry, chunk = b"".join(entries[chunks : chunks + 1]), b"".join(lines[4 * chunks : 4 * chunks + 4])
    entry, chunk = (entry[: int(share * len(entry))], b"") if in_journal else (entry, chunk[: int(share * len(chunk))])
    journal.write_bytes(b"".join(entries[:chunks]) + entry)
    results.write_bytes(b"".join(lines[: 4 * chunks]) + chunk)
    model = FakeModel(sway=0.1)
    assert predict("p", "-o", "out", model=model) == 0
    assert (results.read_bytes(), journal.read_bytes()) == (b"".join(lines), b"".join(entries))
    assert sum(model.calls) <= max(0, 14 - 4 * chunks)


@pytest.mark.parametrize(("failure", "status"), [(OSError(errno.ENOSPC, "No space"), 1), (KeyboardInterrupt(), 130)])
def test_after_a_full_disk_or_ctrl_c(predict, contents, monkeypatch, failure, status):
    write_image = work.write_image

    def fail_at_the_tenth(path, image):
        if path.name.startswith("000009"):
            path.write_bytes(b"half")
            raise failure
        write_image(path, image)

    with monkeypatch.context() as patch:
        patch.setattr(work, "write_image", fail_at_the_tenth)
        assert predict("p", "-o", "out", *EVERYTHING) == status
    assert contents("out")["faces.jsonl"].count(b"\n") == 8
    assert predict("p", "-o", "out", *EVERYTHING) == predict("p", "-o", "whole", *EVERYTHING, "--threads", "1") == 0
    assert contents("out") == contents("whole")


def test_a_finished_run_keeps_its_status_and_can_gain_formats_and_later_inputs(predict, make_photos, contents):
    Path("p/03.png").write_bytes(b"")
    assert predict("p", "-o", "out") == 1
    model = FakeModel()
    assert predict("p", "-o", "out", "--format", "csv", model=model) == 1
    assert (model.calls, contents("out")["faces.csv"].count(b"\n")) == ([], 15)
    make_photos("p/99.png")
    predict("p", "-o", "out", "--format", "csv", model=model)
    assert (model.calls, contents("out")["faces.csv"].count(b"\n")) == ([1], 16)


def test_results_that_lost_their_end_are_completed(predict):
    predict("p", "-o", "out")
    whole = Path("out/faces.jsonl").read_bytes()
    Path("out/faces.jsonl").write_bytes(whole[: len(whole) // 2])
    assert predict("p", "-o", "out") == 0
    assert Path("out/faces.jsonl").read_bytes() == whole


def remove_a_late_line():
    lines = Path("out/faces.jsonl").read_bytes().splitlines(keepends=True)
    Path("out/faces.jsonl").write_bytes(b"".join(lines[:-2] + lines[-1:]))


def append_a_line():
    with Path("out/faces.jsonl").open("a") as file:
        file.write("{}\n")


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (None, ["--cropped"], "other settings (--cropped)"),
        (None, ["--min-size", "20", "--masks"], "other settings (--masks, --min-size)"),
        (lambda: Path("p/05.png").unlink(), [], "other inputs"),
        (lambda: Path("p/13.png").unlink(), [], "other inputs"),
        (lambda: os.utime("p/05.png", (0, 0)), [], "other inputs"),
        (remove_a_late_line, [], "was changed"),
        (append_a_line, [], "was changed"),
        (lambda: Path("out/faces.jsonl").write_bytes(b"mine\n" * 9999), [], "was changed"),
        (lambda: Path("out/faces.jsonl").write_bytes(b"mine\n"), [], "was changed"),
        (lambda: Path("out/faces.csv").write_text("mine"), ["--format", "csv"], "did not write it"),
        (lambda: shutil.rmtree("out/.gpuforest"), [], "did not write it"),
    ],
)
def test_it_neither_mixes_nor_overwrites(predict, contents, capsys, change, options, reason):
    predict("p", "-o", "out")
    if change:
        change()
    before = contents("out")
    assert predict("p", "-o", "out", *options) == 2
    assert reason in capsys.readouterr().err
    assert contents("out") == before


def test_another_model_is_refused_while_there_are_results(predict, capsys):
    predict("p", "-o", "out")
    assert predict("p", "-o", "out", model=FakeModel(fingerprint="other")) == 2
    assert "(--model)" in capsys.readouterr().err
    Path("out/faces.jsonl").unlink()
    assert predict("p", "-o", "out", model=FakeModel(fingerprint="other")) == 0


def test_two_runs_cannot_share_a_folder():
    claim = (Path("out"), {}, ["faces.jsonl"])
    with open_output(*claim), pytest.raises(InputError, match="another run"), open_output(*claim):
        pass
