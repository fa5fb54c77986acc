"""The cache of CPU kernels."""

import sys
from importlib import import_module

import pytest

KERNEL = "from gpuforest.backend.cpu.compiling import kernel\n{}\n\n@kernel\ndef {}():\n    return {}\n"


@pytest.fixture
def run_anew(tmp_path, monkeypatch):
    """Gives the result of a kernel whose constant is two imports away, and whether it came from the cache."""
    (folder := tmp_path / "cached").mkdir()
    (folder / "inner.py").write_text(KERNEL.format("from cached import constants", "inner", "constants.VALUE"))
    (folder / "outer.py").write_text(KERNEL.format("from cached.inner import inner", "outer", "inner()"))
    monkeypatch.syspath_prepend(tmp_path)

    def run(value):
        (folder / "constants.py").write_text(f"VALUE = {value}\n")
        outer = import_module("cached.outer").outer
        result = outer(), bool(outer.stats.cache_hits)
        for name in [name for name in sys.modules if name.partition(".")[0] == "cached"]:
            del sys.modules[name]
        return result

    return run


def test_a_cached_kernel_is_used_until_a_file_that_it_depends_on_changes(run_anew):
    assert [run_anew(value) for value in (1, 1, 22)] == [(1, False), (1, True), (22, False)]
