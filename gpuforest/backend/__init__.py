"""Choosing a device. Nothing here touches CUDA until a device is asked for."""

import logging
import re
from functools import cache
from importlib.util import find_spec

from gpuforest.backend.base import Backend, Views, Window
from gpuforest.core.errors import DeviceError

__all__ = ["Backend", "Views", "Window", "get_backend"]
logger = logging.getLogger(__name__)


@cache
def get_backend(device: str = "auto") -> Backend:
    """The backend for "auto", "cpu", "cuda" or "cuda:N"."""
    if device == "cpu":
        from gpuforest.backend.cpu import CpuBackend

        return CpuBackend()
    if device == "auto":
        try:
            return get_backend("cuda")
        except DeviceError as reason:
            if find_spec("cupy"):
                logger.warning("Using the CPU: %s", reason)
            return get_backend("cpu")
    if device == "cuda":
        return get_backend("cuda:0")
    if match := re.fullmatch(r"cuda:(\d+)", device):
        from gpuforest.backend.cuda import CudaBackend

        return CudaBackend(int(match[1]))
    raise DeviceError(f"unknown device {device!r}; expected auto, cpu, cuda or cuda:N")
