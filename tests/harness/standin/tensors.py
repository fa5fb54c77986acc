"""As much of PyTorch as tells whether its CUDA tensors and streams are treated rightly."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from tests.harness.standin import timeline


class _Current(threading.local):
    stream = None  # As in PyTorch, it is each thread's own, and CuPy does not know of it.


_current = _Current()


def _current_stream(device=None):
    return _current.stream or timeline.Stream.null


class Tensor:
    def __init__(self, array):
        self._array, self.device = array, array.device.id

    def copy_(self, other):
        with _current_stream():
            self._array[...] = other._array

    def zero_(self):
        with _current_stream():
            self._array[...] = 0

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        event = _current_stream().record()
        timeline.wait_for_event(stream, event.ptr)
        return self._array.__dlpack__()


@contextmanager
def _on(stream):
    before, _current.stream = _current.stream, stream
    try:
        yield
    finally:
        _current.stream = before


def make_torch(cupy):
    """A module to put in `sys.modules["torch"]`."""
    cuda = SimpleNamespace(
        Stream=timeline.Stream,
        stream=_on,
        current_stream=lambda device: SimpleNamespace(cuda_stream=_current_stream().ptr),
        synchronize=lambda: timeline.Device().synchronize(),
    )
    return SimpleNamespace(Tensor=Tensor, cuda=cuda, tensor=lambda values, device: Tensor(cupy.asarray(values)))
