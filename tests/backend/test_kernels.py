"""Every kernel on every backend gives exactly what the oracle does, and what the other backends do."""

from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from tests.backend import cases, oracle
from tests.backend.cases import CASES, EMPTY, Case
from tests.harness import emulator

ALL = {str(case): case for case in CASES + EMPTY}
TYPICAL = [
    Case(cases.crop, {"faces": 6, "height": 112, "width": 112, "step": 0.4}),
    Case(cases.crop, {"faces": 1, "height": 480, "width": 640, "step": 0.1, "channels": 1}),
    Case(cases.gradient_planes, {"faces": 1, "height": 481, "width": 641, "margin": 8}),
    Case(cases.differences, {"nodes": 4, "samples": 512, "tests": 400}),
    Case(cases.traverse, {"faces": 3, "trees": 10, "sites": 1200, "splits": 5000}),
    Case(cases.scan, {"faces": 1, "height": 150, "width": 200, "trees": 40}),
    Case(cases.fuse_mask, {"faces": 3, "trees": 10, "sites": 1200, "size": 125}),
    Case(cases.vote, {"faces": 2, "trees": 10, "sites": 1200, "size": 64, "each": 10}),
    Case(cases.find_modes, {"faces": 1, "points": 10, "size": 96, "widest": 10}),
]
AREA = {"faces": (1, 3), "height": (2, 70), "width": (2, 70)}
RANGES = {
    cases.crop: AREA | {"step": (0, 12), "wild": (0, 1)},
    cases.colour_crop: {"size": (1, 45), "step": (0, 4), "mirrored": (0, 1)},
    cases.gradient_planes: AREA | {"margin": (0, 4), "channels": (1, 3)},
    cases.face_planes: AREA | {"margin": (0, 4), "radius": (0, 30)},
    cases.box_means: AREA | {"radius": (0, 40)},
    cases.gather: AREA | {"points": (1, 70), "sites": (1, 9), "count": (1, 10), "wild": (0, 1)},
    cases.differences: {"nodes": (1, 5), "samples": (1, 70), "tests": (1, 70)},
    cases.traverse: {"faces": (1, 3), "trees": (1, 5), "sites": (1, 300), "splits": (0, 300)},
    cases.scan: AREA | {"cascades": (1, 3), "trees": (1, 30)},
    cases.halve: AREA | {"count": (1, 6)},
    cases.patches: {"faces": (1, 5), "half": (1, 32)},
    cases.fuse_mask: {"faces": (1, 3), "sites": (1, 200), "side": (1, 20), "size": (20, 150)},
    cases.vote: {"sites": (1, 400), "points": (1, 20), "size": (1, 110), "shift": (0, 4), "wild": (0, 1)},
    cases.find_modes: {
        "faces": (1, 3),
        "points": (1, 9),
        "size": (1, 50),
        "widest": (1, 8),
        "heaviest": (1, 9),
    },
    cases.unfold: {
        "channels": (1, 9),
        "size": (1, 3),
        "stride": (1, 3),
        "dilation": (1, 3),
        "padding": (0, 3),
    },
    cases.sample: AREA | {"channels": (1, 40), "wild": (0, 1)},
}


@cache
def expected(name):
    outputs = getattr(oracle, ALL[name].kernel)(*ALL[name].arguments())
    return outputs if isinstance(outputs, tuple) else (outputs,)


def assert_same(outputs, wanted):
    for output, array in zip(outputs, wanted, strict=True):
        np.testing.assert_array_equal(output, array, strict=True)


def test_every_kernel_has_cases():
    assert {make.__name__ for make in cases.MAKERS} == set(vars(get_backend("cpu").kernels))


@pytest.mark.parametrize("make", cases.MAKERS)
def test_kernels_match_the_oracle(backend, make):
    for name, case in ALL.items():
        if case.make is make:
            for output, array in zip(case.run(backend), expected(name), strict=True):
                np.testing.assert_array_equal(output, array, err_msg=name, strict=True)


@pytest.mark.parametrize("name", ALL)
def test_the_order_of_threads_does_not_matter(emulated_backend, name):
    with emulator.backwards():
        assert_same(ALL[name].run(emulated_backend), expected(name))


@pytest.mark.parametrize("case", TYPICAL, ids=str)
def test_cuda_matches_the_cpu_at_working_sizes(cuda_backend, case):
    assert_same(case.run(cuda_backend), case.run(get_backend("cpu")))


@pytest.mark.parametrize("make", cases.MAKERS)
@settings(
    derandomize=True,
    max_examples=15,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
@given(data=st.data())
def test_cuda_matches_the_cpu_at_any_size(cuda_backend, make, data):
    sizes = data.draw(st.fixed_dictionaries({name: st.integers(*limits) for name, limits in RANGES[make].items()}))
    case = Case(make, sizes, data.draw(st.integers(0, 999)))
    assert_same(case.run(cuda_backend), case.run(get_backend("cpu")))


@pytest.mark.parametrize("case", EMPTY, ids=str)
def test_an_empty_batch_launches_no_kernel(emulated_backend, case):
    assert all(output.size == 0 for output in case.run(emulated_backend))
    assert emulated_backend.counts.kernel_launches == 0


def test_no_faces_reach_no_leaves(backend):
    assert Case(cases.traverse, {"faces": 0}).run(backend)[0].shape == (0, 3, 20)


def test_a_grid_that_is_too_long_is_cut_into_several(emulated_backend, monkeypatch):
    monkeypatch.setattr("gpuforest.backend.cuda.launcher.MOST_BLOCKS", 2)
    monkeypatch.setattr("tests.harness.standin.cuda.MOST_BLOCKS", 2)
    for case in CASES:
        assert_same(case.run(emulated_backend), expected(str(case)))
    assert emulated_backend.counts.kernel_launches > 2 * len(CASES)


def test_planes_are_indexed_past_two_gigabytes(emulated_backend):
    pixels = np.zeros((3, 2**30 + 8), np.uint8)  # Pages that are never touched take no memory.
    pixels[2, 5] = 9
    planes = emulated_backend.xp.ndarray(pixels, emulated_backend.xp.empty(0)._allocation)
    upload = emulated_backend.upload
    table = emulated_backend.differences(planes, upload([[2 * pixels.shape[1]]]), upload(np.int32([[[5, 0]]])))
    assert table.item() == 9
    nodes = upload(np.int32([[5, 0, 1, 1], [0, 0, 256, ~0], [0, 0, 256, ~1]]))
    leaves = emulated_backend.traverse(planes, upload(np.int32([0])), upload(np.int32([[0]])), nodes)
    assert leaves.get().ravel().tolist() == [0, 0, 1]


def test_no_kernel_strays_out_of_its_memory():
    if reason := emulator.missing_tool():
        pytest.skip(reason)
    process = emulator.run_sanitized("-m", "tests.backend.cases")
    assert process.returncode == 0, process.stderr
    assert process.stdout == f"{len(CASES + EMPTY)} cases ran\n"
