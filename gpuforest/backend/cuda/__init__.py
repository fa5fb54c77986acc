"""The CUDA backend: CuPy, and the kernels in the .cu files. Importing it does not import CuPy."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuforest.backend import constants
from gpuforest.backend.base import Item, Result, Views
from gpuforest.backend.cuda.kernels import CudaKernels
from gpuforest.backend.cuda.launcher import Launcher
from gpuforest.backend.cuda.layers import CudaLayers
from gpuforest.backend.cuda.regions import pack_regions
from gpuforest.backend.cuda.self_check import self_check
from gpuforest.backend.cuda.source import joined_source
from gpuforest.backend.cuda.staging import Staging
from gpuforest.backend.cuda.startup import compile_notice, failing_as, find_device
from gpuforest.backend.cuda.streams import Streams
from gpuforest.core.arrays import Array
from gpuforest.core.errors import DeviceError


class CudaBackend(CudaLayers):
    def __init__(self, index: int = 0) -> None:
        """Compile the kernels for one GPU and try them. Raises DeviceError, with the cause, if that fails."""
        self.name, self._index = f"cuda:{index}", index
        self.xp = cupy = find_device(index)
        with failing_as(f"{self.name} cannot be used"), self.active():
            self._properties = cupy.cuda.runtime.getDeviceProperties(index)
            self._has_tensor_cores = (self._properties["major"], self._properties["minor"]) >= (7, 5)
            self.work_bytes = min(1 << 30, self._properties["totalGlobalMem"] // 16)
            self._staging, self._streams = Staging(cupy), Streams(cupy)
            with failing_as(f"the kernels do not compile for {self.describe()}"), compile_notice():
                self._launch = Launcher(cupy, joined_source())
            self.kernels = CudaKernels(self._launch, self._properties["multiProcessorCount"])
            with failing_as(f"a kernel does not run on {self.describe()}"):
                self_check(self)
            # The plain CuPy wheel has no cuBLAS, and would fail only at a model's first product.
            with failing_as("cuBLAS does not work; CuPy's `ctk` extra installs it"):
                ones = cupy.ones((2, 2), np.float32)
                if float((ones @ ones)[0, 0]) != 2:
                    raise DeviceError(f"a matrix product on {self.name} came out wrong")

    def describe(self) -> str:
        card = self._properties
        memory = card["totalGlobalMem"] / 2**30
        return f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory:.0f} GiB"

    def active(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self._index)

    def upload(self, array: np.ndarray) -> Array:
        array = np.asarray(array)
        with self.active():
            target = self.xp.empty(array.shape, array.dtype)
            self._staging.send([array], target)
        return target

    def address(self, array: Array) -> int:
        return array.data.ptr

    def view_images(self, images: list[np.ndarray], windows: np.ndarray) -> Views:
        regions, table = pack_regions(images, windows)
        with self.active():
            pixels = self.xp.empty(sum(region.nbytes for region in regions), np.uint8)
            self._staging.send(regions, pixels)
        table[:, constants.VIEW_ADDRESS] += self.address(pixels)
        return Views(self.upload(table), pixels)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Items run on different streams, so none may use a device array that another one made."""
        with self.active():
            return self._streams.map(function, list(items))
