"""The layers' products, whose float sums agree with the oracle only to within rounding."""

import numpy as np
import pytest

from gpuforest.arrays import to_host
from gpuforest.backend import Window
from tests.backend import oracle

WIDTHS = [1, 7, 8, 15, 16, 17, 33, 70]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_close(outputs, sums, relu):
    assert outputs.dtype == np.float32
    assert outputs.flags.c_contiguous
    assert outputs.shape == sums.shape
    np.testing.assert_allclose(to_host(outputs), np.maximum(sums, 0) if relu else sums, atol=1e-4)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("window", [Window(), Window(3, 1, 1, 1), Window(3, 2, 2, 2), Window(5)], ids=str)
def test_convolve(backend, window, relu):
    for faces, width in enumerate(WIDTHS):
        maps, weight, bias = normal(faces % 3, 5, 7, 3), normal(3 * window.size**2, width), normal(width)
        with backend.active():
            outputs = backend.convolve(*map(backend.upload, (maps, weight, bias)), window, relu)
        assert_close(outputs, oracle.unfold(maps, *window) @ weight.astype(float) + bias, relu)


@pytest.mark.parametrize("relu", [False, True])
def test_dense_by_part(backend, relu):
    for faces, width in enumerate(WIDTHS):
        inputs, weight, bias = normal(faces, 3, 11), normal(3, 11, width), normal(3, width)
        with backend.active():
            outputs = backend.dense_by_part(*map(backend.upload, (inputs, weight, bias)), relu)
        assert_close(outputs, np.einsum("fpk,pkn->fpn", inputs, weight.astype(float)) + bias, relu)
