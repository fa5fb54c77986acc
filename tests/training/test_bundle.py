import pytest

from gpuforest.backend import get_backend
from gpuforest.model import Model
from gpuforest.stages.files import BUNDLED, read_stages
from gpuforest.training.bundle import DATA_SETS, retrain
from tests.drawn_faces import drawn_batch, write_faces
from tests.small_models import SMALL


def test_retraining_writes_the_files_that_each_bundled_model_is_made_of(tmp_path):
    pytest.importorskip("torch")
    for seed, name in enumerate(DATA_SETS):
        write_faces(tmp_path / name, 12, seed).rename(tmp_path / name / "train.json")
    (tmp_path / "occluders").symlink_to(tmp_path / "lfw")
    settings = [*SMALL["accurate"][1:], "glomface.max_steps=20", "glomface.blend=1"]
    retrain(tmp_path, list(BUNDLED), tmp_path / "out", "cpu", settings)

    assert {path.stem for path in (tmp_path / "out").iterdir()} == set().union(*BUNDLED.values())
    images, boxes, points, _ = drawn_batch(8)
    for parts in BUNDLED.values():
        stages = [stage for part in parts for stage in read_stages(tmp_path / f"out/{part}.npz", get_backend("cpu"))[0]]
        assert abs(Model(stages).predict(images, boxes).points - points).mean() < 2
