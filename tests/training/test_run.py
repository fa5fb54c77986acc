import json
import re

import numpy as np
import pytest
import yaml

import gpuforest
from gpuforest.cli import main
from gpuforest.core.schemes import LFW10
from gpuforest.training.config import compose_settings
from gpuforest.training.job import Job
from gpuforest.training.run import Sources, prepare_job
from tests.drawn_faces import drawn_batch, write_faces
from tests.small_models import SMALL

IMAGES, BOXES, POINTS, MASKS = drawn_batch(24)


def error_of(model):
    return np.linalg.norm(model.predict(IMAGES, BOXES).points - POINTS, axis=2).mean()


def iou_of(model):
    faces = model.predict(IMAGES, BOXES)
    masks = np.array([faces.mask(row) > 0.5 for row in range(len(faces))])
    return (masks & MASKS).sum() / (masks | MASKS).sum()


@pytest.mark.parametrize(("preset", "pixels"), [("points", 1), ("fast", 1), ("paper", 2), ("accurate", 2)])
def test_each_preset_learns_the_drawn_faces(small_model, preset, pixels):
    """The boxes' mean shape is 4 pixels off."""
    model = gpuforest.load(small_model(preset), "cpu")
    assert error_of(model) < pixels
    if preset != "points":
        assert iou_of(model) > 0.8
        columns, rows = np.rint(POINTS).astype(int).transpose(2, 0, 1)
        visible, guessed = MASKS[np.arange(len(MASKS))[:, None], rows, columns], model.predict(IMAGES, BOXES).visibility
        assert guessed[visible].mean() > guessed[~visible].mean() + (0.15 if preset == "paper" else 0.3)


@pytest.mark.parametrize(("preset", "stop_at"), [("fast", "align-1"), ("paper", "tree-1")])
def test_a_killed_run_resumes_and_gives_the_same_model(small_model, drawn_data, tmp_path, monkeypatch, preset, stop_at):
    expected, saved, save = gpuforest.load(small_model(preset), "cpu").fingerprint, [], Job.save

    def watched(job, name, arrays):
        saved.append(name)
        if saved.count(stop_at) == 1 and name == stop_at:
            raise KeyboardInterrupt
        return save(job, name, arrays)

    monkeypatch.setattr(Job, "save", watched)
    call = ["train", "--data", str(drawn_data), *SMALL[preset], "--device", "cpu", "-o", str(tmp_path / "m.npz")]
    assert main(call) == 130
    assert not (tmp_path / "m.npz").exists()
    assert main(call) == 0
    assert saved.count(saved[0]) == 1
    assert gpuforest.load(tmp_path / "m.npz", "cpu").fingerprint == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.npz", "m.npz.yaml"]
    assert yaml.safe_load((tmp_path / "m.npz.yaml").read_text())["name"] == preset


def test_another_seed_gives_another_model_and_the_first_is_kept(small_model, drawn_data, tmp_path):
    (tmp_path / "m.npz").write_bytes(small_model("points").read_bytes())
    model = gpuforest.train(drawn_data, tmp_path / "m.npz", [*SMALL["points"], "seed=1"], device="cpu")
    assert (tmp_path / "m.replaced-1.npz").read_bytes() == small_model("points").read_bytes()
    assert model.fingerprint != gpuforest.load(small_model("points"), "cpu").fingerprint
    assert model.training["validation"][str(drawn_data)]["nme"] < 5


def test_the_first_data_set_can_give_the_scheme(drawn_data, tmp_path):
    coco = json.loads((fewer := write_faces(tmp_path, 12)).read_text())
    coco["categories"][0]["keypoints"] = list(LFW10.names[:6])
    for annotation in coco["annotations"]:
        annotation["keypoints"] = annotation["keypoints"][:18]
    fewer.write_text(json.dumps(coco))
    for choice, points in (("largest", 10), ("first", 6)):
        settings = compose_settings([f"data.scheme={choice}", "data.max_faces=12"])
        assert len(prepare_job(Sources([fewer, drawn_data], device="cpu"), settings, tmp_path).corpus.scheme) == points


def test_data_without_masks_still_gives_a_usable_mask(tmp_path):
    model = gpuforest.train(write_faces(tmp_path, 40, masks=0), tmp_path / "m.npz", SMALL["fast"], device="cpu")
    assert iou_of(model) > 0.5


