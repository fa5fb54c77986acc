import runpy
from dataclasses import replace

import numpy as np
import pytest

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import IBUG68, LFW10, Scheme
from gpuforest.evaluation import evaluate
from gpuforest.io.datasets import read_dataset
from tests.evaluation.fake_model import FakeModel

POINT_FIGURES = {"nme": 5, "failures": 0, "auc": 50, "nme_visible": 5, "nme_hidden": 5}
MASK_FIGURES = {"iou": 50, "edge": 57, "global": 50, "average": 50}


def test_every_figure_of_a_known_mistake(dataset):
    result = evaluate(FakeModel(dataset, shift=2, share=0.5), dataset)
    found = dict.fromkeys(["hidden_recall80", "hidden_precision", "hidden_recall", "hidden_auc"], 100)
    assert result.figures == pytest.approx(POINT_FIGURES | found | {"hidden_ece": 10} | MASK_FIGURES)
    assert result.unit_name == "outer eye corner distance"


def test_a_model_is_scored_on_what_it_predicts(dataset):
    assert evaluate(FakeModel(dataset, shift=2, has_masks=False), dataset).figures == pytest.approx(POINT_FIGURES)
    same_count = Scheme("other", tuple(f"{number}x" for number in range(68)))
    for scheme in (LFW10, same_count):
        result = evaluate(FakeModel(dataset, share=0.5, scheme=scheme), dataset)
        assert (result.figures, result.unit_name) == (pytest.approx(MASK_FIGURES), None)
    with pytest.raises(InputError, match="no labels that this model predicts"):
        evaluate(FakeModel(dataset, scheme=LFW10, has_masks=False), dataset)


def test_points_are_matched_by_name(dataset):
    samples = [replace(s, points=s.points[::-1], hidden=s.hidden[::-1]) for s in dataset.samples]
    backwards = replace(dataset, samples=samples, scheme=Scheme("backwards", IBUG68.names[::-1]))
    figures = evaluate(FakeModel(backwards, shift=2), dataset).figures
    assert (figures["nme"], figures["hidden_recall"]) == pytest.approx((5, 100))


def test_unnamed_points_take_the_model_s_unit(dataset):
    unnamed = replace(dataset, scheme=Scheme("custom68", tuple(f"custom68_{number}" for number in range(68))))
    assert evaluate(FakeModel(dataset, shift=2), unnamed).figures["nme"] == pytest.approx(5)
    by_size = evaluate(FakeModel(unnamed, shift=2), unnamed)
    assert (by_size.unit_name, by_size.figures["nme"]) == ("face size", pytest.approx(200 / np.sqrt(56 * 60)))


def test_batches_are_bounded_and_the_worst_faces_are_kept(dataset):
    first, last = dataset.samples[0], dataset.samples[-1]
    dataset.samples[-1] = replace(last, image=first.image, box=last.box + 1)
    dataset.samples[4].points[36] = np.nan
    model = FakeModel(dataset, noise=2)
    result = evaluate(model, dataset)
    assert [len(call) for call in model.calls] == [4, 5, 4]
    assert len(result.face_errors) == 13
    assert result.worst_rows.tolist() == np.argsort(-result.errors.mean(axis=1))[:12].tolist()
    truth = np.array([dataset.samples[row].points for row in result.worst_rows])
    distances = np.linalg.norm(result.worst.points - truth, axis=2)
    assert distances / 0.4 == pytest.approx(result.errors[result.worst_rows], abs=1e-3)


@pytest.mark.parametrize("suite", ["cofw/test29", "cofw/masktest", "merlrav/train"])
def test_figures_agree_with_the_reference_scorer(shared_data, suite):
    scorer = runpy.run_path(shared_data.parent / "score.py")
    path = shared_data / f"{suite}.json"
    dataset = read_dataset(path)
    model = FakeModel(dataset, noise=3, share=0.8)
    with np.errstate(divide="ignore"):
        expected = scorer["score_given_boxes"](model, scorer["read_suite"](path), 0)
    figures = evaluate(model, dataset).figures
    assert len(expected) >= 5
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-3)
