"""The functions that the stand-in allows, each with the parameters that CuPy gives it.

To allow another, add it here. test_standin.py checks the table against CuPy, where that is installed.
"""

import operator
from types import SimpleNamespace

import numpy as np

from tests.harness.standin.array import (
    DLPACK_CUDA,
    check_cast,
    count_upload,
    index_operand,
    ndarray,
    operand,
    wrap,
)
from tests.harness.standin.timeline import allocation_at, counts, get_current_stream

# Parameters in CuPy's order. `@` marks a device array, `~` a device array or a scalar, and `*` a sequence of
# device arrays. `-` marks one that may not be given: NumPy lacks it, or reads it differently.
SIGNATURES = {
    "empty zeros ones": "shape dtype",
    "full": "shape ~fill_value dtype",
    "empty_like": "@prototype dtype",
    "zeros_like ones_like": "@a dtype",
    "full_like": "@a ~fill_value dtype",
    "arange": "start stop step dtype",
    "linspace": "start stop num endpoint -retstep dtype",
    "eye": "N M k dtype",
    "ascontiguousarray": "@a dtype",
    "copyto": "@dst ~src casting",
    "copy ravel nonzero flatnonzero argwhere": "@a",
    "real imag": "@val",
    "angle": "@z",
    "transpose": "@a axes",
    "swapaxes": "@a axis1 axis2",
    "moveaxis": "@a source destination",
    "expand_dims squeeze flip count_nonzero median": "@a axis",
    "broadcast_to": "@array shape",
    "roll": "@a shift axis",
    "tile": "@A reps",
    "repeat": "@a ~repeats axis",
    "pad": "@array pad_width mode",
    "split": "@ary indices_or_sections axis",
    "diff": "@a n axis",
    "concatenate stack": "*tup axis @out dtype",
    "hstack vstack column_stack": "*tup",
    "take": "@a ~indices axis @out",
    "take_along_axis": "@a @indices axis",
    "put_along_axis": "@arr @indices ~values axis",
    "where": "@condition ~x ~y",
    "clip": "@a ~a_min ~a_max @out",
    "round around": "@a decimals @out",
    "nan_to_num": "@x copy nan posinf neginf",
    "sum prod mean": "@a axis dtype @out keepdims",
    "std var": "@a axis dtype @out ddof keepdims",
    "min max amin amax any all ptp": "@a axis @out keepdims",
    "argmin argmax": "@a axis -dtype -out keepdims",
    "cumsum cumprod": "@a axis dtype @out",
    "sort argsort": "@a axis kind",
    "searchsorted": "@a @v side",
    "lexsort": "@keys",
    "dot outer": "@a @b @out",
    "tensordot": "@a @b axes",
    "diagonal trace": "@a offset axis1 axis2",
    "bincount": "@x @weights minlength",
    "unique": "@ar return_index return_inverse return_counts",
    "linalg.norm": "@x ord axis keepdims",
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2": "@a s axes",
}
UFUNCS = """
abs absolute add arctan2 bitwise_and bitwise_or bitwise_xor ceil conj conjugate copysign cos divide equal
exp exp2 floor floor_divide fmax fmin greater greater_equal hypot invert isfinite isinf isnan left_shift
less less_equal log log1p log2 logical_and logical_not logical_or logical_xor matmul maximum minimum mod
multiply negative not_equal positive power reciprocal remainder right_shift rint sign sin sqrt square
subtract tanh true_divide trunc
"""
_SYNCING = {"nonzero", "flatnonzero", "argwhere", "bincount", "unique"}
_PRODUCTS = {"matmul", "dot", "tensordot", "einsum"}
_SCATTERS = {"add", "maximum", "minimum"}


def _check_product(name, *factors):
    if name in _PRODUCTS and np.result_type(*factors).itemsize == 1:
        raise TypeError(f"{name} of bool or 8-bit arrays overflows, and bypasses cuBLAS")


def _run(function, arguments, options, sources):
    with np.errstate(all="ignore"):  # A GPU never warns.
        values = function(*arguments, **options)
    result = None if values is None else wrap(values, sources)
    is_view = isinstance(result, ndarray) and any(result._allocation is array._allocation for array in sources)
    if not is_view or options.get("out") is not None:
        counts.launches += 1
        counts.bytes_moved += sum(array.nbytes for array in sources) + (0 if is_view else getattr(result, "nbytes", 0))
    return result


def _device_array(name, value):
    if not isinstance(value, ndarray):
        raise TypeError(f"{name} must be a device array; got {type(value)}")
    return value


