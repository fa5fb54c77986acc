"""Uploads, views of images and maps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuforest.backend import constants, get_backend
from gpuforest.backend.cuda.staging import Ring, Staging
from gpuforest.core import geometry
from gpuforest.core.arrays import as_complex, to_host
from tests.backend import cases, oracle
from tests.harness.standin import StreamRace

VIEW_BYTES = 8 * constants.VIEW_COLUMNS
BLOCK = np.arange(4 * 5 * 6).reshape(4, 5, 6)


@pytest.mark.parametrize(
    "array",
    [
        BLOCK,
        BLOCK.T,
        BLOCK[::-1, ::2],
        BLOCK[:0],
        BLOCK > 7,
        BLOCK.astype(np.complex64),
        np.array(2.5, np.float32),
    ],
)
def test_upload_keeps_values_of_any_layout(backend, array):
    uploaded = backend.upload(array)
    assert uploaded.flags.c_contiguous
    np.testing.assert_array_equal(to_host(uploaded), array, strict=True)


def test_upload_is_pinned_and_does_not_wait(emulated_backend):
    source = np.zeros(1000, np.int32)
    uploads = []
    for value in range(50):
        source[:] = value
        uploads.append(emulated_backend.upload(source))
    counts = emulated_backend.counts
    assert (counts.syncs, counts.pageable_uploads, counts.bytes_to_device) == (0, 0, 50 * source.nbytes)
    assert [set(upload.tolist()) for upload in uploads] == [{value} for value in range(50)]


def send_through_a_small_ring(backend):
    rng = np.random.default_rng(0)
    backend._staging = Staging(backend.xp, capacity=4096)
    arrays = [cases.noise(rng, *rng.integers(1, [4, 9, 900]))[..., ::-1] for _ in range(40)]
    for array, uploaded in zip(arrays, backend.map(backend.upload, arrays), strict=True):
        np.testing.assert_array_equal(uploaded.get(), array)


def test_more_than_the_ring_holds_arrives_whole(cuda_backend, monkeypatch):
    monkeypatch.setattr(cuda_backend, "_staging", None)
    send_through_a_small_ring(cuda_backend)


def test_reusing_the_ring_without_waiting_would_be_caught(emulated_backend, monkeypatch):
    reserve = Ring._reserve
    monkeypatch.setattr(Ring, "_reserve", lambda self, size: self._in_flight.clear() or reserve(self, size))
    with pytest.raises(StreamRace, match="in flight"):
        send_through_a_small_ring(emulated_backend)


@pytest.mark.parametrize(
    ("windows", "pixels"),
    [
        ([[10, 20, 19, 24]], 50),
        ([[0, 0, 9, 9], [190, 90, 199, 99]], 200),
        ([[0, 0, 149, 99], [50, 0, 199, 99]] * 20, 200 * 100),
    ],
)
@pytest.mark.parametrize(("layout", "channels"), [("rgb", 3), ("bgr", 3), ("rgba", 3), ("grey", 1)])
def test_only_the_faces_pixels_are_sent_and_only_once(emulated_backend, windows, pixels, layout, channels):
    image = cases.LAYOUTS[layout](cases.noise(np.random.default_rng(0), 100, 200, 3))
    images, windows = [image[:] for _ in windows], np.array(windows)
    views = emulated_backend.view_images(images, windows)
    counts = emulated_backend.counts
    assert counts.bytes_to_device == pixels * channels + VIEW_BYTES * len(windows)
    assert (counts.uploads, counts.syncs) == (2, 0)
    transforms = np.stack([np.full(len(windows), 3), windows[:, 0] + 1j * windows[:, 1] - 2], 1).astype(np.complex64)
    crops = emulated_backend.crop(views, emulated_backend.upload(transforms), 3, 5, 3)
    np.testing.assert_array_equal(crops.get(), oracle.crop(images, windows, transforms, 3, 5, 3))


@pytest.mark.parametrize("key", [np.s_[:], np.s_[..., ::-1], np.s_[::-1, ::-1]])
def test_a_stack_on_the_device_is_read_in_place(backend, key):
    images, windows, transforms, *shape = cases.crop(np.random.default_rng(0), faces=4)
    stack, index = np.stack([image[:70] for image in images[:2]]), np.array([1, 0, 0, 1])
    with backend.active():
        views = backend.view_stack(backend.upload(stack)[key], backend.upload(index), backend.upload(windows))
        crops = to_host(backend.crop(views, backend.upload(transforms), *shape))
    np.testing.assert_array_equal(crops, oracle.crop(stack[key][index], windows, transforms, *shape))


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, ::-1, ::2, ::-1]])
def test_the_windows_of_faces_in_a_stack_are_those_of_the_host(backend, key):
    random = np.random.default_rng(0)
    pairs = (random.normal(30, 40, (300, 2, 2)) * [[0.2], [1]]).astype(np.float32)
    pairs.reshape(-1)[random.choice(pairs.size, 40)] = [np.nan, np.inf, -np.inf, 1e9, -3e9] * 8
    similarities, index = as_complex(pairs), random.integers(3, size=len(pairs))
    with backend.active(), np.errstate(invalid="ignore"):
        stack = backend.upload(cases.noise(random, 3, 50, 70, 3))[key]
        regions = backend.upload(geometry.windows(similarities, np.array([stack.shape[1:3]])))
        views = backend.view_around(stack, backend.upload(index), backend.upload(similarities))
        wanted = backend.view_stack(stack, backend.upload(index), regions)
    np.testing.assert_array_equal(to_host(views.table), to_host(wanted.table))


def nested_sums(backend):
    with backend.active():
        ones = backend.xp.ones(3, np.int64)

        def tens(ten):
            return sum(backend.map(lambda unit: ones * backend.upload(np.array(10 * ten + unit)), range(3)))

        return backend.xp.stack(backend.map(tens, iter(range(5))))[:, 0]


def test_map_keeps_order_and_nests(backend):
    assert to_host(nested_sums(backend)).tolist() == [3, 33, 63, 93, 123]


def test_map_serves_several_threads(cuda_backend):
    with ThreadPoolExecutor(3) as pool:
        sums = list(pool.map(lambda _: nested_sums(cuda_backend).tolist(), range(6)))
    assert sums == [[3, 33, 63, 93, 123]] * 6


def test_map_makes_the_host_wait_for_nothing(emulated_backend):
    for _ in range(3):
        nested_sums(emulated_backend)
    assert emulated_backend.counts.syncs == 0


def test_a_second_gpu_is_used_only_while_active(standin_cupy):
    second = get_backend("cuda:1")
    assert nested_sums(second).device.id == second.upload(BLOCK).device.id == 1
    assert standin_cupy.cuda.runtime.getDevice() == 0
    maps = second.upload(np.zeros((1, 2, 2, 1), np.float32))
    with pytest.raises(TypeError, match="on device 0; got one on device 1"):
        second.unfold(maps, 1)
