"""A rerun ends as a first run would, does only the work that is needed, and spares what is not ours."""

import json
import os
import shutil
from pathlib import Path

import pytest

from gpuforest.batch.folder import claim
from gpuforest.core.errors import InputError
from gpuforest.io.images import write_image
from tests.fake_model import FakeModel, scene

EVERYTHING = ("--masks", "--overlays", "--format", "csv,coco,pts")


@pytest.fixture(autouse=True)
def photos(in_empty_folder, make_photos):
    make_photos(*(f"p/{number:02d}.bmp" for number in range(10)))


def shift_names():
    """Files of one size and time take each other's names."""
    Path("p/09.bmp").rename("p/10.bmp")
    Path("p/08.bmp").rename("p/09.bmp")


def copy_in_place(name):
    Path(name).rename("old")
    shutil.copytree("old", name, copy_function=shutil.copyfile)


def cut(name, length):
    os.truncate(name, length)


@pytest.mark.parametrize(
    ("change", "predicted"),
    [
        (lambda: None, 0),
        (lambda: write_image(Path("p/04.bmp"), scene((90, 30), (20, 20))), 1),
        (lambda: write_image(Path("p/04.bmp"), scene()), 1),
        (lambda: write_image(Path("p/0.bmp"), scene((90, 30))), 1),
        (lambda: Path("p/00.bmp").unlink(), 0),
        (lambda: Path("p/09.bmp").unlink(), 0),
        (lambda: (shift_names(), Path("out/faces.jsonl").unlink()), 2),
        (lambda: copy_in_place("p"), 0),
        (lambda: copy_in_place("out"), 0),
        (lambda: shutil.rmtree("out/masks"), 10),
        (lambda: Path("out/overlays/000003_03.jpg").unlink(), 1),
        (lambda: cut("out/masks/000003_03_0.png", 0), 1),
        (lambda: [path.unlink() for path in Path("out/pts").iterdir()], 0),
        (lambda: Path("out/faces.csv").unlink(), 0),
        (lambda: cut("out/faces.jsonl", 5000), 0),
    ],
)
def test_only_what_is_missing_or_changed_is_predicted(predict, contents, change, predicted):
    for path in Path("p").iterdir():
        os.utime(path, (0, 0))
    predict("p", "-o", "out", *EVERYTHING)
    change()
    model = FakeModel()
    assert predict("p", "-o", "out", *EVERYTHING, model=model) == predict("p", "-o", "whole", *EVERYTHING) == 0
    assert contents("out") == contents("whole")
    assert sum(model.calls) == predicted


def test_a_run_with_nothing_to_do_rewrites_nothing(predict, contents):
    predict("p", "-o", "out", *EVERYTHING)
    for name in contents("out"):
        os.utime(Path("out", name), (0, 0))
    assert predict("p", "-o", "out", *EVERYTHING) == 0
    assert {Path("out", name).stat().st_mtime for name in contents("out")} == {0}


def test_a_format_is_kept_up_to_date_until_it_is_deleted(predict, make_photos, contents):
    predict("p", "-o", "out")
    model = FakeModel()
    predict("p", "-o", "out", "--format", "csv,coco,pts", model=model)
    assert model.calls == []
    make_photos("p/0.bmp")
    Path("out/faces.json").unlink()
    assert predict("p", "-o", "out") == predict("p", "-o", "whole", "--format", "csv,pts") == 0
    assert contents("out") == contents("whole")


def test_coco_s_paths_follow_a_moved_folder(predict):
    predict("p", "-o", "out", "--format", "coco")
    os.renames("out", "deeper/out")
    assert predict("p", "-o", "deeper/out") == 0
    assert json.loads(Path("deeper/out/faces.json").read_bytes())["images"][0]["file_name"] == "../../p/00.bmp"


def test_failed_inputs_are_tried_again(predict, make_photos, records):
    cut("p/03.bmp", 100)
    assert predict("p", "-o", "out", model=FakeModel(most_images=0)) == 1
    assert predict("p", "-o", "out") == 1
    assert [line["source"] for line in records() if "error" in line] == ["p/03.bmp"]
    make_photos("p/03.bmp")
    model = FakeModel()
    assert (predict("p", "-o", "out", model=model), model.calls) == (0, [1])


def test_only_the_photo_whose_boxes_changed_is_predicted(predict, records):
    predict("p", "-o", "first")
    predict("p", "-o", "out", "--boxes", "first/faces.jsonl")
    boxes = Path("first/faces.jsonl")
    boxes.write_text(boxes.read_text().replace('"box":[13.0,', '"box":[5.0,'))
    model = FakeModel()
    assert (predict("p", "-o", "out", "--boxes", str(boxes), model=model), model.calls) == (0, [1])
    assert records()[3]["faces"][0]["box"][0] == 5


