"""How the CPU kernels are compiled, and the raw memory access that they share."""

import inspect
import logging
import math
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types

from gpuforest.backend import constants

logger = logging.getLogger(__name__)
intrinsic: Any = numba.extending.intrinsic  # Its stubs do not know that Numba supplies the first argument.


def kernel(function: Callable[..., Any], inline: str = "never") -> Any:
    """Compile on first use. Kernels release the GIL, and the backend runs them on several threads."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "inline": inline}
    # Numba names its cache after the function, and would miss a change to a constant or a kernel in another file.
    function.__qualname__ += f"_{_sources_checksum(sys.modules[function.__module__]):08x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write its cache to.
        _CompileNotice.outlook = "No cache folder is writable, so every run must; set NUMBA_CACHE_DIR to one."
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A kernel that another calls in just one place. Any other is optimised twice: alone, and within its caller."""
    return kernel(function, "always")


@cache
def _sources_checksum(module: ModuleType) -> int:
    """Of the files of its own package that a module imports from, directly or through others."""
    package, reached = module.__name__.partition(".")[0] + ".", [module]
    for importer in reached:
        for source in map(inspect.getmodule, list(vars(importer).values())):
            if source and source.__name__.startswith(package) and source not in reached:
                reached.append(source)
    return zlib.crc32(b"".join(Path(inspect.getfile(source)).read_bytes() for source in reached[1:]))


class _CompileNotice(event.Listener):
    announced = False
    outlook = "They are cached for later runs."

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("gpuforest."):
            self.announced = True
            logger.warning("Compiling the CPU kernels. %s", self.outlook)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@intrinsic
def flat(context: Any, array: Any) -> Any:
    """A contiguous argument as a pointer: indexing it skips the check for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(signature.args[0])(context, builder, arguments[0]).data

    return (types.CPointer(array.dtype)(array), generate) if array.layout == "C" else None


def _in_first_type(instruction: str) -> Any:
    """Arithmetic that wraps in the type of its first operand.

    Numba widens whole numbers to 64 bits, and a vectorised loop that stays so wide is several times slower.
    """

    def compute(context: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return first(first, first), generate

    return intrinsic(compute)


plus, minus, times = map(_in_first_type, ("add", "sub", "mul"))


def _loader(bits: int) -> Any:
    def load(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer()), align=1)
            return value if bits == 64 else builder.zext(value, ir.IntType(64))

        return types.int64(types.int64), generate

    return intrinsic(load)


load_byte, load_word = _loader(8), _loader(64)


def _pointer_to(element: Any) -> Any:
    def point(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return intrinsic(point)


bytes_at, words_at = _pointer_to(types.uint8), _pointer_to(types.int64)


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """Start to bring an address into the second cache. It cannot fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        layout = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, layout, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), number(0), number(2), number(1)])

    return types.void(types.int64), generate


@kernel
def fixed_point(value: float, bits: int) -> int:
    limit = constants.COORDINATE_LIMIT
    limited = min(np.float64(value), limit) if value > -limit else -limit
    return math.floor(limited * (1 << bits))
