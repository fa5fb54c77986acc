"""The stand-in's device array. It wraps a NumPy array and is not one, so the two never mix silently."""

import operator
from types import SimpleNamespace

import numpy as np

from tests.harness.standin.timeline import Allocation, Device, counts, get_current_stream

DTYPES = {
    np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
}
DLPACK_CUDA = 2
_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift", "matmul": "matmul",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
# Methods that do what the function of the same name does.
_METHODS = "all any argmax argmin argsort conj conjugate cumsum dot max mean min nonzero prod ravel repeat round"
_METHODS += " squeeze std sum swapaxes take var"
pinned_buffers = {}  # By address, weakly; filled by cuda.alloc_pinned_memory.


def _function(name):
    from tests.harness.standin.functions import ALLOWED

    if name not in ALLOWED:
        raise TypeError(f"cupy.{name} is not among the functions in tests/harness/standin/functions.py")
    return ALLOWED[name]


def wrap(values, sources=()):
    """The result of NumPy as a device array: a view of one of `sources`, or else new memory."""
    if isinstance(values, list | tuple):
        return type(values)(wrap(value, sources) for value in values)
    values = np.asarray(values)  # Reductions give 0-d arrays, never scalars.
    if values.dtype not in DTYPES:
        raise TypeError(f"Unsupported dtype {values.dtype}")
    for source in sources:
        if values is source._values:
            return source
        if values.base is not None and np.may_share_memory(values, source._values):
            return ndarray(values, source._allocation)
    return ndarray(values, Allocation(values))


def operand(value):
    """A device array's values, or a scalar."""
    if isinstance(value, ndarray):
        value._allocation.touch()
        return value._values
    if isinstance(value, np.ndarray | list | tuple | range):
        raise TypeError(f"Unsupported type {type(value)}: host data must be uploaded first")
    return value


def count_upload(size, pageable):
    counts.uploads += 1
    counts.pageable_uploads += pageable
    counts.bytes_to_device += size


