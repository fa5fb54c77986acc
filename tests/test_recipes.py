import csv
import re
import shlex
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import gpuforest
from gpuforest.cli import main
from gpuforest.cli.portraits import portraits
from gpuforest.io.images import write_image
from gpuforest.io.video import VideoWriter

RECIPES = Path(__file__).parents[1] / "docs/recipes.md"
BARE, MASKED, BEHIND_FLAG = portraits().values()
RECOGNISER = """<ir_version: 8, opset_import: ["": 17]>
pooled (float[N, 3, 112, 112] crops) => (float[N, 48] embeddings) {
    cells = AveragePool <kernel_shape = [28, 28], strides = [28, 28]> (crops)
    embeddings = Flatten (cells)
}"""


def write_blinking_video(path):
    """A blink at 0.6 s, and a flag before one eye at 1.1 s."""
    points, blinking = gpuforest.load("accurate", "cpu").predict(BARE).points[0], BARE.copy()
    for eye in (points[36:42], points[42:48]):
        x, y = eye.mean(axis=0).round().astype(int).tolist()
        cv2.ellipse(blinking, (x, y), (19, 10), 0, 0, 360, BARE[y + 30, x].tolist(), cv2.FILLED, cv2.LINE_AA)
        cv2.ellipse(blinking, (x, y), (16, 4), 0, 0, 180, (50, 30, 25), 2, cv2.LINE_AA)
    with closing(VideoWriter(path)) as writer:
        for number, frame in enumerate([BARE] * 6 + [blinking] * 2 + [BARE] * 3 + [BEHIND_FLAG] * 2):
            writer.write(frame, number / 10)


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """The page's variables as they stand after each section, by its title."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("recipes"))
        Path("photos").mkdir()
        photos = {"photo": BARE, "covered": MASKED, "photos/a": BARE, "photos/b": MASKED, "photos/c": BARE[5:, 9:]}
        for name, photo in photos.items():
            write_image(Path(f"{name}.jpg"), photo)
        write_blinking_video(Path("clip.mp4"))
        onnx.save(onnx.parser.parse_model(RECOGNISER), "arcface.onnx")
        variables, sections = {}, {}
        for section in RECIPES.read_text().split("\n## "):
            for language, code in re.findall(r"```(\w*)\n(.*?)```", section, re.DOTALL):
                if language == "sh":
                    assert main(shlex.split(code.replace("\\\n", ""))[1:]) == 0
                else:
                    exec(code, variables)
            sections[section.partition("\n")[0]] = dict(variables, folder=Path.cwd())
    return sections


def test_both_filters_leave_out_the_masked_face(after):
    made = after["Filter a data set"]
    assert [path.stem for path in made["kept"]] == ["a", "c"]
    rows = list(csv.DictReader((made["folder"] / "dataset/crops.csv").read_text("utf-8-sig").splitlines()))
    assert [(bool(row["crop"]), "mouth" in row["left_out"]) for row in rows] == [
        (True, False),
        (False, True),
        (True, False),
    ]


def test_a_moved_copy_is_aligned_to_the_same_crop(after):
    likeness = after["Feed a recogniser"]["likeness"]
    assert likeness[0, 2] > 0.99 > 0.9 > likeness[0, 1]


def test_the_pasted_face_stays_behind_its_cover(after):
    made = after["Paste behind a hand"]
    (mouth_x, mouth_y), (x, y) = made["face"].points[0, [62, 27]].astype(int)
    pasted, frame = made["pasted"].astype(int), made["frame"]
    np.testing.assert_allclose(pasted[mouth_y, mouth_x], frame[mouth_y, mouth_x], atol=20)
    np.testing.assert_allclose(pasted[y - 20, x], 255 - frame[y - 20, x], atol=20)
    assert made["in_front"][mouth_y, mouth_x] > 0.9 > 0.1 > made["in_front"][y - 20, x]


def test_a_blink_is_found_and_a_covered_eye_is_none(after):
    assert after["Detect blinks"]["blinks"][0].tolist() == pytest.approx([0.6])


def test_the_photo_check_answers_each_upload(after):
    made = after["Serve from threads"]
    assert made["answers"] == ["Good", "Uncover: nose, mouth", "Good"]
    assert made["check_photo"](b"<html>").startswith("Cannot read it: ")


def test_the_other_libraries_calls_give_what_they_did(after):
    insight, dlib, mediapipe = (after[f"Coming from {name}"] for name in ("InsightFace", "dlib", "MediaPipe"))
    eyes = insight["five"][0, :2] @ insight["matrices"][0, :, :2].T + insight["matrices"][0, :, 2]
    np.testing.assert_allclose(eyes, [[38.3, 51.7], [73.5, 51.5]], atol=3)
    np.testing.assert_array_equal(insight["aligned"][..., ::-1], dlib["faces"].crops(dlib["rgb"]))
    np.testing.assert_allclose(dlib["refitted"].points[0, 30], (dlib["x"], dlib["y"]), atol=2)
    np.testing.assert_allclose(mediapipe["normalised"][0, 30] * (350, 390), (dlib["x"], dlib["y"]), atol=2)
    assert not mediapipe["talking"][0]
