"""Images that are on a GPU already: other libraries' arrays, their streams, and many callers."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import gpuforest
from gpuforest.backend.cuda import CHUNKS_AT_ONCE
from gpuforest.backend.cuda.streams import Streams
from gpuforest.core.errors import InputError
from tests.drawn_faces import drawn_batch
from tests.harness.standin import StreamRace, tensors

IMAGES, BOXES = drawn_batch(4)[:2]


@pytest.fixture
def model(cuda_backend):
    return gpuforest.load("points", "cuda")


@pytest.fixture
def expected(model):
    return model.predict(list(IMAGES), BOXES).points


@pytest.fixture
def torch(cuda_backend, monkeypatch):
    if is_emulated(cuda_backend):
        monkeypatch.setitem(sys.modules, "torch", tensors.make_torch(cuda_backend.xp))
    real = pytest.importorskip("torch")
    if not is_emulated(cuda_backend) and not real.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    return real


def is_emulated(backend):
    return hasattr(backend, "counts")


def keep_busy(backend):
    """Queue about 0.1 s of work, so that on a card a missing wait shows. The stand-in needs no such help."""
    if not is_emulated(backend):
        spin = 'extern "C" __global__ void spin() { for (auto end = clock64() + 200000000; clock64() < end;) {} }'
        backend.xp.RawKernel(spin, "spin")((1,), (1,), ())


def assert_points(results, expected):
    points = np.concatenate([faces.to_host().points for faces in results])
    np.testing.assert_allclose(points, expected, atol=0.3)


def interface_only(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


def test_an_array_on_another_gpu_is_refused(emulated_backend):
    model = gpuforest.load("points", "cuda:0")
    with emulated_backend.xp.cuda.Device(1):
        stack, boxes = map(emulated_backend.xp.asarray, (IMAGES, BOXES))
    for images, given in [(stack, BOXES), (list(stack), BOXES), (interface_only(stack), BOXES), (IMAGES, boxes)]:
        with pytest.raises(InputError, match=r"on cuda:1, but the model is on cuda:0"):
            model.predict(images, given)
    assert "image 3: this array is on cuda:1" in str([*model.stream(stack, BOXES, errors="yield")][3])


def test_reading_another_gpu_s_image_would_be_caught(emulated_backend):
    with emulated_backend.xp.cuda.Device(1):
        image = emulated_backend.xp.asarray(IMAGES[0])
    views = emulated_backend.view_images([image], np.array([[0, 0, 9, 9]]))
    with pytest.raises(ValueError, match="on device 1"):
        emulated_backend.crop(views, emulated_backend.upload(np.ones((1, 2), np.complex64)), 2, 2, 1)


def test_the_array_interface_is_enough(model, expected):
    stack, boxes = map(model.backend.upload, (IMAGES, BOXES))
    images, each_one_s = ([interface_only(row) for row in array] for array in (stack, boxes))
    assert_points([model.predict(interface_only(stack), interface_only(boxes))], expected)
    assert_points([model.predict(images[0], each_one_s[0])], expected[:1])
    assert_points([model.predict(images, each_one_s)], expected)
    assert_points(model.stream(iter(images), iter(each_one_s)), expected)


def test_a_list_may_mix_devices_sizes_and_channels(model, expected):
    upload, bgr = model.backend.upload, IMAGES[..., ::-1]
    padded = np.pad(bgr[2], [(0, 9), (0, 5), (0, 1)], "edge")
    images = [upload(bgr[0]), bgr[1], upload(padded), upload(IMAGES[3, ..., 0])]
    wanted = np.r_[expected[:3], model.predict(IMAGES[3, ..., 0], BOXES[3]).points]
    assert_points([model.predict(images, BOXES, color="bgr")], wanted)
    assert_points(model.stream(images, BOXES, color="bgr"), wanted)
    with pytest.raises(InputError, match="image 1: images on a GPU must be uint8"):
        model.predict([images[0], images[0].astype(np.float32)], BOXES[:2])


def test_a_list_of_device_images_stays_on_the_device(emulated_backend):
    model, images = gpuforest.load("points", "cuda"), list(emulated_backend.upload(IMAGES))
    emulated_backend.counts.reset()
    model.predict(images, BOXES)
    assert emulated_backend.counts.bytes_copied < IMAGES[0].nbytes


def on_a_cupy_stream(model, call):
    """The images are written late on a stream of the caller's, and are wiped straight after the call."""
    xp = model.backend.xp
    source, stack = xp.asarray(IMAGES), xp.zeros(IMAGES.shape, np.uint8)
    xp.cuda.Device().synchronize()
    with xp.cuda.Stream(non_blocking=True):
        keep_busy(model.backend)
        stack[...] = source
        results = call(stack)
        stack[...] = 0
        results = [faces.to_host() for faces in results]
    xp.cuda.Device().synchronize()
    return results


