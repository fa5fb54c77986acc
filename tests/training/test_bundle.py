import json
import re
from dataclasses import replace

import numpy as np
import pytest

from gpuforest.backend import get_backend
from gpuforest.core.errors import InputError
from gpuforest.model import Model, load
from gpuforest.stages.files import BUNDLED, OPEN, read_stages
from gpuforest.training.bundle import Recipe, retrain
from gpuforest.training.bundle_data import SOURCES
from tests.drawn_faces import drawn_batch, write_faces
from tests.small_models import SMALL, SMALL_GLOMFACE

TAUGHT = {name: parts for name, parts in BUNDLED.items() if name != OPEN}


def write_sources(data, seed=0):
    for number, source in enumerate(SOURCES):
        coco = json.loads(write_faces(data / source.folder, 12, seed + number, masks=0.5).read_text())
        for annotation in coco["annotations"] if source.in_box else ():
            del annotation["keypoints"]
        (data / source.folder / "train.json").write_text(json.dumps(coco))
    (data / "occluders").symlink_to(data / "lfw")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def retrained(request, tmp_path_factory):
    if not pytest.importorskip("torch").cuda.is_available() and request.param == "cuda":
        pytest.skip("PyTorch has no GPU")
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("bundle")
    write_sources(folder)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=70)
    transformers.Dinov2Model(config).save_pretrained(folder / "backbone")
    teacher = [word.replace("glomface.", "teacher.") for word in SMALL_GLOMFACE]
    overrides = ["data.validation=0.2", *SMALL["fast"][1:], *SMALL["accurate"][1:], *teacher]
    recipe = Recipe(folder, folder / "out", request.param, overrides, folder / "labels.npz", str(folder / "backbone"))
    retrain(recipe, list(TAUGHT))
    return recipe


def test_retraining_writes_the_files_that_each_bundled_model_is_made_of(retrained):
    assert {path.stem for path in retrained.output.iterdir()} == set().union(*TAUGHT.values())
    images, boxes, points, _ = drawn_batch(8)
    for parts in TAUGHT.values():
        stages = [
            stage for part in parts for stage in read_stages(retrained.output / f"{part}.npz", get_backend("cpu"))[0]
        ]
        assert abs(Model(stages).predict(images, boxes).points - points).mean() < 2


def test_kept_labels_need_no_teacher_and_fit_only_their_own_data(retrained, tmp_path):
    again = replace(retrained, output=tmp_path / "out", backbone="no such folder")
    retrain(again, ["points"])
    assert np.load(tmp_path / "out/align.npz")["align/mean_shape"].shape == drawn_batch(1)[2].shape[1:2]
    write_sources(tmp_path / "other", seed=100)
    with pytest.raises(InputError, match="made for other data"):
        retrain(replace(again, data=tmp_path / "other"), ["points"])


def test_a_finished_model_can_be_the_teacher(retrained, tmp_path, caplog):
    caplog.set_level("INFO", "gpuforest")
    teacher = str(retrained.output / "accurate.npz")
    retrain(replace(retrained, output=tmp_path, labels=None, backbone="no such folder", teachers=[teacher]), ["points"])
    errors = [float(error) for error in re.findall(r"the teacher errs by ([\d.]+)%", caplog.text)]
    assert errors
    assert max(errors) < 6  # The boxes' mean shape is 4 pixels off, on faces of about 65.


def test_the_last_stage_of_fast_is_redone_on_the_bundled_ones(retrained, tmp_path, monkeypatch):
    monkeypatch.setattr("gpuforest.training.bundle.PRETRAINED", retrained.output)
    longer = [*retrained.overrides, "visibility.epochs=12"]
    retrain(replace(retrained, output=tmp_path, overrides=longer, fast_from="visibility"), ["fast"])
    assert [path.name for path in tmp_path.iterdir()] == ["fast.npz"]
    new, old = (np.load(folder / "fast.npz") for folder in (tmp_path, retrained.output))
    assert {name.split("/")[0] for name in old if not np.array_equal(new[name], old[name])} == {"header", "visibility"}


def test_a_few_steps_onward_keep_what_the_model_knew(retrained, tmp_path):
    brief = [*retrained.overrides, "locate.max_steps=2", "glomface.max_steps=2"]
    retrain(
        replace(retrained, output=tmp_path, overrides=brief, init=str(retrained.output / "accurate.npz")), ["accurate"]
    )
    images, boxes, points, _ = drawn_batch(8)
    assert abs(load(tmp_path / "accurate.npz", "cpu").predict(images, boxes).points - points).mean() < 2.5
