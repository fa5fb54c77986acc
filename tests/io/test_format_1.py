"""Files that release 0.1.0 wrote, against what it predicted with them. `format1/write.py` made both."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuforest
from gpuforest.training.adapting import inherited_overrides, starting_stages
from gpuforest.training.config import compose_settings

FOLDER = Path(__file__).parent / "format1"
PRESETS = ["points", "fast", "accurate", "paper", "glomface"]
RELEASED = dict(np.load(FOLDER / "predictions.npz"))
LIMITS = {"points": 0.02, "scores": 0.003, "visibility": 0.01, "crop_masks": 3, "mask_matrices": 0.02}


def header_of(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())


@pytest.mark.parametrize("preset", PRESETS)
def test_a_released_file_predicts_as_it_did(preset):
    assert header_of(FOLDER / f"{preset}.npz")["version"] == 1
    faces = gpuforest.load(FOLDER / f"{preset}.npz", "cpu").predict(RELEASED["images"], RELEASED["boxes"])
    for name, limit in LIMITS.items():
        found, expected = getattr(faces, name), RELEASED.get(f"{preset}/{name}")
        assert (found is None) == (expected is None)
        if expected is not None:
            np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize("preset", PRESETS)
def test_saving_it_again_loses_nothing(preset, tmp_path):
    old, model = header_of(FOLDER / f"{preset}.npz"), gpuforest.load(FOLDER / f"{preset}.npz", "cpu")
    model.save(tmp_path / "new.npz")
    new = header_of(tmp_path / "new.npz")
    assert new["version"] == 2
    assert (new["training"], new["detection_box"]) == (old["training"], old["detection_box"])
    assert old["scheme"].items() <= new["scheme"].items()
    assert not {"epochs", "rate", "trees"} & {name for stage in new["stages"] for name in stage["inference"]}
    assert gpuforest.load(tmp_path / "new.npz", "cpu").fingerprint == model.fingerprint


@pytest.mark.parametrize("preset", PRESETS)
def test_a_run_can_go_on_from_it(preset):
    model = gpuforest.load(FOLDER / f"{preset}.npz", "cpu")
    assert list(starting_stages(model, compose_settings(inherited_overrides(model))).values()) == model.stages


def test_none_needs_pytorch():
    script = "import sys, gpuforest; sys.modules['torch'] = None; [gpuforest.load(p, 'cpu') for p in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", script, *(FOLDER / f"{preset}.npz" for preset in PRESETS)], check=True)
