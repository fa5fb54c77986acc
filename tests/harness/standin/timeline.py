"""Devices, streams and events, and the rules of order between them.

Work is done at once, but is deemed unfinished until the host waits for it, as on the slowest GPU imaginable.
Each stream keeps a vector clock: how far it is known to lie behind every other stream.
"""

import itertools
import threading
import weakref
import zlib
from dataclasses import dataclass

from numpy.lib.array_utils import byte_bounds

DEVICE_COUNT = 2


class StreamRace(Exception):
    """On a GPU, the result would depend on timing."""


@dataclass
class Counts:
    launches: int = 0
    """All device work: raw kernels and array operations."""
    kernel_launches: int = 0
    bytes_moved: int = 0
    """The sizes of each launch's arrays, added up. Pixels that are read through a view's address are left out."""
    syncs: int = 0
    """Waits of the host for the device, the hidden ones included."""
    uploads: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    pageable_uploads: int = 0
    """Uploads that bypassed the backend's pinned memory, as by `xp.asarray` or a list used as an index."""

    def reset(self):
        self.__init__()

    @property
    def bytes_copied(self):
        return self.bytes_to_device + self.bytes_to_host


counts = Counts()
_finished = {}
_copies_in_flight = []
_handles = itertools.count(1)
_streams = []
_by_handle = weakref.WeakValueDictionary()
_exposed = weakref.WeakValueDictionary()  # Allocations whose address has been given out.
_lock = threading.RLock()


def _merge(clock, other, lock=_lock):
    with lock:
        for stream, tick in list(other.items()):
            clock[stream] = max(clock.get(stream, 0), tick)


class _Current(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = [[] for _ in range(DEVICE_COUNT)]


_current = _Current()


def current_device():
    return _current.devices[-1]


def get_current_stream():
    entered = _current.streams[current_device()]
    return entered[-1] if entered else _null_streams[current_device()]


class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else getattr(device, "id", device)

    def __enter__(self):
        if not 0 <= self.id < DEVICE_COUNT:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        _current.devices.append(self.id)
        return self

    def __exit__(self, *error):
        _current.devices.pop()

    def synchronize(self):
        for stream in list(_streams):
            if stream.device_id == self.id:
                stream.synchronize()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._clock, self.ptr = {}, next(_handles)
        _by_handle[self.ptr] = self

    @property
    def done(self):
        return all(_finished.get(stream, 0) >= tick for stream, tick in self._clock.items())

    def synchronize(self):
        counts.syncs += 1
        _merge(_finished, self._clock)
        copies, _copies_in_flight[:] = list(_copies_in_flight), []
        for copy in copies:
            event, source, checksum = copy
            if not event.done:
                _copies_in_flight.append(copy)
            elif zlib.crc32(source) != checksum:
                raise StreamRace("pinned memory was changed while a copy from it was in flight")


class _NullStream:
    def __get__(self, instance, owner):
        return _null_streams[current_device()]


class Stream:
    null = _NullStream()

    def __init__(self, non_blocking=False):
        self.ptr, self.device_id = next(_handles), current_device()
        self._clock = {self.ptr: 0}
        self._freed = {}  # Where other streams last used the memory in this stream's pool.
        self._bytes = self._peak_bytes = 0
        _streams.append(self)
        _by_handle[self.ptr] = self

    def __enter__(self):
        if self.device_id != current_device():
            raise RuntimeError(f"this stream belongs to device {self.device_id}, not {current_device()}")
        _current.streams[self.device_id].append(self)
        return self

    def __exit__(self, *error):
        _current.streams[self.device_id].pop()

    def record(self, event=None):
        event = event or Event()
        event._clock = dict(self._clock)
        return event

    def wait_event(self, event):
        _merge(self._clock, event._clock)

    def synchronize(self):
        self.record().synchronize()

    def _advance(self):
        with _lock:
            self._clock[self.ptr] += 1
            return self._clock[self.ptr]

    def _follows(self, stream, tick):
        return self._clock.get(stream, 0) >= tick or _finished.get(stream, 0) >= tick

    def _watch_source(self, source):
        self._advance()
        _copies_in_flight.append((self.record(), source, zlib.crc32(source)))


def record_event(event, stream):
    _by_handle[stream].record(_by_handle[event])


def wait_for_event(stream, event):
    _by_handle[stream].wait_event(_by_handle[event])


_pools = set()


def pool_bytes():
    """What CuPy's pool would have taken since `free_pools`: it keeps each stream's peak for that stream."""
    return sum(stream._peak_bytes for stream in _pools)


def free_pools():
    while _pools:
        stream = _pools.pop()
        stream._peak_bytes = stream._bytes


def allocation_at(address):
    with _lock:
        return next((each for each in list(_exposed.values()) if each.bounds[0] <= address < each.bounds[1]), None)


_null_streams = []
for _index in range(DEVICE_COUNT):
    with Device(_index):
        _null_streams.append(Stream())


class Allocation:
    """The memory behind an array and its views. It returns to the pool of the stream that made it."""

    def __init__(self, values):
        self._values, self._visits = values, {}
        self.stream = stream = get_current_stream()
        self._written = stream.ptr, stream._advance()
        with _lock:
            stream._bytes += values.nbytes
            stream._peak_bytes = max(stream._peak_bytes, stream._bytes)
            _pools.add(stream)
            freed, stream._freed = stream._freed, {}
        if not all(stream._follows(*visit) for visit in freed.items()):
            raise StreamRace("the pool may hand out memory that another stream is still using")

    def expose(self):
        if id(self) not in _exposed:
            self.bounds = byte_bounds(self._values)
            with _lock:
                _exposed[id(self)] = self

    def touch(self, writing=False):
        stream = get_current_stream()
        tick = stream._advance()
        if stream.device_id != self.stream.device_id:
            raise ValueError(f"the array is on device {self.stream.device_id}, but {stream.device_id} is current")
        if not stream._follows(*self._written):
            raise StreamRace("an array is used on a stream that has not waited for the stream that wrote it")
        self._visits[stream.ptr] = tick
        if writing:
            if not all(stream._follows(*visit) for visit in list(self._visits.items())):
                raise StreamRace("an array is overwritten while another stream may still be reading it")
            self._written = stream.ptr, tick

    def __del__(self, merge=_merge, lock=_lock):
        with lock:
            self.stream._bytes -= self._values.nbytes
            merge(self.stream._freed, self._visits)
