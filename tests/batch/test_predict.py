import json
from pathlib import Path

import numpy as np
import pytest

from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image, write_image
from gpuforest.io.video import read_frames
from tests.fake_model import FakeModel, scene


def test_photos_videos_and_bad_files_mix(predict, make_photos, make_video, records, capsys):
    make_photos("p/a.png", "p/d (1), [x]=y #2 写真.png")
    Path("p/b.jpg").touch()
    Path("p/notes.md").touch()
    make_video("p/c.mp4", [[(10, 10)], [], [(12, 10)]])
    assert predict("p", "-o", "out", "gone.jpg", "--masks", "--overlays", "--format", "csv,coco,pts") == 1
    lines = records()
    assert [(line["source"][:3], line.get("frame"), line.get("time"), len(line["faces"])) for line in lines] == [
        ("p/a", None, None, 1),
        ("p/b", None, None, 0),
        ("p/c", 0, 0, 1),
        ("p/c", 1, 0.1, 0),
        ("p/c", 2, 0.2, 1),
        ("p/d", None, None, 1),
        ("gon", None, None, 0),
    ]
    errors = [line["error"] for line in lines if "error" in line]
    assert errors == ["p/b.jpg: the file is empty", "gone.jpg: No such file or directory"]
    assert lines[2]["faces"][0]["track_id"] == lines[4]["faces"][0]["track_id"] == 0
    assert len(list(read_frames(Path("out", lines[2]["overlay"])))) == 3
    assert read_image(Path("out", lines[5]["overlay"])).shape == (96, 160, 3)
    assert len(list(Path("out/masks").rglob("*.png"))) == len(list(Path("out/pts").rglob("*.pts"))) == 4
    summary = capsys.readouterr().out
    assert "2 images, 3 video frames, 4 faces, 2 failures, 1 other file passed over" in summary
    assert "images a second, on a fake device" in summary


def test_inputs_of_one_name_keep_their_own_masks(predict, make_photos, records):
    make_photos("a/x.png", "b/x.png", "b/x.bmp")
    assert predict("a/x.png", "b/x.png", "b/x.bmp", "-o", "out", "--masks", "--overlays") == 0
    assert len(list(Path("out/overlays").iterdir())) == 3
    for number, line in enumerate(records()):
        mask = read_image(Path("out", line["faces"][0]["mask"]))
        np.testing.assert_array_equal(mask == 255, scene((10 + number, 20)) > 0)


@pytest.mark.parametrize("output", ["p/out", "p"])
def test_output_inside_the_input_is_not_read_back(predict, make_photos, records, output):
    make_photos(*(f"p/{name}.png" for name in "abcdefghiz"))
    for folder in (output, output, "elsewhere"):
        assert predict("p", "-o", folder, "--masks", "--overlays") == 0
        assert len(records(folder)) == 10


def test_a_device_short_of_memory_gets_smaller_batches(predict, make_photos, records):
    make_photos(*(f"p/{name}.png" for name in "abcde"))
    assert predict("p", "-o", "out", model=FakeModel(most_images=1)) == 0
    assert [line["faces"][0]["box"][0] for line in records()] == [10, 11, 12, 13, 14]
    assert predict("p", "-o", "none", model=FakeModel(most_images=0)) == 1
    assert all("too little memory" in line["error"] for line in records("none"))


def test_each_bad_box_costs_one_line(predict, make_photos, records):
    boxes = {"a": [-20, -5, 60, 200], "b": [np.nan, 0, 9, 9], "c": [5, 5, 0, 9], "d": [0, 0, 9, 9], "e": None}
    make_photos(*(f"p/{name}.png" for name in [*boxes, "f"]))
    images = [{"id": name, "file_name": f"{name}.png", "width": 160, "height": 96} for name in boxes]
    images[3] |= {"width": 96, "height": 160}
    annotations = [{"image_id": name, "bbox": box} for name, box in boxes.items() if box]
    Path("boxes.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    assert predict("p", "-o", "out", "--boxes", "boxes.json") == 1
    outside, nan, flat, turned, faceless, unlisted = records()
    assert outside["faces"][0]["box"] == [-20, -5, 40, 195]
    assert "p/b.png" in nan["error"]
    assert "p/c.png" in flat["error"]
    assert "is 160x96, but boxes.json says 96x160" in turned["error"]
    assert (faceless["faces"], faceless.get("error")) == ([], None)
    assert "not among the images" in unlisted["error"]


@pytest.mark.parametrize("name", ["faces.jsonl", "faces.json"])
def test_results_serve_as_boxes(predict, make_photos, make_video, records, name):
    make_photos("p/a.png", "p/b.png")
    make_video("p/c.mp4", [[(10, 10)], [], [(60, 10), (110, 40)]])
    assert predict("p", "-o", "first", "--format", "coco", "--no-smoothing") == 0
    assert predict("p", "-o", "out", "--boxes", f"first/{name}") == 0
    first, second = ([[face["box"] for face in line["faces"]] for line in records(run)] for run in ("first", "out"))
    assert first == second
    assert list(map(len, second)) == [1, 1, 1, 0, 2]


def test_a_name_after_two_dashes_is_an_input(predict, make_photos, records):
    make_photos("a.png", "-x.png", "--masks.png")
    assert predict("a.png", "-o", "out", "--", "-x.png", "--masks.png") == 0
    assert predict("-o", "one", "--", "-x.png") == 0
    assert [line["source"] for line in records() + records("one")] == ["a.png", "-x.png", "--masks.png", "-x.png"]


def test_run_length_masks_are_read_back_from_the_coco_file(predict, make_photos):
    make_photos("p/a.png", "p/b.png")
    assert predict("p", "-o", "out", "--rle-masks", "--format", "coco") == 0
    masks = [sample.read_mask(96, 160) for sample in read_dataset("out/faces.json").samples]
    np.testing.assert_array_equal(masks, [scene((x, 20))[..., 0] > 0 for x in (10, 11)])


def test_cropped_takes_the_whole_image(predict, make_photos, records):
    make_photos("a.png")
    assert predict("a.png", "-o", "out", "--cropped") == 0
    assert [face["box"] for face in records()[0]["faces"]] == [[0, 0, 160, 96]]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("gone -o out", "gone: No such file"),
        ("empty -o out", "no photos or videos in empty"),
        ("gone.txt -o out", "gone.txt: No such file"),
        ("a.png -o out --boxes gone.jsonl", "gone.jsonl: No such file"),
        ("a.png -o out --masks", "--masks needs a model that gives masks"),
        ("a.png -o a.png", "cannot write to the folder"),
        ("a.png -o out --workers 2", "--scheduler local"),
    ],
)
def test_a_wrong_call_names_the_cause_and_writes_nothing(predict, make_photos, capsys, arguments, reason):
    make_photos("a.png")
    Path("empty").mkdir()
    assert predict(*arguments.split(), model=FakeModel(has_masks=False)) == 2
    assert reason in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(("option", "counts"), [("--max-faces=1", [1, 1]), ("--min-score=0.95", [0, 0])])
def test_faces_can_be_limited_in_photos_and_videos(predict, make_video, records, option, counts):
    write_image(Path("two.png"), scene((10, 10), (100, 40)))
    make_video("two.mp4", [[(10, 10), (100, 40)]])
    assert predict("two.png", "two.mp4", "-o", "out", option) == 0
    assert [len(line["faces"]) for line in records()] == counts
