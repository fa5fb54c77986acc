"""Helpers for arrays that may live on either device."""

from typing import Any

import numpy as np

type Array = np.ndarray
"""A NumPy or a CuPy array, whichever the backend holds. CuPy has no type stubs, and mirrors NumPy's interface."""


def present[Value](value: Value | None) -> Value:
    """An optional value that the caller knows to be there."""
    assert value is not None
    return value


def to_host(array: Any) -> np.ndarray:
    """The array as NumPy. For a device array this copies, and waits for the device."""
    return array.get() if hasattr(array, "__cuda_array_interface__") else np.asarray(array)


def whole_numbers(values: Array, dtype: type, xp: Any) -> Array:
    """Floats cut to integers, with 0 for NaN and for what is out of range: devices cast those differently."""
    return xp.where(xp.abs(values) < 2**30, values, np.float32(0)).astype(dtype)


def as_complex(pairs: Array) -> Array:
    """(..., 2) float32 x, y as (...) complex64, in which a similarity is one product and one sum."""
    return pairs.astype(np.float32, order="C", copy=False).view(np.complex64)[..., 0]


def as_pairs(points: Array) -> Array:
    """(...) complex64 as (..., 2) float32 x, y."""
    return points.astype(np.complex64, order="C", copy=False).view(np.float32).reshape(*points.shape, 2)
