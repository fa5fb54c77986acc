import json
import re
import shlex
import subprocess
from pathlib import Path

import cv2
import numpy as np

import gpuforest
from gpuforest.cli import main
from gpuforest.cli.portraits import portraits
from gpuforest.io.images import write_image
from tests.small_models import SMALL

TUTORIAL = Path(__file__).parents[1] / "docs/training/tutorial.md"


def write_labelled_photos(folder, count, seed):
    """Turned and scaled copies of the demo's portrait, with five model-labelled points."""
    photo, random = portraits()["As it is"], np.random.default_rng(seed)
    found = gpuforest.load("points", "cpu").predict(photo).points[0]
    points = np.array([found[36:42].mean(axis=0), found[42:48].mean(axis=0), found[30], found[48], found[54]])
    folder.mkdir(parents=True)
    labels = []
    for number in range(count):
        matrix = cv2.getRotationMatrix2D((175, 195), random.uniform(-15, 15), random.uniform(0.5, 0.8))
        write_image(
            folder / f"{number:02d}.jpg", cv2.warpAffine(photo, matrix, (350, 390), borderMode=cv2.BORDER_REPLICATE)
        )
        labels.append(cv2.transform(points[None], matrix)[0])
        lines = "".join(f"{x + 1:.2f} {y + 1:.2f}\n" for x, y in labels[-1])
        (folder / f"{number:02d}.pts").write_text(f"version: 1\nn_points: 5\n{{\n{lines}}}\n")
    return np.array(labels)


def test_the_tutorials_commands_give_a_model_with_a_face_shaped_mask(tmp_path, monkeypatch):
    """They run as written, but that the model is a small one."""
    monkeypatch.chdir(tmp_path)
    write_labelled_photos(Path("faces/train"), 20, seed=0)
    truth = write_labelled_photos(Path("faces/test"), 4, seed=1)
    for block in re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        if block.startswith("gpuforest"):
            words = shlex.split(block)[1:]
            assert main(words + [word for word in SMALL["fast"] if word not in words] * (words[0] == "train")) == 0
        else:
            subprocess.run(["bash", "-e", "-c", block], check=True)

    assert list(Path("checked").glob("*.jpg"))
    assert Path("report/report.html").exists()
    assert json.loads(Path("report/evaluation.json").read_text())[0]["figures"]["nme"] < 6
    records = [json.loads(line)["faces"][0] for line in Path("results/faces.jsonl").read_text().splitlines()]
    assert np.abs([face["points"] for face in records] - truth).mean() < 2
    assert min(face["regions"]["mouth"] for face in records) > 0.5
    assert max(face["covered"] for face in records) < 0.1

    own, bundled = (gpuforest.load(name, "cpu").predict("faces/test/00.jpg") for name in ("five.npz", "accurate"))
    mask, face = own.mask(0) > 0.5, bundled.mask(0) > 0.5
    assert (mask & face).sum() / (mask | face).sum() > 0.7
    assert own.head_pose is None
    assert np.abs(own.crop_matrices() - bundled.crop_matrices())[0, :, :2].max() < 0.05
