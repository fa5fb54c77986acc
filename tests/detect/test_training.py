import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.backend.constants import ORIENTATIONS, SCAN_PLANES
from gpuforest.core.arrays import to_host
from gpuforest.core.geometry import box_similarities
from gpuforest.detect import Candidates, read_detector
from gpuforest.io.inputs import HostImages
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED
from gpuforest.training.config import compose_settings
from gpuforest.training.detector.boosting import SIDE, Booster
from gpuforest.training.detector.data import CROWDS, DetectorData, Photo
from gpuforest.training.detector.research_data import FREE, load_data
from gpuforest.training.detector.scenes import make_scenes
from gpuforest.training.run import Sources, prepare_job
from tests.drawn_faces import drawn_batch


@pytest.fixture
def job(drawn_data, tmp_path):
    settings = compose_settings(["preset=points", "augment.occlusion=0.1"])
    return prepare_job(Sources([drawn_data], device="cpu"), settings, tmp_path / "checkpoints")


def write_photos(folder, images, boxes, is_crowd):
    folder.mkdir()
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "face"}]}
    for number, (image, (x0, y0, x1, y1)) in enumerate(zip(images, boxes.tolist(), strict=True)):
        cv2.imwrite(str(folder / f"{number}.png"), image[..., ::-1])
        coco["images"].append({"id": number, "file_name": f"{number}.png"})
        own = {"id": number, "image_id": number, "category_id": 1, "iscrowd": is_crowd}
        coco["annotations"].append(own | {"bbox": [x0, y0, x1 - x0, y1 - y0]})
    (folder / "train.json").write_text(json.dumps(coco))


@pytest.fixture
def data(job, small_model, tmp_path):
    images, boxes, _, _ = drawn_batch(9, seed=5)
    write_photos(tmp_path / CROWDS, images, boxes[:, 0], 0)
    blots = [
        cv2.resize(small, (200, 160)) for small in np.random.default_rng(0).integers(0, 256, (8, 20, 20, 3), np.uint8)
    ]
    write_photos(tmp_path / FREE, blots, np.tile([0, 0, 5, 5], (8, 1)), 1)
    return load_data(job, gpuforest.load(small_model("points"), "cpu").stages[0], tmp_path)


def test_held_out_photos_give_nothing_to_training(job, data):
    training, held_out = data
    assert [len(side.photos) for side in data] == [15, 2]
    assert [sum(face.crowded for face in side.faces) for side in data] == [8, 1]
    assert not {id(photo) for photo in training.photos} & {id(photo) for photo in held_out.photos}


def test_a_detector_is_learnt_and_a_broken_run_resumes_to_the_same(job, data, tmp_path):
    pytest.importorskip("torch")
    from gpuforest.training.detector.recipe import Recipe, Schedule, train_detector

    schedules = Schedule(2, 50, 48, 100, 8, False), Schedule(2, 40, 24, 100, 8, True), Schedule(1, 20, 24, 60, 8, True)
    small = Recipe(((4, 6), (20, 10)), 1500, 200, 0.2, (0.4, 0.3, 0.2), *schedules)
    train_detector(job, *data, tmp_path / "whole.npz", gpuforest.load, small)
    images, truth, _, _ = drawn_batch(20)
    found = read_detector(tmp_path / "whole.npz", job.backend)(HostImages(job.backend, list(images)), 32, "upright")
    found = found[found.scores > 0]
    misses = np.abs(found.similarities[:, 1] - box_similarities(truth[found.image_index, 0])[:, 1])
    assert len(set(found.image_index[misses < 12])) >= 16
    assert len(found) <= 26

    for step in ("trees-1", "trees", "rejection_thresholds", "confirm", "review", "pruning", "calibration"):
        (job.folder / f"detector-{step}.npz").unlink()
    train_detector(job, *data, tmp_path / "resumed.npz", gpuforest.load, small)
    np.testing.assert_equal(read_model_file(tmp_path / "resumed.npz"), read_model_file(tmp_path / "whole.npz"))