def test_the_caller_s_cupy_stream_is_followed(model, expected):
    assert_points(on_a_cupy_stream(model, lambda stack: [model.predict(stack, BOXES)]), expected)
    assert_points(on_a_cupy_stream(model, lambda stack: list(model.stream(list(stack), BOXES))), expected)
    assert_points(on_a_cupy_stream(model, lambda stack: list(model.stream(stack, BOXES))), expected)


def test_a_missing_event_would_be_caught(emulated_backend, monkeypatch):
    model = gpuforest.load("points", "cuda")
    monkeypatch.setattr(Streams, "_order", lambda *arguments: None)
    with pytest.raises(StreamRace, match="has not waited"):
        on_a_cupy_stream(model, lambda stack: [model.predict(stack, BOXES)])
    emulated_backend.xp.cuda.Device().synchronize()


def test_a_result_may_be_dropped_while_its_stream_still_reads_it(model, expected):
    xp, stack = model.backend.xp, model.backend.upload(IMAGES)
    side = xp.cuda.Stream(non_blocking=True)
    with side:
        faces = model.predict(stack, BOXES)
        keep_busy(model.backend)
        points = faces.points.copy()
    del faces
    model.predict(stack[::-1], BOXES)
    with side:
        np.testing.assert_allclose(points.get(), expected, atol=0.3)


def test_the_caller_s_pytorch_stream_is_followed(model, expected, torch):
    source, stack = (torch.tensor(values, device="cuda") for values in (IMAGES, 0 * IMAGES))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        if not is_emulated(model.backend):
            torch.cuda._sleep(200_000_000)
        stack.copy_(source)
        keep_busy(model.backend)
        faces = model.predict(stack, BOXES)
        stack.zero_()
    assert_points([faces], expected)
    torch.cuda.synchronize()


def test_a_stream_of_frames_may_reuse_one_tensor(model, expected, torch):
    sources, frame = [torch.tensor(image, device="cuda") for image in IMAGES], torch.tensor(IMAGES[3], device="cuda")
    torch.cuda.synchronize()

    def camera():
        for source in sources:
            if not is_emulated(model.backend):
                torch.cuda._sleep(50_000_000)
            frame.copy_(source)
            yield frame

    with torch.cuda.stream(torch.cuda.Stream()):
        assert_points(model.stream(camera(), BOXES), expected)
    torch.cuda.synchronize()


def test_memory_does_not_grow_with_the_threads_that_call(model):
    xp, threads = model.backend.xp, 8
    rows = np.arange(2 if is_emulated(model.backend) else 1024) % len(IMAGES)
    stack, pool, start = model.backend.upload(IMAGES[rows]), xp.get_default_memory_pool(), threading.Barrier(threads)
    model.chunk = len(rows) // 2

    def serve(_):
        with xp.cuda.Stream(non_blocking=True):
            model.predict(stack, BOXES[rows]).to_host()

    def taken_by(call):
        xp.cuda.Device().synchronize()
        pool.free_all_blocks()
        xp.empty(1)
        before = pool.total_bytes()
        call()
        return pool.total_bytes() - before

    alone = taken_by(lambda: serve(0))
    with ThreadPoolExecutor(threads) as workers:
        together = taken_by(lambda: list(workers.map(lambda _: serve(start.wait()), range(threads))))
    assert 0 < together < (CHUNKS_AT_ONCE + 2) * alone
