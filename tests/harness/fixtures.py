"""Backends for tests. tests/conftest.py imports these.

While `cuda_backend` or `emulated_backend` is in use, the devices "cuda" and "auto" give that backend.
"""

import sys

import pytest

from gpuforest.backend import get_backend
from gpuforest.backend.cuda.startup import find_device
from gpuforest.core.errors import DeviceError
from tests.harness import emulator, standin

__all__ = ["backend", "cuda_backend", "emulated_backend", "gpu_backend", "standin_cupy"]
_CUDA = ["emulated", pytest.param("gpu", marks=pytest.mark.gpu)]


@pytest.fixture
def standin_cupy(monkeypatch):
    """The stand-in, which `import cupy` gives until the test ends."""
    if reason := emulator.missing_tool():
        pytest.skip(reason)
    cupy = standin.make_cupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    get_backend.cache_clear()
    yield cupy
    get_backend.cache_clear()


@pytest.fixture
def emulated_backend(standin_cupy):
    """The real CUDA backend on the stand-in. Its `counts` start at 0: see `standin.Counts`."""
    emulated = get_backend("cuda")
    emulated.counts = standin.counts
    emulated.counts.reset()
    return emulated


@pytest.fixture
def gpu_backend():
    """Only the lack of CuPy or of a card skips: kernels that fail on a card fail the test."""
    try:
        find_device(0)
    except DeviceError as reason:
        pytest.skip(f"no GPU: {reason}")
    return get_backend("cuda")


@pytest.fixture(params=_CUDA)
def cuda_backend(request):
    return request.getfixturevalue(f"{request.param}_backend")


@pytest.fixture(params=["cpu", *_CUDA])
def backend(request):
    return get_backend("cpu") if request.param == "cpu" else request.getfixturevalue(f"{request.param}_backend")
