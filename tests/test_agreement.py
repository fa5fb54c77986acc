"""The bundled models give the same points whatever the device, the batch and the order."""

import numpy as np
import pytest

import gpuforest
from gpuforest.cli.portraits import portraits
from gpuforest.io.datasets import read_dataset
from gpuforest.stages.files import BUNDLED


def distances(first, second):
    return np.linalg.norm(first.points - second.points, axis=2).mean(axis=1)


@pytest.fixture(params=["portraits", "cofw"])
def faces(request):
    if request.param == "cofw":
        samples = read_dataset(request.getfixturevalue("shared_data") / "cofw/test68.json").samples[:100]
        return [sample.image for sample in samples], [sample.box[None] for sample in samples]
    boxes = np.array([80, 135, 270, 325]) + np.random.default_rng(0).normal(0, 8, (12, 1, 4))
    return list(portraits().values()) * 4, list(boxes)


@pytest.mark.parametrize("name", BUNDLED)
def test_cuda_agrees_with_the_cpu(cuda_backend, name, faces):
    on_cpu, on_gpu = (gpuforest.load(name, device).predict(*faces) for device in ("cpu", "cuda"))
    gaps = distances(on_cpu, on_gpu)
    if name in ("accurate", "open"):  # The CPU runs its trunk in 8 bits. The limit is for a face of 100 px.
        gaps *= 100 / np.sqrt(np.prod(on_cpu.boxes[:, 2:] - on_cpu.boxes[:, :2], axis=1))
        assert gaps.mean() < 0.1
        assert (gaps < 0.5).mean() >= 0.99
    else:
        assert (gaps < 0.1).mean() >= 0.99


@pytest.mark.parametrize("name", BUNDLED)
def test_one_at_a_time_and_backwards_agrees_with_one_batch(name, faces):
    model = gpuforest.load(name, "cpu")
    singly = gpuforest.Faces.concatenate([model.predict(*face) for face in list(zip(*faces, strict=True))[::-1]])
    assert distances(model.predict(*faces)[::-1], singly).max() < 0.1


def test_detected_faces_agree_too(backend):
    photos = list(portraits().values())
    singly = gpuforest.Faces.concatenate([gpuforest.load("points", "cpu").predict(photo) for photo in photos])
    assert distances(gpuforest.load("points", backend.name).predict(photos), singly).max() < 0.1
