"""Compiling CUDA source for real cards, which needs no driver, and reading the compiler's report."""

import re
from dataclasses import dataclass

from cuda.bindings import nvrtc

from gpuforest.backend.cuda.source import OPTIONS

ARCHITECTURES = (75, 80, 90, 120)
_REPORT = re.compile(
    r"Function properties for (\w+)\n.*?(\d+) bytes stack frame, "
    r"(\d+) bytes spill stores, (\d+) bytes spill loads\n"
    r".*?Used (\d+) registers(?:.*?(\d+) bytes smem)?"
)


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    stack_bytes: int
    spill_bytes: int
    registers: int
    shared_bytes: int


@dataclass(frozen=True)
class Compiled:
    usage: dict[str, Usage]
    ptx: str
    log: str


def version():
    return "{}.{}".format(*nvrtc.nvrtcVersion()[1:])


def compile_for(source, architecture, *extra_options):
    # CuPy adds -ftz=true to every build. With a driver, NVRTC's own cache would swallow the report.
    options = [
        *OPTIONS,
        "-ftz=true",
        f"-arch=sm_{architecture}",
        "--ptxas-options=-v",
        "--no-cache",
        *extra_options,
    ]
    _, program = nvrtc.nvrtcCreateProgram(source.encode("ascii"), b"kernels.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(log)
        ptx = _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    usage = {
        name: Usage(int(stack), int(stores) + int(loads), int(registers), int(shared or 0))
        for name, stack, stores, loads, registers, shared in _REPORT.findall(log)
    }
    return Compiled(usage, ptx, log)


def _read(program, get_size, get_text):
    text = bytearray(get_size(program)[1])
    get_text(program, text)
    return text.rstrip(b"\0").decode()