def test_inputs_of_one_name_can_change_places(predict, make_photos, contents):
    make_photos("a/x.bmp", "b/x.bmp")
    predict("a", "b", "a", "-o", "out", *EVERYTHING)
    model = FakeModel()
    assert predict("b", "a", "a", "-o", "out", *EVERYTHING, model=model) == 0
    predict("b", "a", "a", "-o", "whole", *EVERYTHING)
    assert (contents("out"), model.calls) == (contents("whole"), [])


def rewrite(name, edit):
    return lambda: Path(name).write_bytes(edit(Path(name).read_bytes()))


def as_the_first_release_left_it():
    shutil.rmtree("out/.gpuforest")
    Path("out/.gpuforest").mkdir()
    manifest = {"settings": {"--masks": True}, "products": ["faces.jsonl", "masks", "faces.csv"], "exported": {}}
    Path("out/.gpuforest/run.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("change", "arguments", "reason"),
    [
        (None, "p --masks --cropped", "other settings (--cropped)"),
        (None, "p --min-size 20", "other settings (--min-size, --masks)"),
        (None, "p --masks --max-faces 1 --rolls all", "other settings (--max-faces, --rolls)"),
        (None, "p/03.bmp --masks", "leaves out 9 of its 10"),
        (rewrite("out/faces.jsonl", lambda text: text.replace(b"p/08", b"p/88")), "p --masks", "faces.jsonl was"),
        (rewrite("out/faces.jsonl", lambda text: text + b"{}\n"), "p --masks", "faces.jsonl was changed"),
        (rewrite("out/faces.csv", lambda text: text.replace(b"p/08", b"p/88")), "p --masks", "faces.csv was changed"),
        (rewrite("out/masks/000005_05_0.png", lambda _: b"by hand"), "p --masks", "000005_05_0.png was changed"),
        (lambda: Path("out/faces.json").write_text("mine"), "p --masks --format coco", "did not write it"),
        (lambda: shutil.rmtree("out/.gpuforest"), "p --masks", "did not write it"),
        (lambda: Path("out/.gpuforest/ledger.sqlite").write_bytes(b"?" * 999), "p --masks", "ledger.sqlite"),
        (as_the_first_release_left_it, "p --masks", "delete faces.jsonl, masks, faces.csv from this one"),
    ],
)
def test_it_neither_mixes_nor_overwrites(predict, make_photos, contents, capsys, change, arguments, reason):
    predict("p", "-o", "out", "--masks", "--format", "csv")
    make_photos("p/0.bmp")
    if change:
        change()
    before = contents("out")
    assert predict(*arguments.split(), "-o", "out") == 2
    assert reason in capsys.readouterr().err
    assert contents("out") == before


@pytest.mark.parametrize("names", [["new.bmp"], [f"{number:02d}.bmp" for number in reversed(range(10))]])
def test_another_job_from_another_folder_is_refused(predict, make_photos, contents, monkeypatch, capsys, names):
    predict("p", "-o", "out")
    before = contents("out")
    make_photos(*(f"other/p/{name}" for name in names))
    monkeypatch.chdir("other")
    for _ in range(2):
        assert predict("p", "-o", "../out") == 2
    assert "leaves out 10 of its 10" in capsys.readouterr().err
    assert contents("../out") == before


def test_a_user_s_file_in_the_way_is_named_and_kept(predict, make_photos, contents, capsys):
    predict("p", "-o", "out", "--masks")
    mine = Path("out/masks/000004_03_0.png")
    mine.write_text("mine")
    make_photos("p/0.bmp")
    for _ in range(2):
        assert predict("p", "-o", "out", "--masks") == 2
        assert (f"{mine} exists" in capsys.readouterr().err, mine.read_text()) == (True, "mine")
    mine.unlink()
    assert predict("p", "-o", "out", "--masks") == predict("p", "-o", "whole", "--masks") == 0
    assert contents("out") == contents("whole")


def test_an_emptied_folder_of_the_first_release_is_used_again(predict, records):
    predict("p", "-o", "out")
    as_the_first_release_left_it()
    Path("out/faces.jsonl").unlink()
    assert (predict("p", "-o", "out", "--masks"), len(records())) == (0, 10)


def test_deleting_the_results_lets_another_model_replace_them(predict, contents, capsys):
    predict("p", "-o", "out", *EVERYTHING)
    other = FakeModel(noise=1, fingerprint="other")
    assert predict("p", "-o", "out", *EVERYTHING, model=other) == 2
    assert "(--model)" in capsys.readouterr().err
    Path("out/faces.jsonl").unlink()
    assert predict("p", "-o", "out", model=other) == 0
    assert predict("p", "-o", "whole", "--format", "csv,coco,pts", model=other) == 0
    assert contents("out") == contents("whole")


def test_two_runs_cannot_share_a_folder():
    wish = (Path("out"), {}, ["faces.jsonl"])
    with claim(*wish), pytest.raises(InputError, match="another run"), claim(*wish):
        pass
