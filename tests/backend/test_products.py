"""The CPU's direct products against the array code that a GPU runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import Backend, Window, get_backend

CPU = get_backend("cpu")
WIDTHS = st.sampled_from([3, 8, 16, 17, 32, 40, 50])
quick = settings(derandomize=True, max_examples=60, deadline=None)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


@quick
@given(st.integers(1, 3), st.integers(7, 12), st.integers(1, 5), WIDTHS, st.booleans(), st.data())
def test_convolution(faces, side, channels, width, relu, data):
    window = Window(
        *data.draw(st.tuples(st.integers(2, 4), st.integers(1, 2), st.integers(1, 2), st.integers(0, 2)) | st.just(()))
    )
    arguments = (
        floats(faces, side, side + 1, channels),
        floats(window.size**2 * channels, width),
        floats(width),
        window,
        relu,
    )
    np.testing.assert_allclose(CPU.convolve(*arguments), Backend.convolve(CPU, *arguments), atol=1e-4)


@quick
@given(st.integers(1, 26), st.integers(1, 4), st.integers(1, 20), WIDTHS, st.booleans())
def test_dense_by_part(faces, parts, length, width, relu):
    inputs, weight, bias = floats(faces, parts, length), floats(parts, length, width), floats(parts, width)
    expected = np.einsum("fpk,pkn->fpn", inputs, weight) + bias
    np.testing.assert_allclose(
        CPU.dense_by_part(inputs, weight, bias, relu), expected.clip(0 if relu else -99), atol=1e-4
    )


@quick
@given(st.integers(1, 40), st.integers(1, 8), WIDTHS, st.sampled_from([1, 3, 30]))
def test_attention(count, narrow, width, scale):
    tokens, owners = scale * floats(2, count, 2 * narrow + width), np.arange(count) % 3
    allowed = (owners == owners[:, None]).astype(np.float32)
    np.testing.assert_allclose(
        CPU.attend(tokens, narrow, allowed), Backend.attend(CPU, tokens, narrow, allowed), atol=1e-3 * scale
    )


def test_weights_that_do_not_fit_are_refused_before_memory_is_read():
    with pytest.raises(ValueError, match="cannot multiply"):
        CPU.convolve(floats(1, 4, 4, 3), floats(30, 16), floats(16), Window(3))
    with pytest.raises(ValueError, match="cannot multiply"):
        CPU.dense_by_part(floats(2, 3, 4), floats(2, 4, 16), floats(2, 16))
