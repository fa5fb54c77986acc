"""Ordering our work with the caller's, by events alone.

CuPy keeps freed memory for the stream that allocated it, so a stream for each thread or caller would multiply the
memory in use. All work therefore goes to the device's default stream. A chunk fills the card by itself.
"""

import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

from gpuforest.core.arrays import Array


class Streams(threading.local):
    def __init__(self, cupy: Any, device: int) -> None:
        self._cuda, self._device = cupy.cuda, device
        self._callers: set[int] | None = None  # The other streams that this thread's call has to do with.

    @contextmanager
    def active(self) -> Generator[None]:
        """Work in here follows what the caller has queued, and comes before what it queues next."""
        with self._cuda.Device(self._device):
            caller, own, outer = self._cuda.get_current_stream().ptr, self._cuda.Stream.null, self._callers
            callers = self._callers = set() if outer is None else outer
            try:
                self._follow(caller)
                with own:
                    yield
            finally:
                self._callers = outer
                for stream in callers if outer is None else {caller}:
                    self._order(own.ptr, stream)

    def follow_producer(self, array: Any) -> None:
        """Treat the stream that another library uses for this array as one of the caller's."""
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(array, torch.Tensor):
            self._follow(torch.cuda.current_stream(array.device).cuda_stream)
        elif stream := getattr(array, "__cuda_array_interface__", {}).get("stream"):
            self._follow(stream)

    def hand_over(self, array: Array) -> Array:
        """One of our arrays for the caller's stream, whose memory we must not reuse while that reads it."""
        with self._cuda.Device(self._device):
            caller, own = self._cuda.get_current_stream().ptr, self._cuda.Stream.null.ptr
            if caller == own:
                return array
            copy = array.copy()
            self._order(caller, own)
            return copy

    def _follow(self, stream: int) -> None:
        assert self._callers is not None
        self._callers.add(stream)
        self._order(stream, self._cuda.Stream.null.ptr)

    def _order(self, earlier: int, later: int) -> None:
        if earlier != later:
            event = self._cuda.Event(disable_timing=True)
            self._cuda.runtime.eventRecord(event.ptr, earlier)
            self._cuda.runtime.streamWaitEvent(later, event.ptr)
