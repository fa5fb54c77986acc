"""The stand-in's `cupy.cuda`, and its raw kernels."""

import weakref
from types import SimpleNamespace

import numpy as np

from gpuforest.backend.constants import (
    VIEW_ADDRESS,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_PIXEL_STEP,
    VIEW_RIGHT,
    VIEW_ROW_STEP,
    VIEW_TOP,
)
from tests.harness import emulator
from tests.harness.standin import timeline
from tests.harness.standin.array import ndarray, operand, pinned_buffers

MOST_BLOCKS, MOST_THREADS = 2**31 - 1, 1024


class RawModule:
    def __init__(self, code, *, options=()):
        self._code, self._program = code, None

    def get_function(self, name):
        self._program = self._program or emulator.Program(self._code)
        return RawKernel(self._program, name)


class RawKernel:
    """Like CuPy's, it checks no argument against the kernel, and passes Python's numbers as 64 bits."""

    def __init__(self, program, name):
        self._program, self._name = program, name

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        if not (1 <= blocks <= MOST_BLOCKS and 1 <= threads <= MOST_THREADS):
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: {blocks} blocks of {threads} threads")
        if self._name in ("crop", "colour_crop", "halve", "scan_luma"):
            views = operand(args[1]).reshape(-1, VIEW_COLUMNS)
            _touch_viewed(views[views[:, VIEW_RIGHT] >= 0])
        self._program.launch(self._name, blocks, threads, [_as_bytes(value) for value in args])
        timeline.counts.launches += 1
        timeline.counts.kernel_launches += 1
        timeline.counts.bytes_moved += sum(value.nbytes for value in args if isinstance(value, ndarray))


def _touch_viewed(views):
    """These kernels read through addresses in a table, which no check of its arguments sees."""
    corners = views[:, VIEW_TOP] * views[:, VIEW_ROW_STEP] + views[:, VIEW_LEFT] * views[:, VIEW_PIXEL_STEP]
    end = 0
    for address in np.unique(views[:, VIEW_ADDRESS] + corners).tolist():
        if address >= end:
            if (allocation := timeline.allocation_at(address)) is None:
                raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS: a view lies in no array on the device")
            allocation.touch()
            end = allocation.bounds[1]


def _as_bytes(value):
    values = operand(value)
    return (np.uint64(value.data.ptr) if isinstance(value, ndarray) else np.asarray(values)).tobytes()


def alloc_pinned_memory(size):
    memory = np.empty(size, np.uint8)
    address = memory.ctypes.data
    pinned_buffers[address] = weakref.ref(memory, lambda _: pinned_buffers.pop(address, None))
    return memory


def _properties(device):
    return {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "multiProcessorCount": 2,
        "totalGlobalMem": 1 << 30,
    }


def make_namespace():
    runtime = SimpleNamespace(
        getDevice=timeline.current_device,
        getDeviceCount=lambda: timeline.DEVICE_COUNT,
        getDeviceProperties=_properties,
        runtimeGetVersion=lambda: 13_000,
        eventRecord=timeline.record_event,
        streamWaitEvent=timeline.wait_for_event,
    )
    return SimpleNamespace(
        Device=timeline.Device,
        Event=timeline.Event,
        Stream=timeline.Stream,
        alloc_pinned_memory=alloc_pinned_memory,
        get_current_stream=timeline.get_current_stream,
        runtime=runtime,
    )
