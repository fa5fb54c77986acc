"""Running kernels whose answers are known, to see that a backend works."""

import numpy as np

from gpuforest.backend.base import Backend, Window
from gpuforest.backend.constants import LEAF_THRESHOLD
from gpuforest.core.arrays import to_host
from gpuforest.core.errors import DeviceError


def self_check(backend: Backend) -> None:
    """A wrong answer raises DeviceError."""
    _check_walks(backend)
    _check_products(backend)


def _check_products(backend: Backend) -> None:
    """Small whole numbers are exact in float16, so the tensor cores must match NumPy to the last digit."""
    random = np.random.default_rng(0)
    maps, weight, bias = (random.integers(-9, 10, shape).astype(np.float32) for shape in ((1, 5, 7, 20), (20, 36), 36))
    with backend.active():
        on_device = backend.upload(maps), backend.upload(weight), backend.upload(bias)
        outputs = to_host(backend.convolve(*on_device, Window(), half=True))
    if wrong := np.count_nonzero(outputs != maps @ weight + bias):
        raise DeviceError(f"the self-check on {backend.name} made {wrong} wrong sums of {outputs.size}")


def _check_walks(backend: Backend) -> None:
    """Walk a tree of one split from several blocks' worth of sites."""
    pixels = (np.arange(1001) ** 2 % 251).astype(np.uint8)
    sites = np.arange(1000, dtype=np.int32)
    nodes = np.array([[0, 1, 0, 1], [0, 0, LEAF_THRESHOLD, ~0], [0, 0, LEAF_THRESHOLD, ~1]], np.int32)
    with backend.active():
        inputs: list[np.ndarray] = [pixels[None], sites, np.zeros_like(sites)[None], nodes]
        leaves = to_host(backend.traverse(*map(backend.upload, inputs)))
    if wrong := np.count_nonzero(leaves[0, 0] != (pixels[:-1] >= pixels[1:])):
        raise DeviceError(f"the self-check on {backend.name} reached {wrong} wrong leaves of {len(sites)}")
