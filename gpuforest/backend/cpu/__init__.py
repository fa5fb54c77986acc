"""The CPU backend: NumPy, and Numba kernels on a pool of threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from gpuforest.backend import constants
from gpuforest.backend.base import Backend, Item, Result, Views, Window
from gpuforest.backend.cpu import attention, crop, planes, products, reads, scan, trees

FEWEST_ROWS = 3  # Fewer would leave most of a tile idle, and BLAS streams the weights better.
_FLOORS = {False: np.float32("-inf"), True: np.float32(0)}


def _require_float32(shapes_fit: bool, inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> None:
    """The products read raw memory, and their weights come from files."""
    if not (shapes_fit and inputs.dtype == weight.dtype == bias.dtype == np.float32):
        raise ValueError(f"cannot multiply {inputs.dtype} {inputs.shape} by {weight.shape} and add {bias.shape}")


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    work_bytes = 8 << 20
    kernels = SimpleNamespace(
        crop=crop.crop,
        gradient_planes=planes.gradient_planes,
        face_planes=planes.face_planes,
        box_means=planes.box_means,
        gather=reads.gather,
        differences=reads.differences,
        unfold=reads.unfold,
        sample=reads.sample,
        traverse=trees.traverse,
        scan=scan.scan,
        fuse_mask=trees.fuse_mask,
        vote=trees.vote,
        find_modes=trees.find_modes,
    )

    def __init__(self) -> None:
        self.threads: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self._blas = ThreadpoolController().select(user_api="blas")
        np.empty(30 << 20, np.uint8)  # Once it has freed so large a block, glibc recycles smaller ones.
        self._start_pool()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_pool)

    def _start_pool(self) -> None:
        self._inside = threading.local()
        self._pool = ThreadPoolExecutor(self.threads, "gpuforest", lambda: setattr(self._inside, "pool", True))
        self._lock = threading.Lock()
        self._callers = 0
        self._blas_limit: Any = None

    def describe(self) -> str:
        return f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"

    def chunk(self, face_bytes: int) -> int:
        """Enough to hide Python's share of the work, and whole tiles of the products, unless faces are huge."""
        if face_bytes >= self.work_bytes:
            return 4
        return 72 if 64 * face_bytes <= self.work_bytes else 36

    def upload(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(array, order="C")

    def address(self, array: np.ndarray) -> int:
        return array.ctypes.data

    def view_images(self, images: list[np.ndarray], windows: np.ndarray) -> Views:
        table = np.empty((len(images), constants.VIEW_COLUMNS), np.int64)
        layouts = [(self.address(image), *image.strides) for image in images]
        table[:, : constants.VIEW_LEFT] = np.reshape(layouts, (-1, constants.VIEW_LEFT))
        table[:, constants.VIEW_LEFT :] = windows
        return Views(table, images)

    def convolve(
        self, maps: np.ndarray, weight: np.ndarray, bias: np.ndarray, window: Window, relu: bool = False
    ) -> np.ndarray:
        if len(bias) < products.LANES or maps.shape[1] * maps.shape[2] < FEWEST_ROWS:
            return super().convolve(maps, weight, bias, window, relu)
        _require_float32(
            maps.ndim == 4 and weight.shape == (window.size**2 * maps.shape[3], *bias.shape),
            maps,
            weight,
            bias,
        )
        outputs = np.empty((len(maps), *map(window.outputs, maps.shape[1:3]), len(bias)), np.float32)
        products.convolve(*map(np.ascontiguousarray, (maps, weight, bias)), *window, _FLOORS[relu], outputs)
        return outputs

    def dense_by_part(self, inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool = False) -> np.ndarray:
        if bias.shape[-1] < products.LANES:
            return super().dense_by_part(inputs, weight, bias, relu)
        _require_float32(
            weight.shape == (*inputs.shape[1:], bias.shape[-1]) and bias.shape == weight.shape[::2],
            inputs,
            weight,
            bias,
        )
        outputs = np.empty((len(inputs), *bias.shape), np.float32)
        products.dense_by_part(*map(np.ascontiguousarray, (inputs, weight, bias)), _FLOORS[relu], outputs)
        return outputs

    def attend(self, tokens: np.ndarray, narrow: int, allowed: np.ndarray) -> np.ndarray:
        count, width = tokens.shape[-2], tokens.shape[-1] - 2 * narrow
        if width < products.LANES:
            return super().attend(tokens, narrow, allowed)
        outputs = np.empty((*tokens.shape[:-1], width), np.float32)
        groups = np.ascontiguousarray(tokens, np.float32).reshape(-1, *tokens.shape[-2:])
        attention.attend(groups, narrow, allowed.reshape(count, count), outputs.reshape(-1, count, width))
        return outputs

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if hasattr(self._inside, "pool"):
            return [function(item) for item in items]
        with self._one_blas_thread():
            spread = self._pool.map if len(items) > 1 and self.threads > 1 else map
            return list(spread(function, items))

    @contextmanager
    def _one_blas_thread(self) -> Iterator[None]:
        """BLAS's own threads would fight the pool's. Its limit is global, so the last caller restores it."""
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._blas_limit = self._blas.limit(limits=1)
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if self._callers == 0:
                    self._blas_limit.restore_original_limits()
