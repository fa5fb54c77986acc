"""The one place that launches kernels. RawKernel checks nothing: a wrong type or stride gives garbage."""

import operator
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuforest.backend.cuda.source import OPTIONS, Parameter, parse_signatures

MOST_BLOCKS = 2**31 - 1


class Launcher:
    def __init__(self, cupy: Any, source: str) -> None:
        """Compile `source` for the current device."""
        self._cupy = cupy
        self._signatures = parse_signatures(source)
        module = cupy.RawModule(code=source, options=OPTIONS)
        self._kernels = {name: module.get_function(name) for name in self._signatures}

    def __call__(self, name: str, blocks: int, *arguments: Any) -> None:
        """Queue a kernel on the current stream. `arguments` are those that follow its `first_block`."""
        signature = self._signatures[name]
        parameters = signature.parameters[1:]
        if len(arguments) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments; got {len(arguments)}")
        device = self._cupy.cuda.runtime.getDevice()
        checked = []
        for parameter, value in zip(parameters, arguments, strict=True):
            try:
                checked.append(
                    self._array(parameter, value, device) if parameter.is_array else _scalar(parameter, value)
                )
            except (TypeError, OverflowError) as error:
                raise TypeError(f"{name}, argument {parameter.name}: {error}") from None
        for first in range(0, blocks, MOST_BLOCKS):
            grid = (min(blocks - first, MOST_BLOCKS),)
            self._kernels[name](grid, (signature.threads,), (np.int64(first), *checked))

    def _array(self, parameter: Parameter, array: Any, device: int) -> Any:
        if not isinstance(array, self._cupy.ndarray):
            raise TypeError(f"expected a device array; got {type(array).__module__}.{type(array).__name__}")
        if array.dtype != parameter.dtype:
            raise TypeError(f"expected {parameter.dtype}; got {array.dtype}")
        if array.size == 0:
            return array
        if not array.flags.c_contiguous:
            raise TypeError(f"expected a contiguous array; got shape {array.shape}, strides {array.strides}")
        if array.data.device_id != device:
            raise TypeError(f"expected an array on device {device}; got one on device {array.data.device_id}")
        width = parameter.lanes * array.itemsize
        if array.data.ptr % width or (parameter.lanes > 1 and array.shape[-1] % parameter.lanes):
            raise TypeError(f"expected rows of {parameter.lanes} that are aligned to {width} bytes")
        return array


def _scalar(parameter: Parameter, value: Any) -> np.generic:
    """CuPy passes every Python number as 64 bits, whatever the kernel takes."""
    whole = parameter.dtype.kind != "f"
    if not isinstance(value, Integral if whole else Real):
        raise TypeError(f"expected {parameter.dtype}; got {type(value).__name__}")
    # From a Python int, NumPy refuses a value that does not fit.
    return parameter.dtype.type(operator.index(value) if whole else value)  # type: ignore[arg-type]
