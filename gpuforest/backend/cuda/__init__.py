"""The CUDA backend: CuPy, and the kernels in the .cu files. Importing it does not import CuPy."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuforest.backend import constants
from gpuforest.backend.base import Views
from gpuforest.backend.cpu import CpuBackend
from gpuforest.backend.cuda.kernels import CudaKernels
from gpuforest.backend.cuda.large_faces import SplitViews, crop_large_faces, split_views
from gpuforest.backend.cuda.launcher import Launcher, address
from gpuforest.backend.cuda.layers import CudaLayers
from gpuforest.backend.cuda.regions import pack_regions
from gpuforest.backend.cuda.self_check import self_check
from gpuforest.backend.cuda.source import joined_source
from gpuforest.backend.cuda.staging import Staging
from gpuforest.backend.cuda.startup import TURING, WHICH_EXTRA, compile_notice, failing_as, find_device
from gpuforest.backend.cuda.streams import Streams
from gpuforest.core.arrays import Array, as_pairs
from gpuforest.core.errors import DeviceError, InputError
from gpuforest.core.geometry import WINDOW_SPAN

MOST_CHUNK_BYTES = 4 << 30  # The largest cards then take longer over a chunk than Python takes to queue it.
CHUNKS_AT_ONCE = 2  # However many threads call. One is prepared on the host while another is on the card.


class CudaBackend(CudaLayers):
    def __init__(self, index: int = 0) -> None:
        """Compile the kernels for one GPU and try them. Raises DeviceError, with the cause, if that fails."""
        self.name, self._index = f"cuda:{index}", index
        self.xp = cupy = find_device(index)
        self._streams, self._turns = Streams(cupy, index), threading.Semaphore(CHUNKS_AT_ONCE)
        self._thread, self._host = threading.local(), CpuBackend()
        with failing_as(f"{self.name} cannot be used"), self.active():
            self._properties = cupy.cuda.runtime.getDeviceProperties(index)
            self._has_tensor_cores = (self._properties["major"], self._properties["minor"]) >= TURING
            if not self._has_tensor_cores and cupy.cuda.runtime.runtimeGetVersion() >= 13_000:
                raise DeviceError(f"CUDA 13 does not support {self.describe()}; {WHICH_EXTRA}")
            self._chunk_bytes = min(MOST_CHUNK_BYTES, self._properties["totalGlobalMem"] // 16)
            self.work_bytes = min(1 << 30, self._chunk_bytes)
            self._staging = Staging(cupy)
            with failing_as(f"the kernels do not compile for {self.describe()}"), compile_notice():
                self._launch = Launcher(cupy, joined_source())
            self.kernels = CudaKernels(self, self._launch, self._properties["multiProcessorCount"])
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

    def chunk(self, face_bytes: int) -> int:
        return max(self._chunk_bytes // face_bytes, 1)

    def active(self) -> AbstractContextManager[Any]:
        return self._streams.active()

    def borrow(self, array: Any) -> Array:
        if hasattr(array, "__dlpack_device__") and (device := array.__dlpack_device__()[1]) != self._index:
            raise InputError(
                f"this array is on cuda:{device}, but the model is on {self.name}; "
                f"move it there, or load the model with device='cuda:{device}'"
            )
        if isinstance(array, self.xp.ndarray):
            return array
        try:
            self._streams.follow_producer(array)
            viewed = self.xp.from_dlpack(array) if hasattr(array, "__dlpack__") else self.xp.asarray(array)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"this {type(array).__name__} cannot be read on {self.name}: {error}") from None
        return self.borrow(viewed)

    def hand_over(self, array: Array) -> Array:
        return self._streams.hand_over(array) if isinstance(array, self.xp.ndarray) else array

    def upload(self, array: np.ndarray) -> Array:
        array = np.asarray(array)
        with self.active():
            target = self.xp.empty(array.shape, array.dtype)
            self._staging.send([array], target)
        return target

    def address(self, array: Array) -> int:
        return address(array)

    def view_images(self, images: list[Array], windows: np.ndarray) -> Views:
        table = np.empty((len(images), constants.VIEW_COLUMNS), np.int64)
        table[:, constants.VIEW_LEFT :] = windows
        on_host = np.array([isinstance(image, np.ndarray) for image in images], bool)
        regions, layouts = pack_regions([image for image in images if isinstance(image, np.ndarray)], windows[on_host])
        with self.active():
            pixels = self.xp.empty(sum(region.nbytes for region in regions), np.uint8)
            self._staging.send(regions, pixels)
        layouts[:, constants.VIEW_ADDRESS] += self.address(pixels)
        table[on_host, : constants.VIEW_LEFT] = layouts
        if on_device := [image for image in images if not isinstance(image, np.ndarray)]:
            table[~on_host, : constants.VIEW_LEFT] = [(self.address(image), *image.strides) for image in on_device]
        return Views(self.upload(table), (pixels, on_device))

    def view_faces(self, images: list[Array], windows: np.ndarray) -> Views:
        return split_views(self, self._host, images, windows)

    def view_around(self, stack: Array, image_index: Array, similarities: Array) -> Views:
        table = self.xp.empty((len(similarities), constants.VIEW_COLUMNS), np.int64)
        images = address(stack), *stack.strides, *stack.shape[1:3]
        faces = self.xp.ascontiguousarray(image_index), as_pairs(similarities), WINDOW_SPAN
        self._launch.per_element("view_around", table, *images, *faces, lanes=constants.VIEW_COLUMNS)
        return Views(table, stack)

    def crop(self, views: Views, transforms: Array, height: int, width: int, channels: int) -> Array:
        crops = super().crop(views, transforms, height, width, channels)
        if isinstance(views, SplitViews):
            crop_large_faces(self, self._host, views, transforms, crops)
        return crops

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with self.active():
            return [self._in_turn(function, item) for item in items]

    def map_on_cores[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        def on_this_device(item: Item) -> Result:
            with self.active():
                return function(item)

        with self.active():
            return self._host.map(on_this_device, items)

    def _in_turn[Item, Result](self, function: Callable[[Item], Result], item: Item) -> Result:
        if getattr(self._thread, "has_turn", False):
            return function(item)
        with self._turns:
            self._thread.has_turn = True
            try:
                return function(item)
            finally:
                self._thread.has_turn = False
