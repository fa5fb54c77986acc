import pickle
from pathlib import Path

import pytest

import gpuforest
from gpuforest.cli import main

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
