"""The CPU backend: NumPy, and Numba kernels on a pool of threads."""

import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from gpuforest.backend import constants
from gpuforest.backend.base import Backend, Views
from gpuforest.backend.cpu import colour_crop, crop, octaves, patches, planes, reads, scan, trees


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    work_bytes = 8 << 20
    kernels = SimpleNamespace(
        crop=crop.crop,
        colour_crop=colour_crop.colour_crop,
        gradient_planes=planes.gradient_planes,
        face_planes=planes.face_planes,
        box_means=planes.box_means,
        gather=reads.gather,
        differences=reads.differences,
        unfold=reads.unfold,
        sample=reads.sample,
        traverse=trees.traverse,
        halve=octaves.halve,
        scan=scan.scan,
        patches=patches.patches,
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
        """Enough to hide Python's share of the work, unless faces are huge."""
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

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        if len(items) < 2 or hasattr(self._inside, "pool"):
            return [function(item) for item in items]
        with self._one_blas_thread():
            spread = self._pool.map if self.threads > 1 else map
            return list(spread(function, items))

    @contextmanager
    def _one_blas_thread(self) -> Generator[None]:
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
