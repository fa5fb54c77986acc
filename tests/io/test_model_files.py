import copy
import json
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.core.errors import ModelFileError
from gpuforest.io.model_files import read_model_file, write_model_file
from tests.drawn_faces import drawn_batch

IMAGES, BOXES, _, _ = drawn_batch(2)


@pytest.mark.parametrize("preset", ["paper", "fast", "accurate"])
def test_a_saved_model_opens_whole(small_model, tmp_path, preset):
    model = gpuforest.load(small_model(preset), "cpu")
    model.save(tmp_path / "copy")
    again = gpuforest.load(tmp_path / "copy", "cpu")
    assert (again.fingerprint, again.scheme, again.training) == (model.fingerprint, model.scheme, model.training)
    np.testing.assert_array_equal(again.predict(IMAGES, BOXES).points, model.predict(IMAGES, BOXES).points)
    with np.load(tmp_path / "copy", allow_pickle=False) as archive:
        assert json.loads(archive["header"].tobytes())["version"] == 2


def test_the_record_of_training_may_hold_anything_but_an_unknown_setting_of_inference_is_refused(small_model, tmp_path):
    header, arrays = read_model_file(small_model("points"))
    header["training"]["settings"] = {"align": {"added_later": 1}}
    write_model_file(tmp_path / "m.npz", header, arrays)
    assert gpuforest.load(tmp_path / "m.npz", "cpu").fingerprint == gpuforest.load(small_model("points")).fingerprint
    header["stages"][0]["inference"]["added_later"] = 1
    write_model_file(tmp_path / "m.npz", header, arrays)
    with pytest.raises(ModelFileError, match=r"align\.added_later, and may need a later release"):
        gpuforest.load(tmp_path / "m.npz", "cpu")


@pytest.mark.parametrize("preset", ["paper", "fast", "accurate"])
def test_a_model_that_has_run_can_be_pickled_and_copied(backend, small_model, preset):
    model = gpuforest.load(small_model(preset), backend.name)
    expected = model.predict(IMAGES, BOXES)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (other.fingerprint, other.training, other.backend) == (model.fingerprint, model.training, model.backend)
        np.testing.assert_array_equal(other.predict(IMAGES, BOXES).crop_masks, expected.crop_masks)


def test_a_model_goes_to_a_spawned_process_and_its_faces_come_back():
    model = gpuforest.load("accurate", "cpu")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        faces = pool.apply(model.predict, (IMAGES, BOXES))
    np.testing.assert_array_equal(faces.points, model.predict(IMAGES, BOXES).points)


def test_a_failed_save_leaves_the_old_file(small_model, tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space left")

    (tmp_path / "m.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", full_disk)
    with pytest.raises(OSError, match="no space"):
        gpuforest.load(small_model("points"), "cpu").save(tmp_path / "m.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("name", "index", "value", "cause"),
    [
        ("forest/children", 0, 0, "not one of the nodes below"),
        ("forest/children", 0, 10**6, "not one of the nodes below"),
        ("forest/roots", 1, -1, "not one of the nodes below"),
        ("forest/reads", (0, 0, 0), 100, "reads a plane outside"),
        ("forest/reads", (0, 1, 2), -100, "pixels from its site"),
        ("forest/leaf_labels", 3, 10**6, "leaf_labels runs from"),
        ("forest/votes", (0, 0, 0), 10, "not for one of the 10 points"),
        ("forest/bandwidths", 0, 0, "bandwidths runs from"),
        ("align/round0.out.bias", 0, np.nan, "finite"),
    ],
)
def test_a_wrong_index_is_named(small_model, tmp_path, name, index, value, cause):
    header, arrays = read_model_file(small_model("fast" if name.startswith("align") else "paper"))
    arrays[name][index] = value
    write_model_file(tmp_path / "m.npz", header, arrays)
    with pytest.raises(ModelFileError, match=cause):
        gpuforest.load(tmp_path / "m.npz", "cpu")


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.data())
def test_a_file_with_any_array_or_setting_changed_is_refused_or_runs(small_model, tmp_path_factory, data):
    header, arrays = read_model_file(small_model(data.draw(st.sampled_from(["fast", "paper", "accurate"]))))
    if data.draw(st.booleans()):
        name = data.draw(st.sampled_from(sorted(arrays)))
        changes = [
            np.ravel,
            np.transpose,
            np.zeros_like,
            lambda a: np.atleast_1d(a)[..., 1:],
            lambda a: a * 50,
            lambda a: a.real.astype(float),
            lambda a: a.real.astype(np.int32),
        ]
        arrays[name] = data.draw(st.sampled_from(changes))(arrays[name])
    else:
        chosen = data.draw(st.sampled_from(header["stages"]))["inference"]
        chosen[data.draw(st.sampled_from(sorted(chosen)))] = data.draw(
            st.sampled_from([0, 1, 8, 24, -3, 2.5, None, "x", [3], []])
        )
    path = tmp_path_factory.getbasetemp() / "changed.npz"
    write_model_file(path, header, arrays)
    try:
        model = gpuforest.load(path, "cpu")
    except ModelFileError as error:
        assert "changed.npz" in str(error)  # noqa: PT017
    else:
        assert model.predict(IMAGES, BOXES).points.shape == (2, 10, 2)


def test_damaged_foreign_and_later_files_are_named(small_model, tmp_path):
    whole = small_model("points").read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "flipped").write_bytes(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])
    np.savez(tmp_path / "other.npz", numbers=np.arange(3))
    np.savez(tmp_path / "pickled.npz", header=np.array([{}], object))
    write_model_file(tmp_path / "later", {"version": 3}, {})
    causes = {"cut": "damaged", "flipped": "damaged", "other.npz": "not a gpuforest model", "pickled.npz": "damaged"}
    for name, cause in (causes | {"later": "version 3", "missing": "no model file", ".": "directory"}).items():
        with pytest.raises(ModelFileError, match=cause):
            gpuforest.load(tmp_path / name, "cpu")


def test_predicting_imports_neither_cuda_nor_the_training_libraries(small_model):
    script = (
        "import sys, numpy, gpuforest\n"
        "gpuforest.load(sys.argv[1], 'cpu').predict(numpy.zeros((9, 9), 'u1'), [0, 0, 9, 9])\n"
        "print(sorted({'cupy', 'torch', 'hydra', 'matplotlib', 'gpuforest.backend.cuda'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, small_model("accurate")], text=True) == "[]\n"
