"""Show versions and the device, and run a kernel as a self-check."""

import argparse
import platform

from gpuforest import __version__
from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.core.errors import DeviceError

LIBRARIES = ("numpy", "numba", "opencv-python-headless", "pillow", "hydra-core")
OPTIONAL_LIBRARIES = ("cupy", "cupy-cuda12x", "cupy-cuda13x", "torch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from importlib.metadata import distributions

    from gpuforest.backend import get_backend
    from gpuforest.backend.cuda.self_check import self_check

    _show("gpuforest", __version__)
    _show("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in LIBRARIES + OPTIONAL_LIBRARIES:
        version = next((found.version for found in distributions(name=name)), None)
        if version or name in LIBRARIES:
            _show(name, version or "not installed")

    try:
        backend = get_backend("cuda" if arguments.device == "auto" else arguments.device)
    except DeviceError as reason:
        if arguments.device != "auto":
            raise
        _show("cuda", f"not in use: {reason}")
        backend = get_backend("cpu")
    _show("device", f"{backend.name} ({backend.describe()})")

    try:
        self_check(backend)
    except DeviceError as reason:
        _show("self-check", f"failed: {reason}")
        return SOME_FAILED
    _show("self-check", "passed")
    return 0


def _show(name: str, value: str) -> None:
    print(f"{name:<24}{value}", flush=True)
