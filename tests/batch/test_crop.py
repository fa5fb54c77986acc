import csv
import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.batch.filters import Filters, sharpness
from gpuforest.cli import main
from gpuforest.cli.portraits import portraits
from gpuforest.core.schemes import LFW10
from gpuforest.io.images import read_image, write_image
from tests.fake_model import FakeModel, scene

BARE, MASKED, BEHIND_FLAG = portraits().values()
FACE = {
    "size": 80,
    "score": np.float32(0.9),
    "covered": 0.1,
    "head_pose": [-30, 20, 10],
    "openness": {"left_eye": 0.3, "right_eye": 0.2},
    "least_visibility": {"mouth": 0.5},
}


def crop(*words):
    return main(["crop", "--device", "cpu", "-o", "out", *words])


@pytest.fixture
def fake_crop(monkeypatch):
    def run(*words, model=None):
        monkeypatch.setattr("gpuforest.model.load", lambda *_: model or FakeModel())
        return crop(*words)

    return run


def table():
    with Path("out/crops.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_face_gets_its_crop_or_its_reasons(capsys, records):
    tilted = cv2.warpAffine(BARE, cv2.getRotationMatrix2D((175, 195), 25, 1), (350, 390))
    photos = {"bare": BARE, "flag": BEHIND_FLAG, "masked": MASKED}
    photos |= {"small": BARE[::3, ::3], "tilted": tilted, "wall": np.zeros_like(BARE)}
    for name, photo in photos.items():
        write_image(Path(f"{name}.png"), photo)
    Path("worthless.png").write_text("?")
    filters = "--min-size 90 --max-roll 15 --min-visible mouth --min-eye-openness 0.15 --min-sharpness 0.3"
    assert crop(".", "--alpha", "--max-covered", "0.2", "--rolls", "upright", *filters.split()) == 1

    rows = {Path(row["source"]).stem: row for row in table()}
    reasons = {name: {fault.split()[0] for fault in row["left_out"].split("; ") if fault} for name, row in rows.items()}
    assert reasons.pop("flag") >= {"covered", "left_eye_openness"}
    assert "size" in reasons.pop("small")
    assert reasons == {
        **{name: set() for name in ("bare", "wall", "worthless")},
        "masked": {"covered", "mouth_least_visibility"},
        "tilted": {"roll"},
    }
    assert rows["tilted"]["left_out"] == f"roll {float(rows['tilted']['roll']):g} is under -15"
    assert (rows["wall"]["face"], rows["flag"]["left_eye_openness"]) == ("", "")
    assert "not an image" in rows["worthless"]["error"]
    assert [f"crops/{path.name}" for path in Path("out/crops").iterdir()] == [rows["bare"]["crop"]]
    assert re.search(r"1 crop in out/crops\nLeft out for .*covered \(2\)", capsys.readouterr().out)

    face = gpuforest.load(device="cpu").predict(BARE)
    written = cv2.imread(f"out/{rows['bare']['crop']}", cv2.IMREAD_UNCHANGED)[..., [2, 1, 0, 3]]
    np.testing.assert_array_equal(written, np.dstack([face.crops(BARE)[0], face.aligned_masks()[0]]))
    np.testing.assert_allclose(records()[0]["faces"][0]["crop_matrix"], face.crop_matrices()[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("option", "passes", "fails", "fault"),
    [
        ("min_size", 80, 81, {"size": "80 is under 81"}),
        ("min_score", 0.9, 0.91, {"score": "0.9 is under 0.91"}),
        ("max_covered", 0.1, 0, {"covered": "0.1 is over 0"}),
        ("min_visible", {"mouth": 0.5}, {"mouth": 0.6}, {"mouth_least_visibility": "0.5 is under 0.6"}),
        ("max_yaw", 30, 29, {"yaw": "-30 is under -29"}),
        ("max_pitch", 20, 19, {"pitch": "20 is over 19"}),
        ("max_roll", 10, 0, {"roll": "10 is over 0"}),
        ("min_eye_openness", 0.2, 0.25, {"right_eye_openness": "0.2 is under 0.25"}),
    ],
)
def test_a_limit_itself_passes(option, passes, fails, fault):
    assert Filters(**{option: passes}).faults(FACE) == {}
    assert Filters(**{option: fails}).faults(FACE) == fault


def test_sharpness_falls_with_blur_in_any_direction_but_not_with_the_light():
    face, five = cv2.resize(BARE, (175, 195), interpolation=cv2.INTER_AREA), np.array([[65, 90], [110, 140]])
    sharp = sharpness(face, five)
    assert sharpness(face // 4, five) == pytest.approx(sharp, abs=0.01)
    assert all(sharpness(cv2.blur(face, box), five) < sharp - 0.1 for box in [(9, 1), (1, 9), (5, 5)])
    assert sharpness(np.zeros_like(face), five) == sharpness(face[:1, :1], five) == 0


def test_a_blurred_face_is_left_out():
    write_image(Path("blurred.png"), cv2.GaussianBlur(BARE, (0, 0), 4))
    assert crop("blurred.png", "--min-sharpness", "0.3") == 0
    assert table()[0]["left_out"] == f"sharpness {table()[0]['sharpness']} is under 0.3"


def test_max_faces_counts_only_those_that_pass(fake_crop):
    image = scene((5, 5), size=33) | scene((45, 20), (100, 30), size=50)
    write_image(Path("a.png"), image)
    assert fake_crop("a.png", "--min-size", "40", "--max-faces", "1", "--jpeg", "--size", "30") == 0
    assert [row["left_out"] for row in table()] == ["size 33 is under 40", "", "rank is after the surest 1"]
    assert read_image("out/crops/000000_a_1.jpg").shape == (30, 30, 3)


def test_reruns_do_only_what_is_missing_and_end_as_a_first_run(fake_crop, make_photos, make_video, contents):
    make_photos("p/b.png", "p/c.png")
    make_video("p/d.mp4", [[(10, 10)]] * 2)
    assert fake_crop("p", "--whole-alpha") == 0
    make_photos("p/a.png")
    Path("out/crops/000001_c_0.png").unlink()
    model = FakeModel()
    assert fake_crop("p", "--whole-alpha", model=model) == 0
    assert model.calls == [2]
    assert fake_crop("p", "--whole-alpha", "-o", "whole") == 0
    assert contents("out") == contents("whole")
    assert table()[-1]["crop"] == "crops/000003_d_frames/000001_0.png"


@pytest.mark.parametrize(
    "change",
    [
        *("--template ffhq --size 112", "--size 64", "--alpha", "--jpeg", "--min-size 33", "--min-score 0.1"),
        *("--max-covered 1", "--min-visible nose", "--max-yaw 0", "--max-pitch 9", "--max-roll 9", "--max-faces 9"),
        *("--min-eye-openness 0", "--min-sharpness 0", "--detect-size 33"),
    ],
)
def test_a_rerun_notices_every_option(fake_crop, make_photos, capsys, change):
    make_photos("a.png")
    assert fake_crop("a.png") == 0
    assert fake_crop("a.png", *change.split()) == 2
    assert "other settings" in capsys.readouterr().err


def test_predict_can_take_over_the_folder(fake_crop, predict, make_photos):
    make_photos("a.png")
    assert fake_crop("a.png") == 0
    Path("out/faces.jsonl").unlink()
    assert predict("a.png", "-o", "out", "--axes", "--format", "csv,coco") == 0
    assert not Path("out/crops").exists()
    assert table()[0]["crop"] == ""
    angles = json.loads(Path("out/faces.jsonl").read_text())["faces"][0]["head_pose"]
    assert angles == json.loads(Path("out/faces.json").read_text())["annotations"][0]["head_pose"]
    assert Path("out/faces.csv").read_text().split()[1].endswith(",".join(map(str, angles)))
    assert predict("a.png", "-o", "out", "--overlays") == 2


def test_odd_names_stay_text_in_the_table(fake_crop, make_photos):
    names = ['=HYPERLINK("x").png', "a,b\n@c.png", "\udcff.png"]
    make_photos(*names)
    assert fake_crop(*names) == 0
    rows = table()
    assert [row["source"] for row in rows] == [f"'{names[0]}", names[1], "\\udcff.png"]
    assert all(Path("out", row["crop"]).exists() for row in rows)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--alpha", "--alpha needs a model that gives masks"),
        ("--max-covered 0", "--max-covered needs a model that gives masks"),
        ("--min-visible mouth", "--min-visible needs a model that gives masks"),
        ("--size 5000", "from 1 to 4096"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(fake_crop, make_photos, capsys, words, message):
    make_photos("a.png")
    assert fake_crop("a.png", *words.split(), model=FakeModel(has_masks=False)) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"max_yaw": 0}, "--max-yaw needs a model of iBUG's 68"),
        ({"min_eye_openness": 0.2}, "trace the eyelids"),
        ({"min_visible": {"ear": 0.5}}, "no region 'ear'; it has left_eye"),
    ],
)
def test_a_filter_that_the_scheme_cannot_measure_is_refused(limits, message):
    with pytest.raises(gpuforest.GpuforestError, match=message):
        Filters(**limits).check(LFW10, has_masks=True)


def test_a_cluster_writes_the_same_crops(contents):
    pytest.importorskip("distributed")
    write_image(Path("a.png"), BARE)
    words = ["a.png", "--cropped", "--model", "points", "--max-yaw", "90"]
    assert crop(*words, "--scheduler", "local", "--workers", "1") == crop(*words, "-o", "whole") == 0
    assert contents("out") == contents("whole")
    assert table()[0]["crop"]
