"""Schemes of a few points, whose data says nothing of where a face ends."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import gpuforest
from gpuforest.cli.portraits import portraits
from gpuforest.core.arrays import as_complex
from gpuforest.core.schemes import Scheme
from gpuforest.io.datasets import read_dataset
from gpuforest.io.datasets.boxes import box_from_points, with_face_boxes
from gpuforest.training.shapes import shows_outline
from tests.drawn_faces import drawn_batch, write_faces
from tests.small_models import SMALL

FIVE = Scheme("five", ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right"))


@pytest.fixture(scope="module")
def points():
    return gpuforest.load("accurate", "cpu").predict(portraits()["As it is"]).points[0]


def numbered(count):
    return Scheme("own", tuple(f"own_{number}" for number in range(count)))


@pytest.mark.parametrize(
    ("rows", "shows"),
    [(range(68), True), ([*range(0, 17, 2), 19, 24], True), (range(17, 68), False), ([36, 45, 30, 48, 54], False)],
)
def test_nameless_points_show_an_outline_only_if_they_run_round_it(points, rows, shows):
    assert shows_outline(numbered(len(rows)), as_complex(points[list(rows)])) == shows


def test_the_bounds_of_five_points_become_the_face_s_box_unless_the_model_learnt_them(points, drawn_data):
    five = np.float32([points[36:42].mean(axis=0), points[42:48].mean(axis=0), *points[[30, 48, 54]]])
    dataset, partial = read_dataset(drawn_data), np.where(np.arange(5)[:, None] == 4, np.float32("nan"), five)
    samples = [replace(dataset.samples[0], points=own, box=box_from_points(own, FIVE)) for own in (five, partial)]
    dataset = replace(dataset, scheme=FIVE, samples=samples)
    for sample in with_face_boxes(dataset).samples:
        np.testing.assert_allclose(sample.box, [*points.min(axis=0), *points.max(axis=0)], atol=0.1 * np.ptp(points))
    in_bounds = SimpleNamespace(scheme=FIVE, mean_shape=as_complex(five / np.ptp(five, axis=0).mean()))
    assert with_face_boxes(dataset, in_bounds) is dataset
    with_own_boxes = replace(dataset, samples=[replace(samples[0], box=samples[0].box + 3)])
    assert with_face_boxes(with_own_boxes) is with_own_boxes


@pytest.mark.parametrize(("preset", "stages"), [("fast", ["align"]), ("paper", ["forest", "visibility"])])
def test_a_model_that_cannot_know_the_face_s_shape_gives_no_mask(tmp_path, caplog, preset, stages):
    data = write_faces(tmp_path, 12, masks=0)
    coco = json.loads(data.read_text())
    coco["categories"][0]["keypoints"] = list("abcdefghij")
    data.write_text(json.dumps(coco))
    quick = ["align.max_examples=50", "forest.faces_per_tree=12", "visibility.max_examples=30"]
    words = {word.partition("=")[0]: word for word in (*SMALL[preset], *quick)}
    gpuforest.train(data, tmp_path / "m.npz", list(words.values()), device="cpu")
    assert "will give no mask" in caplog.text

    model, (images, boxes, *_) = gpuforest.load(tmp_path / "m.npz", "cpu"), drawn_batch(2)
    assert ([stage.kind for stage in model.stages], model.has_masks) == (stages, False)
    assert model.predict(images, boxes).visibility is model.predict(images[:0], boxes[:0]).visibility is None
