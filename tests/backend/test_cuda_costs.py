"""What a call costs the host, as far as the stand-in can count it: bytes, waits, launches and locks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numba
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.backend import get_backend
from gpuforest.backend.cuda import large_faces
from gpuforest.backend.cuda.staging import Ring
from gpuforest.core.arrays import to_host
from tests.backend import cases
from tests.drawn_faces import drawn_batch

IMAGES, BOXES = drawn_batch(3)[:2]
PATIENCE = 60  # Seconds. Only a failing test waits for so long.


@settings(derandomize=True, max_examples=12, deadline=None, suppress_health_check=list(HealthCheck))
@given(seed=st.integers(0, 999), limit=st.sampled_from([0, 3000, 9000]), layout=st.sampled_from(sorted(cases.LAYOUTS)))
def test_crops_are_the_same_wherever_they_are_cut(cuda_backend, monkeypatch, seed, limit, layout):
    monkeypatch.setattr(large_faces, "MOST_WINDOW_BYTES", limit)
    random, cpu, count = np.random.default_rng(seed), get_backend("cpu"), 2 * large_faces.FACES_A_TASK
    images = [cases.LAYOUTS[layout](cases.noise(random, 90, 100, 3)) for _ in range(count)]
    corners = random.integers(0, 20, (count, 2))
    windows = np.c_[corners, corners + random.integers(0, 70, (count, 2))]
    transforms = (random.normal(size=(count, 2, 2)) @ [1, 1j] * [4, 30]).astype(np.complex64)
    views = cuda_backend.view_faces([cuda_backend.upload(images[0]), *images[1:]], windows)
    for channels in (1, 3):
        crops = to_host(cuda_backend.crop(views, cuda_backend.upload(transforms), 5, 7, channels))
        np.testing.assert_array_equal(crops, cpu.crop(cpu.view_images(images, windows), transforms, 5, 7, channels))


def test_a_thread_predicts_while_another_copies_its_pixels(emulated_backend, monkeypatch):
    model, send = gpuforest.load("points", "cuda"), Ring.send
    copying, predicted = threading.Event(), threading.Event()

    def slow_at_first(ring, parts, target):
        def in_the_end():
            if not copying.is_set():
                copying.set()
                assert predicted.wait(PATIENCE)
            yield from parts

        send(ring, in_the_end(), target)

    def predict():
        return next(model.stream(IMAGES[:1], BOXES[:1])).points

    monkeypatch.setattr(Ring, "send", slow_at_first)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(predict)
        assert copying.wait(PATIENCE)
        points = predict()
        predicted.set()
        np.testing.assert_array_equal(slow.result(), points)


def test_the_host_s_work_is_spread_over_its_cores_on_the_right_gpu(standin_cupy, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 4)
    second, together = get_backend("cuda:1"), threading.Barrier(4, timeout=PATIENCE)

    def work(number):
        together.wait()
        return second.xp.ones(1, np.int64) * second.upload(np.array(number))

    results = second.map_on_cores(work, range(8))
    assert [(result.device.id, result.item()) for result in results] == [(1, number) for number in range(8)]


def enlarged(face, scale):
    return cv2.resize(IMAGES[face], None, fx=scale, fy=scale), BOXES[face] * scale


@pytest.mark.parametrize("name", ["points", "fast", "accurate"])
def test_a_large_face_sends_only_its_crops_and_gets_the_same_result(emulated_backend, name):
    model, counts, sent = gpuforest.load(name, "cuda"), emulated_backend.counts, []
    for scale in (6, 16):
        image, boxes = enlarged(0, scale)
        counts.reset()
        faces = model.predict(image, boxes)
        sent.append(counts.bytes_to_device)
    assert sent[0] == sent[1] < 100_000
    whole = model.predict([emulated_backend.upload(image)], [boxes])
    for field in ("points", "scores", "crop_masks"):
        np.testing.assert_array_equal(getattr(faces, field), getattr(whole, field))


def test_waits_grow_with_neither_the_faces_nor_their_sizes(emulated_backend):
    model, counts, costs = gpuforest.load("points", "cuda"), emulated_backend.counts, []
    for scales in ([1, 6], [7, 1, 2, 5, 9]):
        counts.reset()
        model.predict(*zip(*(enlarged(face % 3, scale) for face, scale in enumerate(scales)), strict=True))
        costs.append((counts.syncs, counts.launches))
        assert counts.bytes_to_device < len(scales) * large_faces.MOST_WINDOW_BYTES
    assert costs[0] == costs[1]
