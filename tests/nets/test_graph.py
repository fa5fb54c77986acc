"""The ONNX graph against the array code, which a GPU runs."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.backend import Window
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.inference import GraphNetwork, load_exact_network
from gpuforest.nets.layers import STEM, point_network
from gpuforest.stages.glomface.network import Network
from gpuforest.training.config import compose_settings
from tests.random_stages import CPU, random_weights

SHAPES = {
    "standalone": {"size": 64, "face_size": 40},
    "odd widths": {"size": 48, "face_size": 30, "trunk": [5, 6, 9, 10], "width": 7, "levels": 5},
    "after align": {"size": 48, "face_size": 30, "standalone": False, "patch_attention": True, "levels": 5},
    "patches": {"size": 48, "standalone": False, "trunk": [], "patch_channels": [4, 4, 8], "patch_size": 30},
}


def crops_of(count, size):
    noise = np.random.default_rng(0).integers(0, 256, (count * 3, 9, 9), np.uint8)
    return np.array([cv2.resize(plane, (size, size)) for plane in noise]).reshape(count, 3, size, size)


def glomface(shape, eight_bit):
    align = gpuforest.load("points", "cpu").stages[0]
    chosen = replace(compose_settings([]).glomface, **SHAPES[shape])

    def build(ops):
        network = Network(chosen, align.scheme, align.mean_shape, ops)

        def forward(crops):
            outputs = network.from_pixels(ops.pixels(crops))
            results = [outputs.shapes[-1], outputs.visibility, outputs.mask, outputs.fit]
            return [result for result in results if result is not None]

        return forward

    crops = crops_of(2 if shape == "patches" else 7, chosen.size)
    return build, random_weights(build, crops, eight_bit=eight_bit), crops


def both_ways(build, stored, *inputs):
    return zip(GraphNetwork(stored, build)(*inputs), build(ArrayLayers.from_stored(CPU, stored))(*inputs), strict=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_float_graph_gives_what_arrays_give(shape):
    for found, expected in both_ways(*glomface(shape, False)):
        np.testing.assert_allclose(found, expected, atol=0.01 * expected.std())


@pytest.mark.parametrize("shape", ["standalone", "odd widths", "after align"])
def test_an_8_bit_graph_differs_only_by_its_rounding(shape):
    build, stored, crops = glomface(shape, True)
    model = onnx.load_from_string(GraphNetwork(stored, build).onnx_model(crops))
    onnx.checker.check_model(model)
    operators = {node.op_type for node in model.graph.node}
    assert "QLinearConv" in operators
    assert "Conv" not in operators
    for found, expected in both_ways(build, stored, crops):
        assert np.abs(found - expected).mean() < 0.04 * expected.std()


def test_8_bit_sums_cannot_saturate_without_vnni():
    build, stored, crops = glomface("standalone", True)
    assert 2 * 255 * np.abs(stored["down0.weight"].astype(int)).max() < 2**15
    stored["down0.weight"][0, 0] = 65
    with pytest.raises(ValueError, match="down0 are not of 7 bits"):
        GraphNetwork(stored, build)(crops)


@pytest.mark.parametrize(("shape", "eight_bit"), [("standalone", True), ("odd widths", True), ("after align", False)])
def test_results_do_not_depend_on_batch_order_or_thread(shape, eight_bit):
    build, stored, crops = glomface(shape, eight_bit)
    network = GraphNetwork(stored, build)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(network, crops[:, None]))
    for number, (together, backwards) in enumerate(zip(network(crops), network(crops[::-1].copy()), strict=True)):
        np.testing.assert_array_equal(together, np.concatenate([outputs[number] for outputs in alone]))
        np.testing.assert_array_equal(together, backwards[::-1])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([STEM, Window()])
    | st.builds(Window, st.integers(2, 3), st.integers(1, 2), st.integers(1, 2), st.integers(0, 2)),
    st.integers(5, 16),
    st.integers(1, 20),
    st.booleans(),
)
def test_one_8_bit_convolution_is_within_a_step(window, size, width, relu):
    def build(ops):
        return lambda crops: [ops.convolve("layer", ops.pixels(crops), width, window, relu)]

    crops = crops_of(2, size)
    stored = random_weights(build, crops, eight_bit=True)
    ((found, expected),) = both_ways(build, stored, crops)
    assert np.abs(found - expected.clip(*stored["layer.range"])).max() <= 1.1 * np.ptp(stored["layer.range"]) / 255


@pytest.mark.parametrize("count", [1, 6, 16])
def test_sampling_repeats_the_edge_and_survives_nan(count):
    random = np.random.default_rng(0)
    maps = random.normal(size=(3, 5, 5, 2)).astype(np.float32)
    positions = random.integers(-8, 28, (3, count, 2)).astype(np.float32) / 4
    positions[0] = np.nan
    ((found, expected),) = both_ways(lambda ops: lambda *inputs: [ops.sample(*inputs)], {}, maps, positions)
    np.testing.assert_allclose(found[1:], expected[1:], atol=1e-5)


def test_an_exact_network_ignores_the_order_of_its_sums():
    random = np.random.default_rng(0)
    features, extra = random.integers(0, 256, (5, 9, 72)).astype(np.float32), random.random((5, 40), np.float32)

    def build(ops):
        return lambda *inputs: [point_network(ops, "net", *inputs, 16, 64, 8)]

    stored = random_weights(build, features / 64, extra)
    stored["net.local.weight.scale"] /= 64
    order = np.r_[random.permutation(16), 16 + random.permutation(48)]  # The first quarter is linear.
    shuffled = stored | {name: stored[name][..., order] for name in stored if name.startswith("net.hidden")}
    shuffled["net.out.weight"] = stored["net.out.weight"][order]
    first, second = (load_exact_network(CPU, each, build)(features, extra)[0] for each in (stored, shuffled))
    np.testing.assert_array_equal(first, second)


FORKING = """
import os, sys, numpy as np, gpuforest
model, image = gpuforest.load("accurate", "cpu"), np.full((64, 64, 3), 99, np.uint8)
before = model.predict(image, [[8, 8, 56, 56]]).points
assert "onnx" not in sys.modules and "torch" not in sys.modules
if not os.fork():
    os._exit(int((model.predict([image] * 80, [[[8, 8, 56, 56]]] * 80).points != before).any()))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_sessions_survive_a_fork_and_leave_no_telemetry(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    subprocess.run([sys.executable, "-c", FORKING], env=environment | {"HOME": str(tmp_path)}, check=True, timeout=300)
    assert not [path for path in tmp_path.rglob("*") if "onnxruntime" in str(path.relative_to(tmp_path)).lower()]
