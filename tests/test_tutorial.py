import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

import gpuforest
from gpuforest.cli.portraits import portraits
from gpuforest.io.images import write_image

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"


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


def test_the_tutorials_commands_run_as_written(tmp_path):
    write_labelled_photos(tmp_path / "faces/train", 20, seed=0)
    truth = write_labelled_photos(tmp_path / "faces/test", 4, seed=1)
    script = "\n".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    assert list((tmp_path / "checked").glob("*.jpg"))
    assert (tmp_path / "report/report.html").exists()
    assert json.loads((tmp_path / "report/evaluation.json").read_text())[0]["figures"]["nme"] < 3
    faces = [json.loads(line)["faces"][0] for line in (tmp_path / "results/faces.jsonl").read_text().splitlines()]
    assert np.abs([face["points"] for face in faces] - truth).mean() < 1.5
    assert min(face["regions"]["mouth"] for face in faces) > 0.5
