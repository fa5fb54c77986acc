import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.core.arrays import to_host
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import box_similarities
from gpuforest.detect import read_detector
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import PLANES
from gpuforest.detect.verifiers import SCREEN
from gpuforest.io.datasets import Background
from gpuforest.io.inputs import HostImages
from gpuforest.io.model_files import read_model_file
from gpuforest.nets.weights import dequantise
from gpuforest.training.config import compose_settings
from gpuforest.training.detector import Recipe, train_detector
from gpuforest.training.detector.boosting import SIDE, Booster
from gpuforest.training.detector.pictures import make_portraits
from gpuforest.training.detector.verifiers import Source, train_verifier
from gpuforest.training.run import Sources, prepare_job
from tests.drawn_faces import drawn_batch

SMALL = Recipe(((4, 10), (12, 20)), windows=1500, portraits=(200, 300), scenes=30, steps=(120, 120), batches=(32, 16))


@pytest.fixture
def job(drawn_data, tmp_path):
    settings = compose_settings(["preset=points", "augment.occlusion=0.1"])
    job = prepare_job(Sources([drawn_data], device="cpu"), settings, tmp_path / "checkpoints")
    random, photos = np.random.default_rng(0), []
    for number in range(5):
        photos.append(Background(tmp_path / f"{number}.png", np.empty((0, 4), np.float32)))
        cv2.imwrite(str(photos[-1].image), cv2.resize(random.integers(0, 256, (20, 20, 3), np.uint8), (200, 160)))
    return replace(job, corpus=replace(job.corpus, backgrounds=photos))


def test_a_detector_is_learnt_and_a_broken_run_resumes_to_the_same(job, small_model, tmp_path, caplog):
    align = gpuforest.load(small_model("points"), "cpu").stages[0]
    with caplog.at_level(logging.INFO, "gpuforest"):
        train_detector(job, align, tmp_path / "whole.npz", SMALL)
    assert "from the detector's boxes" in caplog.text
    images, truth, _, _ = drawn_batch(20)
    image_index, boxes = read_detector(tmp_path / "whole.npz", job.backend)(HostImages(job.backend, list(images)), 32)
    misses = np.abs(box_similarities(boxes)[:, 1] - box_similarities(truth[image_index, 0])[:, 1])
    assert len(set(image_index[misses < 12])) >= 16
    assert len(boxes) <= 24

    for step in ("trees-1", "trees", "rejection_thresholds", "confirm"):
        (job.folder / f"detector-{step}.npz").unlink()
    train_detector(job, align, tmp_path / "resumed.npz", SMALL)
    np.testing.assert_equal(read_model_file(tmp_path / "resumed.npz"), read_model_file(tmp_path / "whole.npz"))


def test_photos_without_faces_are_needed(job, tmp_path):
    with pytest.raises(InputError, match="no face"):
        train_detector(replace(job, corpus=replace(job.corpus, backgrounds=[])), None, tmp_path / "none.npz")


def test_boosting_finds_a_planted_difference(backend, monkeypatch):
    monkeypatch.setattr("gpuforest.training.detector.boosting.SEARCHES", ((64, 64), (200, 8)))
    faces, others = np.random.default_rng(0).integers(0, 100, (2, 300, PLANES, SIDE, SIDE), np.uint8)
    faces[:, 3] += 90
    with backend.active():
        booster = Booster(backend, backend.upload(faces), backend.upload(others), None, np.random.default_rng(0))
        assert 3 in booster.tree()["reads"][0, 0, :, 0]
        scores = to_host(booster.scores)
    assert (scores[:300] > 0).mean() > 0.85 > 0.15 > (scores[300:] > 0).mean()


def test_a_network_trains_on_a_gpu_as_on_the_cpu(job, cuda_backend):
    def train(backend):
        on_device = replace(job, backend=backend)
        portraits = make_portraits(on_device, job.corpus.training[:4], "faces", plain=True)
        found = Candidates(np.arange(4), portraits.similarities, np.zeros(4, np.float32))
        faces, others = (
            Source(
                portraits.pyramid,
                replace(found, similarities=found.similarities * np.float32([scale, 1])),
                np.ones(4),
                2,
            )
            for scale in (1, 0.3)
        )
        return dequantise(train_verifier(on_device, SCREEN, portraits, faces, [others], steps=2))

    with cuda_backend.active():
        weights = train(cuda_backend)
    assert weights["screen.out.bias"].any()
    for name, wanted in train(job.backend).items():
        assert np.abs(weights[name] - wanted).mean() < 1e-3, name
