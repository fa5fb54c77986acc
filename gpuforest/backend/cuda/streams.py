"""Overlapping items of work on a few streams, ordered by events alone."""

import threading
from collections.abc import Callable
from typing import Any

from gpuforest.backend.base import Item, Result

STREAMS = 2


class Streams(threading.local):
    """One thread's side streams.

    CuPy returns freed memory to the pool of the stream that allocated it, and reuses it there at once,
    whoever may still be reading. So the side streams start only after all that their caller has queued, the
    caller goes on only after them, and each thread and calling stream has side streams of its own.
    """

    def __init__(self, cupy: Any) -> None:
        self._cuda = cupy.cuda
        self._sides_of: dict[int, list[Any]] = {}
        self._inside = False

    def map(self, function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
        if self._inside or len(items) < 2:
            return [function(item) for item in items]
        caller = self._cuda.get_current_stream()
        if caller.ptr not in self._sides_of:
            self._sides_of[caller.ptr] = [self._cuda.Stream(non_blocking=True) for _ in range(STREAMS)]
        sides = self._sides_of[caller.ptr]
        for side in sides:
            self._order(caller, side)
        self._inside = True
        try:
            results = []
            for index, item in enumerate(items):
                with sides[index % STREAMS]:
                    results.append(function(item))
            return results
        finally:
            self._inside = False
            for side in sides:
                self._order(side, caller)

    def _order(self, earlier: Any, later: Any) -> None:
        later.wait_event(earlier.record(self._cuda.Event(disable_timing=True)))
