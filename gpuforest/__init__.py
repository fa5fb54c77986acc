"""Facial landmarks, their visibility and a mask of the visible face."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuforest.core.errors import GpuforestError
    from gpuforest.core.schemes import Scheme
    from gpuforest.faces import Faces
    from gpuforest.model import Model, load
    from gpuforest.training.run import train

__version__ = "0.2.0"
__all__ = ["Faces", "GpuforestError", "Model", "Scheme", "load", "train"]

# Imported on first use, so that `gpuforest --help` does not wait for NumPy and Numba.
_HOMES = {
    "Faces": "faces",
    "GpuforestError": "core.errors",
    "Model": "model",
    "Scheme": "core.schemes",
    "load": "model",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuforest' has no attribute {name!r}")
    return getattr(import_module(f"gpuforest.{_HOMES[name]}"), name)
