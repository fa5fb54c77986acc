"""Running a kernel whose answer is known, to see that a backend works."""

import numpy as np

from gpuforest.backend.base import Backend
from gpuforest.backend.constants import LEAF_THRESHOLD
from gpuforest.core.arrays import to_host
from gpuforest.core.errors import DeviceError


def self_check(backend: Backend) -> None:
    """Walk a tree of one split from several blocks' worth of sites. A wrong leaf raises DeviceError."""
    pixels = (np.arange(1001) ** 2 % 251).astype(np.uint8)
    sites = np.arange(1000, dtype=np.int32)
    nodes = np.array([[0, 1, 0, 1], [0, 0, LEAF_THRESHOLD, ~0], [0, 0, LEAF_THRESHOLD, ~1]], np.int32)
    with backend.active():
        inputs: list[np.ndarray] = [pixels[None], sites, np.zeros_like(sites)[None], nodes]
        leaves = to_host(backend.traverse(*map(backend.upload, inputs)))
    if wrong := np.count_nonzero(leaves[0, 0] != (pixels[:-1] >= pixels[1:])):
        raise DeviceError(f"the self-check on {backend.name} reached {wrong} wrong leaves of {len(sites)}")
