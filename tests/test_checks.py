from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from bench import label_files as made
from gpuforest.checks import check_dataset, require_usable
from gpuforest.cli import main
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import IBUG68
from gpuforest.drawing import HIDDEN
from gpuforest.io.datasets import read_dataset

POINTS = made.made_up_points(IBUG68, 12)


@pytest.fixture
def fields(tmp_path):
    made.write_photos(tmp_path, len(POINTS))
    return made.coco_fields(POINTS)


def read(folder, fields, **options):
    return read_dataset(made.write_json(folder / "faces.json", fields), **options)


def keypoints(points):
    return {"keypoints": np.c_[points, np.full(len(points), 2)].ravel().tolist()}


def test_sound_data_has_no_problems(tmp_path, fields):
    assert check_dataset(read(tmp_path, fields), decode=True) == []


@pytest.mark.parametrize(
    ("part", "change", "message", "is_error"),
    [
        ("images", {"file_name": "gone.jpg"}, "gone.jpg: No such file", True),
        ("images", {"file_name": "faces.json"}, "not an image", True),
        ("images", {"width": 200}, "is 96x96, but the labels are for 200x96", True),
        ("annotations", {"segmentation": {"size": [96, 96], "counts": [9216]}}, "mask is empty", False),
        ("annotations", {"segmentation": [[100, 100, 120, 100, 120, 120]]}, "mask is empty", False),
        ("annotations", {"segmentation": {"size": [9, 96], "counts": [864]}}, "mask is 96x9", True),
        ("annotations", {"bbox": [20, 20, 0, 50]}, "no area", True),
        ("annotations", {"bbox": [20, 20, 1e7, 50]}, "10,000,020 lies far outside", True),
        ("annotations", keypoints(np.r_[POINTS[3, :67], [[900, 40]]]), "ten face widths", True),
        ("annotations", {"bbox": [70, 70, 50, 50]}, "outside their box", False),
        ("annotations", keypoints(POINTS[3] / 96), "must be in pixels", True),
        ("annotations", keypoints(POINTS[3] + 99) | {"bbox": []}, "all points lie outside", True),
        ("annotations", keypoints(POINTS[3] + 55) | {"bbox": []}, "most points lie outside", False),
        ("annotations", keypoints(np.roll(POINTS[3], 1, axis=0)), "look shuffled", False),
        ("annotations", keypoints(POINTS[3, IBUG68.mirror]), "left and right", False),
        (
            "annotations",
            keypoints(POINTS[3, [*range(36), 45, *range(37, 45), 36, *range(46, 68)]]),
            "eye_outer",
            False,
        ),
    ],
)
def test_each_fault_is_found_at_its_face(tmp_path, fields, part, change, message, is_error):
    fields[part][3].update(change)
    (problem,) = check_dataset(read(tmp_path, fields))
    assert (problem.origin, problem.is_error) == (f"{tmp_path / 'faces.json'}, annotation 4", is_error)
    assert message in problem.message


@pytest.mark.parametrize("count", [1, 34])
@pytest.mark.parametrize("value", [1e7, -1e7, 1e4])
def test_training_names_the_face_with_an_absurd_label(tmp_path, fields, capsys, count, value):
    fields["annotations"][3]["keypoints"][0 : 3 * count : 3] = [value] * count
    data = made.write_json(tmp_path / "faces.json", fields)
    assert main(["train", "--data", str(data), "-o", str(tmp_path / "model.npz"), "--device", "cpu"]) == 2
    assert "annotation 4: error" in capsys.readouterr().err


def test_a_scheme_with_most_of_its_points_on_one_iris_is_sound(tmp_path):
    face = [[30, 24], [31, 25], [30, 26], [29, 25], [30, 25], [48, 80]]
    made.write_photos(tmp_path, 3)
    assert check_dataset(read(tmp_path, made.coco_fields(np.array([face] * 3)))) == []


def test_faults_of_the_whole_data_are_reported_once(tmp_path, fields):
    rolled = read(tmp_path, made.coco_fields(np.roll(POINTS, 1, axis=1)), scheme=IBUG68)
    assert ["mirror table" in problem.message for problem in check_dataset(rolled)] == [True]
    random = np.random.default_rng(0)
    shuffled = read(tmp_path, made.coco_fields(np.array([random.permutation(face) for face in POINTS])))
    assert ["share no shape" in problem.message for problem in check_dataset(shuffled)] == [True]


def test_sizes_are_those_of_the_upright_photo(tmp_path, fields):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (120, 96)).save(tmp_path / "0.jpg", exif=tags)
    dataset = read(tmp_path, fields)
    for stated, message in (((120, 96), None), ((96, 120), "ignore its EXIF"), (None, "taken as upright")):
        dataset.samples[0] = replace(dataset.samples[0], image_size=stated)
        found = [message in problem.message for problem in check_dataset(dataset)]
        assert found == ([True] if message else [])


def test_png_masks_and_cut_photos(tmp_path, fields):
    (tmp_path / "masks").mkdir()
    Image.new("L", (96, 96)).save(tmp_path / "masks" / "1.png")
    Image.new("L", (50, 96), 255).save(tmp_path / "masks" / "2.png")
    (tmp_path / "5.jpg").write_bytes((tmp_path / "5.jpg").read_bytes()[:-40])
    dataset = read(tmp_path, fields, masks=tmp_path / "masks")
    assert [(p.origin[-1], p.is_error) for p in check_dataset(dataset)] == [("3", True), ("2", False)]
    assert [problem.origin[-1] for problem in check_dataset(dataset, decode=True)] == ["3", "6", "2"]


def test_require_usable_logs_warnings_and_raises_the_first_errors(tmp_path, fields, caplog):
    fields["annotations"][0]["bbox"] = [70, 70, 50, 50]
    dataset = read(tmp_path, fields)
    require_usable(dataset)
    assert "annotation 1: warning" in caplog.text
    for photo in tmp_path.glob("*.jpg"):
        photo.unlink()
    with pytest.raises(InputError, match=r"(?s)annotation 1: error.*and 2 more"):
        require_usable(dataset)


def test_the_command_reports_everything_at_once_and_draws_a_sheet(tmp_path, fields, capsys):
    call = ["check", str(made.write_json(tmp_path / "faces.json", fields)), "-o", str(tmp_path / "out")]
    assert main(call) == 0
    assert "scheme: ibug68, 68 points, with a mirror table" in capsys.readouterr().out
    (tmp_path / "1.jpg").unlink()
    fields["annotations"][2].update(keypoints(POINTS[2, :60]))
    fields["annotations"][7].update(keypoints(POINTS[7, ::-1]))
    made.write_json(tmp_path / "faces.json", fields)
    assert main(call) == 1
    printed = capsys.readouterr().out
    for expected in (
        "annotation 2: error",
        "annotation 3: error: it has 60",
        "annotation 8: warning",
        "errors: 2",
    ):
        assert expected in printed
    sheet = np.asarray(Image.open(tmp_path / "out" / "faces.contact-sheet.jpg"), int)
    framed = np.abs(sheet[2, [100, 330]] - HIDDEN).max(axis=1) < 70
    assert framed.tolist() == [True, False]


@pytest.mark.parametrize("name", ["300w", "cofw", "lfw", "merlrav", "scenes"])
def test_the_research_data_is_usable(shared_data, name):
    dataset = read_dataset(shared_data / name / "train.json")
    problems = check_dataset(dataset)
    assert not any(problem.is_error for problem in problems)
    assert len(problems) <= len(dataset.samples) / 200
    assert dataset.scheme is None or not dataset.scheme.name.startswith("custom")
