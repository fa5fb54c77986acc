import json
from pathlib import Path

import pytest

from gpuforest.core.errors import InputError
from gpuforest.io.boxes import BoxFile


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("set/train/a.jpg", "set/train/b.jpg", "set/test/a.jpg"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def coco(*names, path="set/boxes.json", **fields):
    content = {
        "images": [{"id": id, "file_name": name, "width": 64, "height": 48} for id, name in enumerate(names)],
        "annotations": [{"image_id": 0, "bbox": [1, 2, 10, 20]}],
    }
    Path(path).write_text(json.dumps(content | fields))
    return Path(path)


@pytest.mark.parametrize("name", ["train/a.jpg", "./train/a.jpg", "train\\a.jpg", "set/train/a.jpg", "a.jpg"])
def test_names_are_found_however_the_file_writes_them(name):
    boxes = BoxFile(coco(name, "train/b.jpg"), ["set/train/a.jpg", "set/train/b.jpg"])
    entry = boxes.find("set/train/a.jpg")
    assert (entry.size, entry.frames) == ((48, 64), {None: [(1, 2, 11, 22)]})
    assert boxes.find("set/train/b.jpg").frames == {None: []}


def test_accents_match_in_either_unicode_form():
    assert BoxFile(coco("\u00e9.jpg"), ["e\u0301.jpg"]).find("e\u0301.jpg").name == "\u00e9.jpg"


def test_a_name_that_fits_two_inputs_is_refused():
    with pytest.raises(InputError, match=r"a\.jpg could be"):
        BoxFile(coco("a.jpg"), ["set/train/a.jpg", "set/test/a.jpg"])


def test_another_file_of_the_same_name_gets_no_boxes():
    with pytest.raises(InputError, match="none of the inputs"):
        BoxFile(coco("a.jpg", path="set/train/boxes.json"), ["set/test/a.jpg"])


def test_crowds_and_other_categories_are_left_out():
    annotations = [
        {"image_id": 0, "category_id": 1, "bbox": [0, 0, 50, 50]},
        {"image_id": 0, "category_id": 2, "bbox": [0, 0, 40, 40], "iscrowd": 1},
        {"image_id": 0, "category_id": 2, "bbox": [0, 0, 5, 5]},
    ]
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "Face"}]
    path = coco("a.jpg", annotations=annotations, categories=categories)
    assert BoxFile(path, ["set/test/a.jpg"]).find("set/test/a.jpg").frames == {None: [(0, 0, 5, 5)]}
    categories[1]["name"] = "dog"
    with pytest.raises(InputError, match="person, dog"):
        BoxFile(coco("a.jpg", annotations=annotations, categories=categories), ["set/test/a.jpg"])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"annotations": [{"image_id": 0}]}, "'bbox' is missing"),
        ({"annotations": [{"image_id": 0, "bbox": [1, 2, 3]}]}, "annotation number 1: .* 3 numbers"),
        ({"annotations": [{"image_id": 7, "bbox": [1, 2, 3, 4]}]}, "7 is not among the images"),
        ({"images": [{"id": 0, "file_name": "a.jpg"}] * 2}, "two images have this id"),
        ({"images": 3}, "not a COCO file"),
    ],
)
def test_a_broken_file_names_the_cause(fields, reason):
    with pytest.raises(InputError, match=reason):
        BoxFile(coco("a.jpg", **fields), ["set/test/a.jpg"])


def test_earlier_results_as_windows_saves_them():
    line = json.dumps({"source": "set/test/a.jpg", "faces": [{"box": [1, 2, 3, 4]}]})
    failed = json.dumps({"source": "set/train/a.jpg", "error": "empty", "faces": []})
    Path("faces.jsonl").write_bytes(f"\ufeff{line}\r\n\r\n{failed}\r\n".encode())
    boxes = BoxFile(Path("faces.jsonl"), ["set/test/a.jpg", "set/train/a.jpg"])
    assert boxes.find("set/test/a.jpg").frames == {None: [(1, 2, 3, 4)]}
    assert boxes.find("set/train/a.jpg") is None
