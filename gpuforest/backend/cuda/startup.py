"""Finding CuPy and a GPU, and saying why when that fails."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpuforest.core.errors import DeviceError

logger = logging.getLogger(__name__)

TURING = (7, 5)  # The oldest cards that CUDA 13 supports, and that have the tensor cores' instructions we use.
WHICH_EXTRA = (
    "install gpuforest[cuda13] if the card's compute capability is 7.5 or more and the driver is 580 or later, "
    "and else gpuforest[cuda12]; `nvidia-smi --query-gpu=compute_cap,driver_version --format=csv` prints both"
)


def find_device(index: int) -> Any:
    """The `cupy` module, once it has seen GPU number `index`."""
    if not find_spec("cupy"):
        raise DeviceError(f"CuPy is not installed; {WHICH_EXTRA}")
    if "cupy" not in sys.modules:
        ensure_writable_cache()
    with failing_as("CuPy is installed but cannot be imported"):
        cupy = import_module("cupy")
    with failing_as("no NVIDIA driver that suits this CuPy, or no GPU, was found"):
        count = cupy.cuda.runtime.getDeviceCount()
    if not 0 <= index < count:
        raise DeviceError(f"there is no cuda:{index}: {count} GPU{'s' * (count != 1)} found, numbered from 0")
    return cupy


def ensure_writable_cache() -> None:
    """CuPy cannot even be imported unless it can make its cache folder, as in a read-only home."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache"))  # noqa: PTH111
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["CUPY_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="gpuforest-kernels-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)


@contextmanager
def failing_as(cause: str) -> Generator[None]:
    """CuPy's errors share no base class, so any of them becomes a DeviceError."""
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        raise DeviceError(f"{cause} ({str(error).strip() or type(error).__name__})") from error


@contextmanager
def compile_notice() -> Generator[None]:
    """Explain a long wait. CuPy does not tell whether its cache holds the kernels."""
    timer = threading.Timer(1, logger.warning, ["Compiling the CUDA kernels. They are cached for later runs."])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