def _checked(path, signature):
    function = operator.attrgetter(path)(np)
    marks = {word.lstrip("@~*-"): word[0] for word in signature.split()}

    def call(*arguments, **options):
        given = dict(zip(marks, arguments, strict=False)) | options
        refused = [name for name in given if marks.get(name, "-") == "-"]
        if refused or len(arguments) > len(marks):
            raise TypeError(f"cupy.{path} takes ({signature}); got {refused or len(arguments)}")
        sources = []
        for name, value in given.items():
            if marks[name] == "*":
                sources += [_device_array(f"each array of {path}", array) for array in value]
                given[name] = [operand(array) for array in value]
            elif value is not None and marks[name] in "@~":
                if marks[name] == "@" or isinstance(value, ndarray):
                    sources.append(_device_array(f"{path}'s {name}", value))
                given[name] = operand(value)
            elif isinstance(value, ndarray):
                raise TypeError(f"{path}'s {name} must be on the host")
        _apply_rules(path, given)
        values = list(given.values())
        positional = max(len(arguments), 1)
        result = _run(function, values[:positional], dict(list(given.items())[positional:]), sources)
        if path in ("empty", "empty_like"):
            counts.launches -= 1
            counts.bytes_moved -= result.nbytes
            result._values.reshape(-1, order="A").view(np.uint8)[:] = 0xA5  # So that unwritten outputs show.
        return result

    return call


def _apply_rules(path, given):
    if path in _SYNCING or (path == "where" and len(given) == 1) or np.ndim(given.get("repeats")):
        get_current_stream().synchronize()
    if given.get("kind") not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    if path == "argsort" and "kind" not in given:
        raise TypeError("ties sort differently in NumPy and CuPy unless kind='stable'")
    if path == "take_along_axis" and "axis" not in given:
        raise TypeError("cupy.take_along_axis needs an axis")
    if path == "clip" and not {"a_min", "a_max"} <= given.keys():
        raise TypeError("cupy.clip needs a_min and a_max")
    if path in _PRODUCTS:
        _check_product(path, given["a"], given["b"])


class Ufunc:
    def __init__(self, name):
        self._name, self._ufunc = name, getattr(np, name)

    def __call__(self, *arguments, out=None, dtype=None, casting="same_kind"):
        sources = [value for value in (*arguments, out) if isinstance(value, ndarray)]
        values = [operand(value) for value in arguments]
        _check_product(self._name, *values)
        options = {"casting": casting, "dtype": dtype} | ({} if out is None else {"out": operand(out)})
        return _run(self._ufunc, values, options, sources)

    def at(self, a, indices, b):
        if self._name not in _SCATTERS or a.dtype.kind not in "iuf" or a.itemsize < 4:
            raise TypeError(f"cupy.{self._name}.at does not support {a.dtype}")
        check_cast(operand(b), a.dtype)
        _run(self._ufunc.at, [operand(_device_array("a", a)), index_operand(indices), operand(b)], {}, [])


def einsum(subscripts, *arrays):
    values = [operand(_device_array("each array of einsum", array)) for array in arrays]
    _check_product("einsum", *values)
    return _run(np.einsum, [subscripts, *values], {}, arrays)


def meshgrid(*arrays, indexing="xy"):
    values = [operand(_device_array("each array of meshgrid", array)) for array in arrays]
    return _run(np.meshgrid, values, {"indexing": indexing}, [])


def _shared(values):
    """Another library's array lies in memory that the stand-in made, on that memory's device and stream."""
    return ndarray(values, allocation_at(values.ctypes.data)) if values.size else wrap(values)


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        a = _shared(np.asarray(SimpleNamespace(__array_interface__=a.__cuda_array_interface__, owner=a)))
    if isinstance(a, ndarray):
        return a.astype(dtype or a.dtype, order or "K", copy=False)
    result = wrap(np.array(a, dtype, order=order or "K"))
    count_upload(result.nbytes, pageable=True)
    return result


def array(obj, dtype=None):
    return obj.astype(dtype or obj.dtype) if isinstance(obj, ndarray) else asarray(obj, dtype)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(array):
    if array.__dlpack_device__()[0] != DLPACK_CUDA:
        raise BufferError("a CPU array cannot be imported to CuPy")
    capsule = array.__dlpack__(stream=get_current_stream().ptr)

    class OnHost:  # NumPy 2.0 looks these up on the type.
        def __dlpack__(self, **_):
            return capsule

        def __dlpack_device__(self):
            return 1, 0

    return _shared(np.from_dlpack(OnHost()))


ALLOWED = {path: _checked(path, signature) for paths, signature in SIGNATURES.items() for path in paths.split()}
ALLOWED |= {name: Ufunc(name) for name in UFUNCS.split()}
ALLOWED |= {function.__name__: function for function in (einsum, meshgrid, asarray, array, asnumpy, from_dlpack)}