def test_a_model_adapts_to_a_new_convention_and_keeps_the_mask_that_it_cannot_relearn(small_model, tmp_path):
    data = write_faces(tmp_path, 30, seed=1, masks=0)
    coco = json.loads(data.read_text())
    for face in coco["annotations"]:
        face["keypoints"][3 * 4 + 1] += 5
    data.write_text(json.dumps(coco))
    start = gpuforest.load(small_model("fast"), "cpu")
    model = gpuforest.train(
        data, tmp_path / "m.npz", ["align.max_examples=300"], init=small_model("fast"), device="cpu"
    )
    moved = (model.predict(IMAGES, BOXES).points - POINTS).mean(axis=0)
    assert moved[4, 1] > 3.5
    assert np.abs(np.delete(moved, 4, axis=0)).max() < 1
    np.testing.assert_array_equal(model.stages[1].arrays["children"], start.stages[1].arrays["children"])
    before, after = (each.predict(IMAGES, BOXES).visibility for each in (start, model))
    assert np.abs(after - before).mean() < 0.03


def test_adapting_glomface_starts_from_its_weights(small_model, drawn_data, tmp_path):
    start = gpuforest.load(small_model("accurate"), "cpu")
    brief = [f"{kind}.{word}" for kind in ("locate", "glomface") for word in ("max_steps=1", "rate=0.000001")]
    model = gpuforest.train(drawn_data, tmp_path / "m.npz", brief, init=small_model("accurate"), device="cpu")
    before = start.predict(IMAGES, BOXES).points
    assert np.abs(model.predict(IMAGES, BOXES).points - before).mean() < 0.1


def test_accurate_adapts_to_other_points_and_keeps_its_mask_without_labels(small_model, tmp_path):
    data, kept = write_faces(tmp_path, 30, seed=1, masks=0), [0, 2, 3, 7, 8]
    coco = json.loads(data.read_text())
    coco["categories"][0]["keypoints"] = list("abcde")
    for face in coco["annotations"]:
        face["keypoints"] = np.reshape(face["keypoints"], (-1, 3))[kept].ravel().tolist()
    data.write_text(json.dumps(coco))

    def adapted(preset, *words):
        return gpuforest.train(data, tmp_path / "m.npz", words, init=small_model(preset), device="cpu")

    with pytest.raises(gpuforest.GpuforestError, match="own_points=true"):
        adapted("accurate")
    with pytest.raises(gpuforest.GpuforestError, match="tied to its points"):
        adapted("points", "data.own_points=true")
    model = adapted(
        "accurate", "data.own_points=true", "glomface.batch=8", "glomface.max_steps=80", "locate.max_steps=5"
    )
    assert model.scheme.names == tuple("abcde")
    assert np.linalg.norm(model.predict(IMAGES, BOXES).points - POINTS[:, kept], axis=2).mean() < 3
    assert iou_of(model) > 0.8


@pytest.mark.parametrize("preset", ["points", "accurate"])
def test_a_run_that_holds_nothing_out_reports_no_validation(tmp_path, caplog, preset):
    pytest.importorskip("torch")
    caplog.set_level("INFO", "gpuforest")
    brief = [*SMALL[preset], "align.max_examples=32", "locate.max_steps=2", "glomface.max_steps=2"]
    model = gpuforest.train(write_faces(tmp_path, 1), tmp_path / "m.npz", brief, device="cpu")
    assert not model.training["validation"]
    assert re.search("training (error|losses)", caplog.text)
    assert not re.search("validation|held-out", caplog.text.replace(str(tmp_path), ""))


