"""The GPU's network layers against plain array code.

`python -m tests.backend.test_layers` runs awkward sizes on the emulator, for AddressSanitizer to watch.
"""

import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuforest.backend import Backend, Window, get_backend
from gpuforest.backend.cuda import layers
from gpuforest.core.arrays import to_host
from tests.harness import emulator, standin

WIDTHS = st.sampled_from([1, 3, 4, 16, 17, 32, 40, 68, 112])
WINDOWS = st.builds(Window, st.integers(1, 4), st.integers(1, 2), st.integers(1, 2), st.integers(0, 2))
quick = settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)


@pytest.fixture(autouse=True)
def _wide_tiles_from_few_rows(monkeypatch):
    monkeypatch.setattr(layers, "WIDE_ROWS", 70)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def halved(array, half):
    return array.astype(np.float16).astype(np.float32) if half else array


def run(backend, layer, *arguments):
    uploaded = [backend.upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
    return to_host(getattr(backend, layer)(*uploaded))


def plainly(layer, *arguments):
    return getattr(Backend, layer)(get_backend("cpu"), *arguments)


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=tolerance, strict=True)


@quick
@given(
    faces=st.integers(1, 3),
    side=st.integers(7, 12),
    channels=st.sampled_from([1, 3, 4, 8, 20]),
    width=WIDTHS,
    window=WINDOWS,
    switches=st.tuples(*[st.booleans()] * 3),
)
def test_convolution(cuda_backend, faces, side, channels, width, window, switches):
    relu, has_residual, half = switches
    maps, weight = floats(faces, side, side + 1, channels), floats(window.size**2 * channels, width)
    residual = floats(faces, window.outputs(side), window.outputs(side + 1), width) if has_residual else None
    rest = floats(width), window, relu, residual
    expected = plainly("convolve", halved(maps, half), halved(weight, half), *rest)
    assert_close(run(cuda_backend, "convolve", maps, weight, *rest, half), expected)


@quick
@given(faces=st.integers(1, 140), parts=st.integers(1, 4), length=WIDTHS, width=WIDTHS, half=st.booleans())
def test_dense_by_part(cuda_backend, faces, parts, length, width, half):
    inputs, weight, bias = floats(faces, parts, length), floats(parts, length, width), floats(parts, width)
    expected = plainly("dense_by_part", halved(inputs, half), halved(weight, half), bias, True)
    assert_close(run(cuda_backend, "dense_by_part", inputs, weight, bias, True, half), expected)


@pytest.mark.parametrize("half", [False, True])
def test_a_face_gets_the_same_bits_in_any_batch(cuda_backend, half):
    maps, rest = floats(9, 5, 5, 8), (floats(72, 48), floats(48), Window(3, padding=1), False, None, half)
    singly = np.concatenate([run(cuda_backend, "convolve", face[None], *rest) for face in maps])
    np.testing.assert_array_equal(run(cuda_backend, "convolve", maps[::-1], *rest)[::-1], singly)


def test_strided_and_misaligned_maps_are_read_rightly(cuda_backend):
    values, weight, bias = floats(200), floats(4, 8), floats(8)
    on_device = cuda_backend.upload(values), cuda_backend.upload(weight), cuda_backend.upload(bias)
    for key in np.s_[1:101], np.s_[::2]:
        outputs = cuda_backend.convolve(on_device[0][key].reshape(1, 5, 5, 4), *on_device[1:], Window())
        assert_close(outputs.get(), values[key].reshape(1, 5, 5, 4) @ weight + bias)


@quick
@given(count=st.integers(1, 70), narrow=st.sampled_from([2, 4, 8, 16, 20]), width=WIDTHS, scale=st.sampled_from([1, 9]))
def test_attention(cuda_backend, count, narrow, width, scale):
    owners = np.arange(count) % 3
    arguments = scale * floats(2, 3, count, 2 * narrow + width), narrow, (owners >= owners[:, None]).astype(np.float32)
    assert_close(run(cuda_backend, "attend", *arguments), plainly("attend", *arguments), 1e-3 * scale)


SMALL_LAYERS = [
    ("mix", floats(5, 7), floats(3, 7, 33)),
    ("add_enlarged", floats(3, 4, 6, 8), floats(3, 2, 3, 8)),
    ("add_enlarged", floats(3, 4, 6, 5), floats(3, 2, 3, 5)),
    ("interleave", np.arange(630).astype(np.uint8).reshape(2, 3, 7, 15), 128.0, 1 / 64),
    ("round_rows", floats(3, 101), 2.0**-3, 25),
    ("round_rows", floats(5, 64), 2.0**-7, 64, floats(5, 9)),
    ("sigmoid", 30 * floats(3, 101)),
    ("to_bytes", np.float32([*np.linspace(0, 1, 999), np.nan, -0.1])),
]


@pytest.mark.parametrize("call", SMALL_LAYERS, ids=lambda call: call[0])
def test_the_small_layers(cuda_backend, call):
    assert_close(run(cuda_backend, *call), plainly(*call), 1e-5)


@pytest.mark.parametrize(
    "call",
    [
        ("convolve", floats(1, 4, 4, 3), floats(30, 16), floats(16), Window(3)),
        ("convolve", floats(1, 4, 4, 3), floats(3, 16), floats(16), Window(), False, floats(1, 4, 4, 3)),
        ("dense_by_part", floats(2, 3, 4), floats(2, 4, 16), floats(2, 16)),
        ("attend", floats(1, 5, 16), 4, floats(4, 4)),
        ("round_rows", floats(3, 4), 1.0, 4, floats(2, 4)),
        ("mix", floats(5, 8), floats(3, 7, 4)),
        ("add_enlarged", floats(1, 4, 4, 8), floats(1, 2, 2, 4)),
    ],
    ids=lambda call: call[0],
)
def test_arrays_that_do_not_fit_are_refused_before_memory_is_read(cuda_backend, call):
    with pytest.raises(ValueError, match="cannot multiply"):
        run(cuda_backend, *call)


def test_no_layer_strays_out_of_its_memory():
    if reason := emulator.missing_tool():
        pytest.skip(reason)
    process = emulator.run_sanitized("-m", "tests.backend.test_layers")
    assert (process.returncode, process.stdout) == (0, "the layers ran\n"), process.stderr


if __name__ == "__main__":
    sys.modules["cupy"], layers.WIDE_ROWS = standin.make_cupy(), 70
    calls = [*SMALL_LAYERS, ("attend", floats(2, 7, 56), 8, np.ones((7, 7), np.float32))]
    for channels, width, half in [(*sizes, half) for sizes in ((3, 5), (4, 36), (5, 70)) for half in (False, True)]:
        layer = floats(9 * channels, width), floats(width), Window(3, 1, 2, 2), True, floats(2, 5, 7, width), half
        by_part = floats(5, 3, channels), floats(3, channels, width), floats(3, width), False, half
        calls += [("convolve", floats(2, 5, 7, channels), *layer), ("dense_by_part", *by_part)]
    for call in calls:
        run(get_backend("cuda"), *call)
    print("the layers ran")
