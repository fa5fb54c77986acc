"""Building CUDA source with g++ and emulator.h, and launching its kernels on the CPU."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILDS = ROOT / "build" / "emulator"
HEADER = Path(__file__).with_name("emulator.h")
SANITIZE = "GPUFOREST_EMULATOR_SANITIZE"

_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-U_FORTIFY_SOURCE"]
_FLAGS += ["-fcf-protection=none", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv"]
_SANITIZER_FLAGS = ["-O1", "-g1", "-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]
_backwards = False


class BuildError(Exception):
    pass


class KernelFault(Exception):
    """A kernel did something that would hang a GPU, or whose result CUDA leaves undefined."""


def missing_tool():
    """Why the emulator cannot run here, or None."""
    return None if sys.platform == "linux" and shutil.which("g++") else "the emulator needs Linux and g++"


@contextmanager
def backwards():
    """Run blocks, warps and lanes from last to first."""
    global _backwards
    before, _backwards = _backwards, True
    try:
        yield
    finally:
        _backwards = before


def run_sanitized(*python_arguments):
    """Run Python with kernels built for AddressSanitizer, and with red zones around its arrays."""
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    options = "detect_leaks=0:detect_stack_use_after_return=0"
    environment = {**os.environ, "LD_PRELOAD": runtime, "ASAN_OPTIONS": options, SANITIZE: "1"}
    return subprocess.run(
        [sys.executable, *python_arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )


class Program:
    def __init__(self, source):
        # PyDLL keeps the GIL, which guards the emulator's global state.
        self._library = ctypes.PyDLL(str(_build(source, SANITIZE in os.environ)))

    def launch(self, name, blocks, threads, arguments):
        """arguments: the bytes of each. As in CUDA, the kernel reads them as its own types."""
        packed = ctypes.create_string_buffer(b"".join(value.ljust(16, b"\xa5") for value in arguments))
        first = ctypes.addressof(packed)
        pointers = (ctypes.c_void_p * len(arguments))(*range(first, first + 16 * len(arguments), 16))
        entry = getattr(self._library, f"launch_{name}")
        entry.restype = ctypes.c_char_p
        if failure := entry(blocks, threads, _backwards, pointers):
            raise KernelFault(f"{name}: {failure.decode()}")


@cache
def _build(source, sanitize):
    text = "\n".join([HEADER.read_text(), source, *_entry_points(source)])
    flags = _FLAGS + (_SANITIZER_FLAGS if sanitize else ["-O2", "-fpeel-loops", "-ftree-vectorize"])
    library = BUILDS / f"{hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}.partial")
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        command = ["g++", *flags, "-x", "c++", "-", "-o", partial]
        built = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
        if built.returncode:
            raise BuildError(built.stderr)
        partial.replace(library)
    return library


def _entry_points(source):
    """A kernel gets fibres if its file has a barrier or a shuffle, or names a function that has one."""
    code = re.sub(r"//.*", "", source)
    waiting = {"__syncthreads", "__shfl_xor_sync", "multiply_tiles"}
    for name, body in re.findall(r"^__device__ [^(]*?(\w+)\((.*?)(?=^\S[^\n]*\(|\Z)", code, re.M | re.S):
        if waiting & set(re.findall(r"\w+", body)):
            waiting.add(name)
    for file in code.split("#line 1"):
        words = set(re.findall(r"\w+", file))
        traits = f"{int(bool(words & waiting))}, {int('__shared__' in words)}"
        for name in re.findall(r"__global__ void (?:__launch_bounds__\([\w, ]+\) )?(\w+)", file):
            yield (
                f'extern "C" __attribute__((visibility("default"))) const char* launch_{name}'
                "(unsigned blocks, unsigned threads, int reverse, void** values) "
                f"{{ return emulator::launch<{name}, {traits}>(blocks, threads, reverse, values); }}"
            )
