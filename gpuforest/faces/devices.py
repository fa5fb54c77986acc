"""Working on a result's arrays on the device that holds them."""

from collections.abc import Callable
from typing import Any

from gpuforest.backend import Backend, get_backend
from gpuforest.core.arrays import Array
from gpuforest.io.inputs import on_gpu


def backend_of(array: Any) -> Backend:
    if not on_gpu(array):
        return get_backend("cpu")
    return get_backend(f"cuda:{array.__dlpack_device__()[1]}" if hasattr(array, "__dlpack_device__") else "cuda")


def computed_beside(array: Any, compute: Callable[[Backend], Array]) -> Array:
    """The result of `compute` on the array's device, in order with the caller's own work there."""
    backend = backend_of(array)
    with backend.active():
        result = compute(backend)
    return backend.hand_over(result)
