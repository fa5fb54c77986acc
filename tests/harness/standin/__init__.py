"""A strict stand-in for CuPy, on NumPy and the emulator. What it accepts should also run on a GPU."""

from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.harness.standin import cuda, functions, timeline
from tests.harness.standin.array import DTYPES, ndarray
from tests.harness.standin.timeline import Counts, StreamRace, counts

__all__ = ["Counts", "StreamRace", "counts", "make_cupy"]


def make_cupy():
    """A module to put in `sys.modules["cupy"]`."""
    cupy = ModuleType("cupy")
    cupy.__spec__ = ModuleSpec("cupy", None)
    cupy.__version__ = "stand-in"
    cupy.ndarray, cupy.RawModule, cupy.cuda = ndarray, cuda.RawModule, cuda.make_namespace()
    for name in [dtype.type.__name__ for dtype in DTYPES] + ["bool_", "intp", "dtype", "finfo", "iinfo"]:
        setattr(cupy, name, getattr(np, name))
    pool = SimpleNamespace(total_bytes=timeline.pool_bytes, free_all_blocks=timeline.free_pools)
    cupy.get_default_memory_pool = lambda: pool
    cupy.inf, cupy.nan, cupy.pi, cupy.newaxis = np.inf, np.nan, np.pi, None
    cupy.linalg, cupy.fft = SimpleNamespace(), SimpleNamespace()
    for path, function in functions.ALLOWED.items():
        module, _, name = path.rpartition(".")
        setattr(getattr(cupy, module) if module else cupy, name, function)

    def refuse(name):
        raise AttributeError(f"cupy.{name} is not among the functions in tests/harness/standin/functions.py")

    cupy.__getattr__ = refuse
    return cupy