def index_operand(key):
    """An index for NumPy. CuPy uploads host indices, and waits to learn how many a boolean one picks."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | tuple | np.ndarray):
            part = np.asarray(part)
            count_upload(part.nbytes, pageable=True)
        else:
            part = operand(part)
        if isinstance(part, np.ndarray) and part.dtype == bool:
            get_current_stream().synchronize()
        parts.append(part)
    return tuple(parts)


def check_cast(values, dtype):
    values, dtype = np.asarray(values), np.dtype(dtype)
    if values.dtype.kind == "f" and dtype.kind in "iu" and values.size:
        limits = np.iinfo(dtype)
        if not limits.min - 1 < float(values.min()) <= float(values.max()) < limits.max + 1:
            raise ValueError(f"a GPU casts NaN and values outside {dtype} differently: clip first")


def _picks(key):
    return any(isinstance(part, np.ndarray) for part in key)


class MemoryPointer:
    def __init__(self, array, offset=0):
        self._array, self._offset = array, offset
        self.ptr = array._values.ctypes.data + offset if array.size else 0
        array._allocation.expose()
        self.device_id = array._allocation.stream.device_id

    def __add__(self, offset):
        return MemoryPointer(self._array, self._offset + offset)

    def copy_from_host_async(self, mem, size, stream=None):
        buffers = [(mem - address, reference()) for address, reference in pinned_buffers.copy().items()]
        sources = [ring[at : at + size] for at, ring in buffers if ring is not None and 0 <= at <= len(ring) - size]
        if not sources:
            raise ValueError("an asynchronous copy needs pinned memory")
        with stream or get_current_stream() as stream:
            operand(self._array).reshape(-1).view(np.uint8)[self._offset : self._offset + size] = sources[0]
            stream._watch_source(sources[0])
        count_upload(size, pageable=False)


class ndarray:
    __slots__ = ("__weakref__", "_allocation", "_values")
    __hash__ = None

    def __init__(self, values, allocation):
        self._values, self._allocation = values, allocation

    shape, ndim, size, dtype, itemsize, nbytes, strides = (
        property(operator.attrgetter(f"_values.{name}"))
        for name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides")
    )
    data = property(MemoryPointer)
    device = property(lambda self: Device(self._allocation.stream.device_id))
    T = property(lambda self: self._view(self._values.T))
    mT = property(lambda self: self._view(self._values.mT))
    real = property(lambda self: self._view(self._values.real), lambda self, value: self.real.__setitem__(..., value))
    imag = property(lambda self: self._view(self._values.imag), lambda self, value: self.imag.__setitem__(..., value))

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def _view(self, values):
        return ndarray(values, self._allocation)

    def _computed(self, values):
        counts.launches += 1
        counts.bytes_moved += values.nbytes + values.size * self.itemsize
        self._allocation.touch()
        return wrap(values)

    def view(self, dtype=None):
        return self._view(self._values.view(dtype or self.dtype))

    def transpose(self, *axes):
        return self._view(self._values.transpose(*axes))

    def reshape(self, *shape):
        values = self._values.reshape(*shape)
        return self._view(values) if np.may_share_memory(values, self._values) else self._computed(values)

    def astype(self, dtype, order="K", *, copy=True):
        check_cast(self._values, dtype)
        values = self._values.astype(dtype, order=order, copy=copy)
        return self if values is self._values else self._computed(values)

    def copy(self, order="C"):
        return self._computed(self._values.copy(order))

    def flatten(self):
        return self._computed(self._values.flatten())

    def clip(self, min=None, max=None, out=None):
        return _function("clip")(self, min, max, out=out)

    def fill(self, value):
        self[...] = value

    def sort(self, axis=-1):
        self[...] = _function("sort")(self, axis)

    def __getitem__(self, key):
        key = index_operand(key)
        if _picks(key):
            return self._computed(np.array(self._values[key], copy=None, order="C"))
        # With an ellipsis, whole numbers give a 0-d view and not a scalar.
        return self._view(self._values[key if Ellipsis in key else (*key, ...)])

    def __setitem__(self, key, value):
        key, value, values = index_operand(key), operand(value), operand(self)
        self._allocation.touch(writing=True)
        counts.launches += 1
        counts.bytes_moved += values[key].nbytes + np.asarray(value).nbytes
        check_cast(value, self.dtype)
        values[key] = value
        if _picks(key) and np.ndim(value):
            stored = values[key]
            if not np.array_equal(stored, np.broadcast_to(value.astype(self.dtype), stored.shape), equal_nan=True):
                raise ValueError("an index repeats with different values: on a GPU, any of them may win")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def get(self):
        with self.device:
            values = operand(self).copy()
            get_current_stream().synchronize()
        counts.bytes_to_host += self.nbytes
        return values

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __complex__(self):
        return complex(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return f"device {self._values!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if "out" in options:
            (options["out"],) = options["out"]
        if len(inputs) == 2 and ufunc.__name__ in _COMPARISONS.values():
            # NumPy turns the scalar on the left of a comparison into a 0-d array.
            inputs = [value[()] if isinstance(value, np.ndarray) and not value.ndim else value for value in inputs]
        return getattr(_function(ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        return _function(f"{function.__module__}.{function.__name__}".removeprefix("numpy."))(*arguments, **options)

    @property
    def __cuda_array_interface__(self):
        layout = {name: self._values.__array_interface__[name] for name in ("shape", "typestr", "descr", "strides")}
        return {**layout, "data": (self.data.ptr, False), "stream": get_current_stream().ptr, "version": 3}

    def __dlpack_device__(self):
        return DLPACK_CUDA, self.device.id

    def __dlpack__(self, *, stream=None, **options):
        self._allocation.expose()
        return self._values.__dlpack__(**options)


def _add_methods():
    def add(name, function):
        setattr(ndarray, name, function)

    for name in _METHODS.split():
        add(
            name,
            lambda self, *arguments, _name=name, **options: _function(_name)(self, *arguments, **options),
        )
    for short, name in _UNARY.items():
        add(f"__{short}__", lambda self, _name=name: _function(_name)(self))
    for short, name in (_OPERATORS | _COMPARISONS).items():
        add(f"__{short}__", lambda self, other, _name=name: _function(_name)(self, other))
    for short, name in _OPERATORS.items():
        add(f"__r{short}__", lambda self, other, _name=name: _function(_name)(other, self))
        if name != "matmul":
            add(f"__i{short}__", lambda self, other, _name=name: _function(_name)(self, other, out=self))


_add_methods()
