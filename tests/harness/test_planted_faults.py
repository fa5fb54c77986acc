"""The harness catches what it is there to catch."""

import numpy as np
import pytest

from gpuforest.backend.cuda.launcher import Launcher
from gpuforest.backend.cuda.source import joined_source
from tests.backend import cases
from tests.harness import emulator

SOURCE = """
typedef long long i64;
extern "C" __global__ void __launch_bounds__(64) broadcast(i64 first_block, int barrier, int* out) {
    __shared__ int value;
    if (threadIdx.x == 0) value = 7;
    if (barrier > int(threadIdx.x)) __syncthreads();
    out[threadIdx.x] = value;
}
extern "C" __global__ void __launch_bounds__(64) fill(i64 first_block, float value, int count, float* out) {
    if (int(threadIdx.x) < count) out[threadIdx.x] = value;
}
extern "C" __global__ void __launch_bounds__(64) stage(i64 first_block, int count, int4* out) {
    __shared__ int tile[40];
    int* volatile staged = tile;
    if (int(threadIdx.x) < count) staged[threadIdx.x] = 1;
    out->x = tile[0];
}
"""
SANITIZED = """
import sys
from gpuforest.backend.cuda.launcher import Launcher
from tests.harness.standin import make_cupy
cupy = make_cupy()
launch = Launcher(cupy, sys.argv[1])
for count in 40, 41:
    {}
    print(count, flush=True)
"""


@pytest.fixture
def launch(standin_cupy):
    return Launcher(standin_cupy, SOURCE)


def broadcasts(launch, xp, threads_at_barrier):
    forwards, backwards = xp.empty(64, np.int32), xp.empty(64, np.int32)
    launch("broadcast", 1, threads_at_barrier, forwards)
    with emulator.backwards():
        launch("broadcast", 1, threads_at_barrier, backwards)
    return [output.tolist() == [7] * 64 for output in (forwards, backwards)]


def test_a_missing_barrier_shows_in_one_order_only(launch, standin_cupy):
    assert broadcasts(launch, standin_cupy, 64) == [True, True]
    assert broadcasts(launch, standin_cupy, 0) == [True, False]


@pytest.mark.parametrize("threads", [5, 32])
def test_a_barrier_that_some_threads_skip_is_caught(launch, standin_cupy, threads):
    with pytest.raises(emulator.KernelFault, match="did not all reach"):
        broadcasts(launch, standin_cupy, threads)
    assert broadcasts(launch, standin_cupy, 64) == [True, True]


def test_every_barrier_of_the_real_kernels_is_missed_by_some_case(emulated_backend, monkeypatch):
    """Each kernel's nth barrier is taken out at the same time, which keeps the builds few."""
    checked = [case for case in cases.CASES if case.kernel in kernels_with(1)]
    right = [case.run(emulated_backend) for case in checked]

    def differs(case, outputs):
        return not all(map(np.array_equal, case.run(emulated_backend), outputs))

    for nth in (1, 2, 3):
        files = [file.split("__syncthreads();") for file in joined_source().split("#line 1")]
        for parts in files:
            parts[nth - 1 : nth + 1] = ["".join(parts[nth - 1 : nth + 1])] if len(parts) >= nth else []
        source = "#line 1".join("__syncthreads();".join(parts) for parts in files)
        monkeypatch.setattr(emulated_backend.kernels, "_launch", Launcher(emulated_backend.xp, source))
        caught = set()
        for case, outputs in zip(checked, right, strict=True):
            if case.kernel not in caught and differs(case, outputs):
                caught.add(case.kernel)
            with emulator.backwards():
                if case.kernel not in caught and differs(case, outputs):
                    caught.add(case.kernel)
        assert caught == kernels_with(nth)
    assert not kernels_with(4)


def kernels_with(barriers):
    files = joined_source().split('#line 1 "')
    return {file.partition(".")[0] for file in files if file.count("__syncthreads();") >= barriers}


@pytest.mark.parametrize(
    ("call", "report"),
    [
        ("launch('fill', 1, 1.0, count, cupy.empty(40, 'float32'))", "heap-buffer-overflow"),
        ("launch('stage', 1, count, cupy.empty(4, 'int32'))", "global-buffer-overflow"),
    ],
)
def test_a_write_one_past_the_end_is_caught(standin_cupy, call, report):
    process = emulator.run_sanitized("-c", SANITIZED.format(call), SOURCE)
    assert process.stdout == "40\n"
    assert f"AddressSanitizer: {report}" in process.stderr
    assert "WRITE of size 4" in process.stderr


def test_a_python_float_is_garbage_without_the_launcher(launch, standin_cupy):
    out = standin_cupy.zeros(1, np.float32)
    standin_cupy.RawModule(code=SOURCE).get_function("fill")((1,), (64,), (0, 0.1, 1, out))
    assert out.item() != np.float32(0.1)
    launch("fill", 1, 0.1, 1, out)
    assert out.item() == np.float32(0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda xp: (1.0, 4, xp.zeros(4)), "out: expected float32; got float64"),
        (lambda xp: (1.0, 4, np.zeros(4, np.float32)), "out: expected a device array"),
        (lambda xp: (1.0, 4, xp.zeros(8, np.float32)[::2]), "out: expected a contiguous array"),
        (lambda xp: (1.0, 4.0, xp.zeros(4, np.float32)), "count: expected int32; got float"),
        (lambda xp: (1.0, 2**31, xp.zeros(4, np.float32)), "count: .*out of bounds"),
        (lambda xp: (1.0, np.int64(2**32), xp.zeros(4, np.float32)), "count: .*out of bounds"),
        (lambda xp: (xp.zeros((), np.float32), 4, xp.zeros(4, np.float32)), "value: unhashable"),
        (lambda xp: (1.0, 4), "takes 3 arguments; got 2"),
    ],
)
def test_a_wrong_argument_is_refused(launch, standin_cupy, arguments, message):
    with pytest.raises(TypeError, match=message):
        launch("fill", 1, *arguments(standin_cupy))


def test_a_misaligned_vector_is_refused(launch, standin_cupy):
    with pytest.raises(TypeError, match="aligned to 16 bytes"):
        launch("stage", 1, 1, standin_cupy.zeros(5, np.int32)[1:])


@pytest.mark.parametrize(("blocks", "threads"), [(0, 64), (2**31, 64), (1, 1025)])
def test_a_launch_past_the_limits_is_refused(standin_cupy, blocks, threads):
    with pytest.raises(RuntimeError, match="INVALID_VALUE"):
        standin_cupy.RawModule(code=SOURCE).get_function("fill")((blocks,), (threads,), ())
