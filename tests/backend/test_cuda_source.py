"""The kernels compile for real cards."""

from functools import cache

import pytest

from gpuforest.backend.cuda.source import joined_source, parse_signatures
from tests.backend.cases import MAKERS

nvrtc = pytest.importorskip("tests.harness.nvrtc", reason="NVRTC is not installed", exc_type=ImportError)


@cache
def compiled(architecture):
    return nvrtc.compile_for(joined_source(), architecture)


def instructions(kernel):
    return compiled(90).ptx.split(f".entry {kernel}(")[1].split(".entry")[0]


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
def test_kernels_compile_without_spills(architecture):
    result = compiled(architecture)
    assert "warning" not in result.log
    assert result.usage.keys() == parse_signatures(joined_source()).keys()
    for name, usage in result.usage.items():
        assert (usage.spill_bytes, usage.stack_bytes) == (0, 0), name
        assert usage.shared_bytes <= 48 << 10, name


def test_a_planted_spill_is_reported():
    source = """extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* values) {
        float held[64];
        for (int index = 0; index < 64; ++index) held[index] = values[index];
        for (int index = 0; index < 64; ++index) values[index] = held[63 - index];
    }"""
    assert nvrtc.compile_for(source, 90).usage["crowded"].spill_bytes > 0


def test_a_node_is_one_load():
    assert instructions("traverse").count("ld.global.nc.v4") == 1


@pytest.mark.parametrize("kernel", ["vote", "fuse_mask"])
def test_sums_are_made_in_shared_memory_first(kernel):
    assert "atom.shared.add" in instructions(kernel).partition("atom.global")[0]


def test_floats_are_rounded_as_on_the_cpu():
    names = tuple(make.__name__ for make in MAKERS)  # A step may take several kernels, whose names begin with its own.
    ptx = "".join(instructions(kernel) for kernel in parse_signatures(joined_source()) if kernel.startswith(names))
    assert "sqrt.rn" in ptx
    assert not any(word in ptx for word in ("fma.", ".approx", "div.full"))


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
def test_half_products_use_the_tensor_cores(architecture):
    assert "mma.sync" in compiled(architecture).ptx


def test_the_source_stands_alone():
    assert joined_source().isascii()
    assert "#include" not in joined_source()