def test_a_late_step_is_redone_on_the_bundled_detector(job, data, tmp_path):
    pytest.importorskip("torch")
    from gpuforest.training.detector.recipe import train_detector

    train_detector(job, *data, tmp_path / "detector.npz", gpuforest.load, first="calibration")
    new, bundled = (read_model_file(path)[1] for path in (tmp_path / "detector.npz", PRETRAINED / "detector.npz"))
    assert (new.pop("evidence_weights") != bundled.pop("evidence_weights")).any()
    np.testing.assert_equal(new, bundled)


def test_a_few_steps_onward_keep_what_a_bundled_network_knew(job, data, tmp_path):
    pytest.importorskip("torch")
    from gpuforest.training.detector.recipe import Recipe, Schedule, train_detector

    brief = Schedule(1, 2, 24, 60, 8, True)
    train_detector(
        job,
        *data,
        tmp_path / "detector.npz",
        gpuforest.load,
        Recipe(windows=400, screen=brief, review=brief, onward=True),
        "review",
    )
    new, bundled = (read_model_file(path)[1] for path in (tmp_path / "detector.npz", PRETRAINED / "detector.npz"))
    name = max((name for name in new if name.startswith("review")), key=lambda name: new[name].size)
    assert 0.95 < np.corrcoef(new[name].ravel(), bundled[name].ravel())[0, 1] < 1


def test_a_face_in_a_scene_is_no_false_alarm_however_it_is_turned(job):
    image = np.zeros((400, 400, 3), np.uint8)
    cv2.circle(image, (220, 190), 20, (255, 255, 255), -1)
    faces = [replace(face, image=image * 0) for face in job.corpus.training[:1]]
    photo = Photo(image, np.complex64([[40, 220 + 190j]]))
    job.augmenter.occluders = None
    scenes = make_scenes(job, DetectorData(faces, np.ones(1), [photo]), 30, "scenes")
    rows = np.array([number for number, scene in enumerate(scenes.photos) if len(scene.faces)])
    on_faces = Candidates(rows, np.concatenate([scene.faces for scene in scenes.photos]), np.zeros(len(rows)))
    assert not len(scenes.false_alarms(on_faces))
    assert len(scenes.false_alarms(replace(on_faces, similarities=on_faces.similarities * [-1, 1]))) == len(rows)
    crops = job.backend.crop(*scenes.pyramid.locate(rows, on_faces.similarities.astype(np.complex64)), 1, 2, 1)
    assert (np.abs(np.diff(crops.astype(int))) > 10).mean() > 0.7


def planted(backend, monkeypatch, plant):
    monkeypatch.setattr("gpuforest.training.detector.boosting.SEARCHES", ((64, 64), (200, 8)))
    faces, others = np.random.default_rng(0).integers(0, 100, (2, 300, SCAN_PLANES, SIDE, SIDE), np.uint8)
    plant(faces)
    with backend.active():
        booster = Booster(backend, backend.upload(faces), backend.upload(others), None, np.random.default_rng(0))
        return booster.tree(), to_host(booster.scores)


def test_boosting_finds_a_planted_difference(backend, monkeypatch):
    tree, scores = planted(backend, monkeypatch, lambda faces: np.add(faces[:, 3], 90, out=faces[:, 3]))
    assert 3 in tree["reads"][0, 0, :, 0]
    assert (scores[:300] > 0).mean() > 0.85 > 0.15 > (scores[300:] > 0).mean()


def test_boosting_is_blind_to_brightness_and_contrast(job, monkeypatch):
    def brighten(faces):
        faces[:, ORIENTATIONS:-1] = 2 * faces[:, ORIENTATIONS:-1] + 50

    _, scores = planted(job.backend, monkeypatch, brighten)
    assert (scores[:300] > 0).mean() - (scores[300:] > 0).mean() < 0.45
