"""The stand-in computes what NumPy does, and refuses or counts what differs on a GPU."""

import inspect
import operator
from types import SimpleNamespace

import numpy as np
import pytest

from tests.harness.standin import StreamRace, array, counts, cuda, functions, make_cupy, timeline

xp = make_cupy()
HOST = np.arange(12, dtype=np.float32).reshape(3, 4) % 5


def scattered(xp, a):
    sums = xp.zeros(5, np.float32)
    xp.add.at(sums, a.astype(np.int32).ravel(), a.ravel())
    return sums


def in_place(xp, a):
    a[xp.arange(2), xp.arange(2)] = a[2, :2]
    a[1] *= 2
    assert xp.maximum(a, 1, out=a) is a
    return a


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, a: (a.view(np.complex64) @ a.view(np.complex64).conj().T * 1j).imag,
        lambda xp, a: xp.stack([a, -a]) @ a.T,
        lambda xp, a: xp.take_along_axis(a, xp.argsort(a, axis=1, kind="stable"), axis=1).cumsum(1),
        lambda xp, a: xp.where(np.float32(2) < a, np.float32(3) * a, 0.5).clip(1, None),
        lambda xp, a: xp.concatenate([a, xp.take(a, a.argmax(1) % 3, axis=0)], axis=1),
        lambda xp, a: np.sum(a, axis=0, keepdims=True) / a.max(),
        lambda xp, a: xp.einsum("ij,kj->ik", a, a) + xp.linalg.norm(a, axis=1),
        lambda xp, a: xp.full((2,), a[1, 2], np.float32) + xp.arange(1, 5, 2, dtype=np.int16),
        scattered,
        in_place,
    ],
)
def test_results_are_numpys_and_need_no_sync(compute):
    counts.reset()
    result = compute(xp, xp.asarray(HOST))
    assert counts.syncs == 0 < counts.launches
    np.testing.assert_array_equal(result.get(), compute(np, HOST.copy()), strict=True)


@pytest.mark.parametrize(
    "compute",
    [
        lambda a: a + HOST,
        lambda a: HOST * a,
        lambda a: np.asarray(a),
        lambda a: HOST[a.astype(np.int64)],
        lambda a: a.__setitem__(0, HOST[0]),
        lambda a: xp.sum(HOST),
        lambda a: xp.concatenate([a, HOST]),
        lambda a: xp.asarray([a, a]),
        lambda a: xp.zeros(a.argmax()),
        lambda a: range(a.argmax()),
        lambda a: xp.add(a, a, where=a > 0),
        lambda a: a.max(initial=0),
        lambda a: xp.clip(a, min=0),
        lambda a: xp.argsort(a),
        lambda a: xp.sort(a, kind="quicksort"),
        lambda a: (a > 0) @ (a > 0).T,
        lambda a: xp.add.at(a.astype(np.int16), 0, 1),
        lambda a: (a / 0).astype(np.int32),
        lambda a: (-a).astype(np.uint8),
        lambda a: a.astype("U3"),
        lambda a: a.__setitem__(xp.zeros(3, np.int64), a),
        lambda a: xp.errstate,
        lambda a: xp.linalg.solve,
        lambda a: np.linalg.eigh(a),
    ],
)
def test_what_breaks_or_differs_on_a_gpu_is_refused(compute):
    with pytest.raises((TypeError, ValueError, AttributeError)):
        compute(xp.asarray(HOST))


@pytest.mark.parametrize(
    "compute",
    [
        lambda a: a[a > 1],
        lambda a: a.__setitem__(a > 1, 0),
        lambda a: xp.flatnonzero(a),
        lambda a: xp.where(a),
        lambda a: xp.bincount(a[0].astype(np.int32)),
        lambda a: xp.repeat(a[0], a[0].astype(np.int32)),
        lambda a: bool(a.any()),
        lambda a: float(a[0, 0]),
        lambda a: f"{a.sum():.1f}",
        lambda a: a.tolist(),
    ],
)
def test_hidden_syncs_are_counted(compute):
    counts.reset()
    compute(xp.asarray(HOST))
    assert counts.syncs == 1


def test_reductions_and_elements_are_arrays():
    a = xp.asarray(HOST)
    assert [(type(value), value.shape) for value in (a.sum(), a[1, 2], a.argmax() + 1)] == [(xp.ndarray, ())] * 3


def test_bytes_are_counted():
    counts.reset()
    xp.asarray(HOST)[[0]].get()
    assert (counts.bytes_to_device, counts.bytes_to_host, counts.pageable_uploads) == (HOST.nbytes + 8, 16, 2)


def test_other_libraries_arrays_are_shared_and_not_copied():
    a = xp.asarray(HOST)[:, ::-1]
    by_interface = xp.asarray(SimpleNamespace(__cuda_array_interface__=a.__cuda_array_interface__))
    by_capsule = xp.from_dlpack(SimpleNamespace(__dlpack__=a.__dlpack__, __dlpack_device__=a.__dlpack_device__))
    assert {(b.data.ptr, b.strides) for b in (by_interface, by_capsule)} == {(a.data.ptr, a.strides)}
    with pytest.raises(BufferError):
        xp.from_dlpack(HOST)


def test_memory_freed_under_another_stream_is_caught():
    side, a = xp.cuda.Stream(), xp.ones(3)
    side.wait_event(xp.cuda.get_current_stream().record())
    with side:
        a.sum()
    del a
    with pytest.raises(StreamRace, match="still using"):
        xp.ones(3)


def test_the_stand_in_offers_nothing_that_cupy_lacks():
    """CuPy needs no GPU for this."""
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    for path in functions.ALLOWED:
        assert callable(operator.attrgetter(path)(cupy)), path
    for paths, signature in functions.SIGNATURES.items():
        names = [word.lstrip("@~*-") for word in signature.split()]
        for path in paths.split():
            function = operator.attrgetter(path)(cupy)
            if inspect.isfunction(function):
                assert list(inspect.signature(function).parameters)[: len(names)] == names, path
    pairs = [
        (xp, cupy),
        (xp.cuda, cupy.cuda),
        (xp.cuda.runtime, cupy.cuda.runtime),
        (xp.ndarray, cupy.ndarray),
    ]
    pairs += [(getattr(timeline, name), getattr(cupy.cuda, name)) for name in ("Device", "Event", "Stream")]
    pairs += [(array.MemoryPointer, cupy.cuda.MemoryPointer), (cuda.RawModule, cupy.RawModule)]
    for ours, theirs in pairs:
        offered = {name for name in dir(ours) if not name.startswith("_") or inspect.isfunction(getattr(ours, name))}
        assert {name for name in offered - set(dir(theirs)) if name.endswith("__") or name[0] != "_"} <= {"__getattr__"}


def test_bytes_moved_are_those_of_each_launch_s_arrays():
    cupy = make_cupy()
    values = cupy.ones(100, np.float32)
    counts.reset()
    target = cupy.empty(100, np.float64)
    target[:] = (values[:] + values).astype(np.float64)
    assert (counts.launches, counts.bytes_moved) == (3, 3 * 400 + (400 + 800) + 2 * 800)