def test_adapting_with_masks_adds_trees(small_model, drawn_data, tmp_path):
    model = gpuforest.train(drawn_data, tmp_path / "m.npz", SMALL["fast"], init=small_model("fast"), device="cpu")
    assert len(model.stages[1].arrays["roots"]) == 4
    assert iou_of(model) > 0.8


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["forest.tres=5"], "tres"),
        (["forest.trees=many"], "many"),
        (["forest.trees=0"], "forest.trees must be from 1"),
        (["preset=best"], "best"),
        (["forest.trees=2,3"], "multirun"),
        (["stages=[forest,align]"], "in that order"),
        (["forest.label_patch=2"], "stride"),
        (["two words"], "bad setting"),
        (["--occluders", "nowhere"], "nowhere"),
        (["--config-dir", "nowhere"], "nowhere"),
        (["--init", "points", "align.width=9"], "align.width must stay"),
        (["--data", "nothing.json"], "nothing.json"),
        (["--device", "tpu"], "tpu"),
        (
            [
                "forest.faces_per_tree=1000000",
                "forest.size=512",
                "forest.patches_masked=10000",
                "data.face_size=512",
                "align.copies=1000",
                "align.max_examples=10000000",
                "align.starts=100",
            ],
            "GB",
        ),
    ],
)
def test_a_wrong_call_names_its_cause_and_leaves_nothing(drawn_data, tmp_path, capsys, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--data", str(drawn_data), "-o", "m.npz", *words]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_preset_without_its_header_is_told_so(drawn_data, tmp_path):
    (tmp_path / "preset").mkdir()
    (tmp_path / "preset" / "mine.yaml").write_text("---\n# @package _global_\nname: mine\n")
    with pytest.raises(gpuforest.GpuforestError, match="very first line"):
        gpuforest.train(drawn_data, tmp_path / "m.npz", ["preset=mine"], config_dir=tmp_path)


def test_data_without_faces_and_an_output_that_is_no_model_are_refused(drawn_data, tmp_path, capsys):
    (tmp_path / "empty.json").write_text('{"images": [], "annotations": [], "categories": []}')
    assert main(["train", "--data", str(tmp_path / "empty.json"), "-o", str(tmp_path / "m.npz")]) == 2
    assert "empty.json" in capsys.readouterr().err
    before = drawn_data.read_bytes()
    assert main(["train", "--data", str(drawn_data), "-o", str(drawn_data)]) == 2
    assert drawn_data.read_bytes() == before


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]])
def test_a_sweep_of_a_users_preset_gives_a_folder_for_each_run_and_a_table(
    drawn_data, tmp_path, capsys, monkeypatch, launcher
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my conf (1)" / "preset").mkdir(parents=True)
    (tmp_path / "my conf (1)" / "preset" / "mine.yaml").write_text(
        "# @package _global_\ndefaults: [points, _self_]\nname: mine\n"
        "align: {face_sizes: [30], points_read: [10], max_examples: 100}\n"
    )
    call = ["train", "--data", str(drawn_data), "--config-dir", "my conf (1)", "-o", "runs, 2024_01", "--device", "cpu"]
    assert main([*call, "--multirun", "preset=mine", "align.width=16,24", *launcher]) == 0
    table = capsys.readouterr().out
    assert "0 align.width=16" in table
    assert "1 align.width=24" in table
    assert "nme" in table
    assert [gpuforest.load(f"runs, 2024_01/{run}/model.npz", "cpu").stages[0].settings.width for run in (0, 1)] == [
        16,
        24,
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my conf (1)", "runs, 2024_01"]


@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_training_on_cuda_matches_the_cpu(cuda_backend, small_model, drawn_data, tmp_path, monkeypatch, preset):
    on_cpu, save = gpuforest.load(small_model(preset), "cpu"), Job.save

    def with_the_cpus_align(job, name, arrays):
        """Gradient descent magnifies rounding, and trees can be equal only after equal crops."""
        if name != "align":
            return save(job, name, arrays)
        theirs = on_cpu.stages[0]
        ours = type(theirs)(theirs.settings, arrays, theirs.scheme, theirs.backend)
        assert error_of(gpuforest.Model([ours])) == pytest.approx(error_of(on_cpu), abs=0.3)
        return theirs.arrays

    monkeypatch.setattr(Job, "save", with_the_cpus_align)
    gpuforest.train(drawn_data, tmp_path / "m.npz", SMALL[preset], device="cuda")
    on_gpu = gpuforest.load(tmp_path / "m.npz", "cpu")
    if hasattr(cuda_backend, "counts"):
        ours, theirs = (next(s for s in model.stages if s.kind == "forest").arrays for model in (on_gpu, on_cpu))
        for name in ("reads", "thresholds", "children", "votes" if preset == "paper" else "leaf_labels"):
            np.testing.assert_array_equal(ours[name], theirs[name])
    # A real card rounds otherwise, and forests this small differ by this much from one seed to the next.
    assert error_of(on_gpu) == pytest.approx(error_of(on_cpu), abs=0.3)
    assert iou_of(on_gpu) == pytest.approx(iou_of(on_cpu), abs=0.04)
