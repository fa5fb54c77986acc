"""The CUDA source as one text, and the signatures of its kernels."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from gpuforest.backend import constants
from gpuforest.backend.cuda import layout

OPTIONS = ("--std=c++17", "--fmad=false")  # A fused multiply-add rounds once where the CPU rounds twice.

_MACROS = {name: value for module in (constants, layout) for name, value in vars(module).items() if name.isupper()}
_INCLUDE = re.compile(r'#include "(.+)"')
_KERNEL = re.compile(r'extern "C" __global__ void __launch_bounds__\((\w+)(?:, \d+)?\) (\w+)\(([^)]*)\)')
_PARAMETER = re.compile(r"(const )?(u8|short|int|i64|float)([24])?(\*)?(?: __restrict__)? (\w+)")
_DTYPES = {"u8": np.uint8, "short": np.int16, "int": np.int32, "i64": np.int64, "float": np.float32}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype
    lanes: int
    """4 for an `int4`, 1 for an `int`."""
    is_array: bool
    is_output: bool


@dataclass(frozen=True)
class Signature:
    name: str
    threads: int
    parameters: tuple[Parameter, ...]


@cache
def joined_source() -> str:
    """Macros, headers and kernels in one text, since CuPy's cache does not see changes to included files."""
    folder = files("gpuforest.backend.cuda")
    parts = [f"#define {name} ({value})" for name, value in _MACROS.items()]
    joined = set()

    def join(name: str) -> None:
        if name in joined:
            return
        joined.add(name)
        text = (folder / name).read_text(encoding="ascii")
        for header in _INCLUDE.findall(text):
            join(header)
        parts.append(f'#line 1 "{name}"\n' + _INCLUDE.sub("", text).replace("#pragma once", ""))

    for name in sorted(file.name for file in folder.iterdir() if file.name.endswith(".cu")):
        join(name)
    return "\n".join(parts)


def parse_signatures(source: str) -> dict[str, Signature]:
    signatures = {}
    for threads, name, parameters in _KERNEL.findall(source):
        parsed = tuple(_parse_parameter(text.strip()) for text in parameters.split(","))
        signatures[name] = Signature(name, int(_MACROS.get(threads, threads)), parsed)
    return signatures


def _parse_parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    if not match:
        raise ValueError(f"the launcher cannot check the kernel parameter {text!r}")
    const, kind, lanes, pointer, name = match.groups()
    return Parameter(name, np.dtype(_DTYPES[kind]), int(lanes or 1), bool(pointer), bool(pointer and not const))
