"""The one place that launches kernels. RawKernel checks nothing: a wrong type or stride gives garbage."""

import operator
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.backend.cuda.layout import THREADS
from gpuforest.backend.cuda.source import OPTIONS, Parameter, parse_signatures

MOST_BLOCKS = 2**31 - 1
NULL = np.uint64(0)


def blocks_for(count: int, per_block: int = THREADS) -> int:
    return -(-count // per_block)


def address(array: Any) -> int:
    return array.data.ptr


class Launcher:
    def __init__(self, cupy: Any, source: str) -> None:
        """Compile `source` for the current device."""
        self._cupy = cupy
        self._signatures = parse_signatures(source)
        module = cupy.RawModule(code=source, options=OPTIONS)
        self._kernels = {name: module.get_function(name) for name in self._signatures}
        self._checks = {
            name: [
                self._array_check(each) if each.is_array else _scalar_check(each) for each in signature.parameters[1:]
            ]
            for name, signature in self._signatures.items()
        }

    def __call__(self, name: str, blocks: int, *arguments: Any) -> None:
        """Queue a kernel on the current stream. `arguments` follow its `first_block`; None is a null pointer."""
        signature, checks = self._signatures[name], self._checks[name]
        if len(arguments) != len(checks):
            raise TypeError(f"{name} takes {len(checks)} arguments; got {len(arguments)}")
        checked: list[Any] = []
        try:
            checked.extend(map(operator.call, checks, arguments))
        except (TypeError, OverflowError) as error:
            raise TypeError(f"{name}, argument {signature.parameters[len(checked) + 1].name}: {error}") from None
        for first in range(0, blocks, MOST_BLOCKS):
            self._kernels[name]((min(blocks - first, MOST_BLOCKS),), (signature.threads,), (first, *checked))

    def per_element(self, name: str, output: Any, *arguments: Any, lanes: int = 1) -> None:
        """Queue a kernel whose last arguments are its number of threads and its output, of `lanes` for each."""
        total = output.size // lanes
        self(name, blocks_for(total), *arguments, total, output)

    def _array_check(self, parameter: Parameter) -> Callable[[Any], Any]:
        device_array, current_device = self._cupy.ndarray, self._cupy.cuda.runtime.getDevice
        dtype, lanes, width = parameter.dtype, parameter.lanes, parameter.lanes * parameter.dtype.itemsize

        def check(array: Any) -> Any:
            if not isinstance(array, device_array):
                if array is None:
                    return NULL
                raise TypeError(f"expected a device array; got {type(array).__module__}.{type(array).__name__}")
            if array.dtype != dtype:
                raise TypeError(f"expected {dtype}; got {array.dtype}")
            if array.size == 0:
                return array
            if not array.flags.c_contiguous:
                raise TypeError(f"expected a contiguous array; got shape {array.shape}, strides {array.strides}")
            memory = array.data
            if memory.device_id != current_device():
                raise TypeError(f"expected an array on device {current_device()}; got one on device {memory.device_id}")
            if lanes > 1 and (memory.ptr % width or array.shape[-1] % lanes):
                raise TypeError(f"expected rows of {lanes} that are aligned to {width} bytes")
            return array

        return check


def _scalar_check(parameter: Parameter) -> Callable[[Any], np.generic]:
    """CuPy passes every Python number as 64 bits, whatever the kernel takes. Most calls repeat a few values."""
    whole = parameter.dtype.kind != "f"

    def convert(value: Any) -> np.generic:
        if not isinstance(value, Integral if whole else Real):
            raise TypeError(f"expected {parameter.dtype}; got {type(value).__name__}")
        # From a Python int, NumPy refuses a value that does not fit.
        return parameter.dtype.type(operator.index(value) if whole else value)  # type: ignore[arg-type]

    return lru_cache(maxsize=256, typed=True)(convert)
