"""Copies to the device through rings of pinned memory, so that the host need not wait for them."""

from collections import deque
from collections.abc import Iterable, Iterator
from queue import LifoQueue
from typing import Any

import numpy as np

RINGS = 3  # So many threads can copy at once. With one, a long copy would hold up the others' kernels.
RING_BYTES = 32 << 20
ALIGNMENT = 256


class Staging:
    def __init__(self, cupy: Any, capacity: int = RING_BYTES) -> None:
        self._free: LifoQueue[Ring] = LifoQueue()
        for _ in range(RINGS):
            self._free.put(Ring(cupy, capacity))

    def send(self, parts: Iterable[np.ndarray], target: Any) -> None:
        """Lay host arrays of any strides end to end in `target`, each in C order, on the current stream.

        They may be changed as soon as this returns. It waits for the device only if a whole ring is in flight.
        """
        ring = self._free.get()
        try:
            ring.send(parts, target)
        finally:
            self._free.put(ring)


class Ring:
    """It serves one thread at a time."""

    def __init__(self, cupy: Any, capacity: int) -> None:
        self._cupy = cupy
        self._ring = np.frombuffer(cupy.cuda.alloc_pinned_memory(capacity), np.uint8, capacity)
        self._piece_bytes = capacity // 4  # The host fills one piece while others cross the bus.
        self._head = 0  # Positions only grow; a position's byte is `position % capacity`.
        self._in_flight: deque[tuple[int, Any]] = deque()  # Where each piece starts, and the event of its copy.

    def send(self, parts: Iterable[np.ndarray], target: Any) -> None:
        stream, sent = self._cupy.cuda.get_current_stream(), 0
        for piece, size in self._pieces(parts):
            start = self._reserve(size)
            pinned, filled = self._ring[start % len(self._ring) :], 0
            for part in piece:
                np.copyto(np.ndarray(part.shape, part.dtype, pinned, filled), part)
                filled += part.nbytes
            (target.data + sent).copy_from_host_async(pinned.ctypes.data, size, stream)
            self._in_flight.append((start, stream.record(self._cupy.cuda.Event(disable_timing=True))))
            sent += size

    def _pieces(self, parts: Iterable[np.ndarray]) -> Iterator[tuple[list[np.ndarray], int]]:
        """Small parts share a copy, and large ones are cut into several."""
        piece: list[np.ndarray] = []
        size = 0
        for whole in parts:
            for part in _cut(whole, self._piece_bytes):
                if size + part.nbytes > self._piece_bytes:
                    yield piece, size
                    piece, size = [], 0
                piece.append(part)
                size += part.nbytes
        if size:
            yield piece, size

    def _reserve(self, size: int) -> int:
        """The position of `size` bytes in a row that no copy is reading."""
        capacity = len(self._ring)
        start = self._head + -self._head % ALIGNMENT
        if start % capacity + size > capacity:
            start += -start % capacity
        self._head = start + size
        while self._in_flight:
            oldest, copied = self._in_flight[0]
            if not copied.done:
                if oldest + capacity >= self._head:
                    break
                copied.synchronize()
            self._in_flight.popleft()
        return start


def _cut(array: np.ndarray, most_bytes: int) -> Iterator[np.ndarray]:
    """Views of at most `most_bytes` that follow each other in C order."""
    if array.nbytes <= most_bytes:
        yield array
    elif rows := most_bytes // (array.nbytes // len(array)):
        for first in range(0, len(array), rows):
            yield array[first : first + rows]
    else:
        for row in array:
            yield from _cut(row, most_bytes)
