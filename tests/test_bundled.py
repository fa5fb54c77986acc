import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import gpuforest
from gpuforest.cli import main
from gpuforest.cli.portraits import portraits
from gpuforest.evaluation import evaluate
from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image
from gpuforest.stages.files import BUNDLED, PRETRAINED

ROOT = Path(__file__).parents[1]
PHOTOS = list(portraits().values())


def test_the_models_fit_their_budgets():
    megabytes = {path.stem: path.stat().st_size / 1e6 for path in PRETRAINED.glob("*.npz")}
    assert sum(megabytes.values()) <= 20
    assert sum(megabytes[part] for part in {*BUNDLED["points"], *BUNDLED["fast"]}) <= 12
    assert megabytes["detector"] <= 2


@pytest.mark.parametrize("name", ["fast", "accurate", "open"])
def test_a_covered_part_is_hidden_and_masked_out_and_its_points_stay(name):
    faces = gpuforest.load(name, "cpu").predict(PHOTOS)
    assert faces.image_index.tolist() == [0, 1, 2]
    regions = faces.regions
    assert regions["mouth"][0] > 0.9 > 0.1 > regions["mouth"][1]
    assert regions["left_eye"][2] < 0.5 < regions["right_eye"][2]
    x, y = faces.points[0, 62].astype(int)
    assert faces.mask(0)[y, x] > 0.9 > 0.1 > faces.mask(1)[y, x]
    assert faces.covered[0] < 0.15 < 0.3 < faces.covered[1]
    eyes = np.linalg.norm(faces.points[0, 45] - faces.points[0, 36])
    assert np.linalg.norm(faces.points[1:] - faces.points[0], axis=2).mean() < 0.1 * eyes


def test_a_bundled_model_can_be_saved_as_one_file(tmp_path):
    gpuforest.load(device="cpu").save(tmp_path / "m.npz")
    assert gpuforest.load(tmp_path / "m.npz", "cpu").fingerprint == gpuforest.load("accurate", "cpu").fingerprint


def test_the_demo_writes_its_picture(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path), "--device", "cpu"]) == 0
    assert (read_image(tmp_path / "demo.jpg") != np.hstack(PHOTOS)).mean() > 0.3
    assert capsys.readouterr().out.count("covered; visibility") == 3


def test_the_wheel_holds_the_settings_the_kernels_and_the_models(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    wanted = [path for pattern in ("*.cu", "*.cuh", "*.npz") for path in (ROOT / "gpuforest").rglob(pattern)]
    assert {str(path.relative_to(ROOT)) for path in wanted} <= names
    assert {f"gpuforest/{path.relative_to(ROOT)}" for path in (ROOT / "conf").rglob("*.yaml")} <= names


@pytest.mark.parametrize(
    ("name", "error", "recall", "iou"), [("fast", 4.37, 76, 86), ("accurate", 4.03, 83, 88.8), ("open", 5.2, 64, 82)]
)
def test_accuracy_on_cofw(shared_data, name, error, recall, iou):
    model = gpuforest.load(name)
    figures = evaluate(model, read_dataset(shared_data / "cofw/test68.json")).figures
    assert figures["nme"] <= error
    assert figures["hidden_recall80"] >= recall
    assert evaluate(model, read_dataset(shared_data / "cofw/masktest.json")).figures["iou"] >= iou
