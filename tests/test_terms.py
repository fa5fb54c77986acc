import pickle
from pathlib import Path

import numpy as np
import pytest

import gpuforest
from gpuforest.cli import main
from gpuforest.cli.portraits import portraits

RELEASED = Path(__file__).parent / "io/format1/points.npz"


def test_a_bundled_model_stays_research_only_when_saved_or_copied(tmp_path):
    model = gpuforest.load("points", "cpu")
    model.save(tmp_path / "copy.npz")
    assert model.terms.startswith("Research only")
    assert gpuforest.load(tmp_path / "copy.npz", "cpu").terms == pickle.loads(pickle.dumps(model)).terms == model.terms


@pytest.mark.parametrize(("start", "begins"), [("points", "Research only"), (RELEASED, "Not recorded")])
def test_a_model_has_the_terms_of_the_one_that_it_starts_from(drawn_data, tmp_path, start, begins):
    brief = ["align.max_examples=32", "align.epochs=0.1", "align.starts=1", "data.max_faces=12"]
    assert gpuforest.train(drawn_data, tmp_path / "m.npz", brief, init=start, device="cpu").terms.startswith(begins)


def test_info_gives_the_terms_of_a_model_of_your_own_and_of_its_detector(small_model, capsys):
    assert main(["info", "--device", "cpu", "--model", str(small_model("points"))]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("terms"))
    assert "The terms of your own data" in line
    assert "bundled detector" in line


def test_open_keeps_its_own_detector_when_saved_or_copied(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuforest.model.bundled_detector", None)
    model, photo = gpuforest.load("open", "cpu"), next(iter(portraits().values()))
    model.save(tmp_path / "copy.npz")
    assert model.terms.startswith("Commercial use is allowed")
    assert "research" not in model.terms
    for copy in (gpuforest.load(tmp_path / "copy.npz", "cpu"), pickle.loads(pickle.dumps(model))):
        assert (copy.terms, copy.fingerprint) == (model.terms, model.fingerprint)
        for faces in (copy.predict(photo), *copy.stream([photo]), copy.tracker().update(photo)):
            assert len(faces) == 1
            assert faces.boxes == pytest.approx(model.predict(photo).boxes, abs=10)


def test_a_model_adapted_from_open_may_be_shipped_too(drawn_data, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("gpuforest.training.box_convention.bundled_detector", None)
    brief = ["data.own_points=true", "data.max_faces=12", "locate.max_steps=2", "glomface.max_steps=2"]
    gpuforest.train(drawn_data, tmp_path / "m.npz", brief, init="open", device="cpu")
    adapted, start = gpuforest.load(tmp_path / "m.npz", "cpu"), gpuforest.load("open", "cpu")
    assert adapted.terms == start.terms
    np.testing.assert_equal(adapted.own_detector, start.own_detector)


def test_a_damaged_detector_is_refused_as_the_file_is_loaded(tmp_path):
    model = gpuforest.load("open", "cpu")
    del model.own_detector["evidence_weights"]
    model.save(tmp_path / "m.npz")
    with pytest.raises(gpuforest.GpuforestError, match=r"m\.npz"):
        gpuforest.load(tmp_path / "m.npz", "cpu")
