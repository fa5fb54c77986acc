import numpy as np
import pytest

from gpuforest.backend import Window, get_backend
from gpuforest.core.arrays import to_host
from gpuforest.nets.byte_chain import ByteChain, Chain
from gpuforest.nets.layers import HALVE, SAME, centred
from gpuforest.nets.ranges import RangeObserver
from gpuforest.nets.weights import quantise

CHAIN = Chain("net", ((16, HALVE), (24, SAME), (32, Window(4))), 3)


@pytest.mark.parametrize("seed", range(3))
def test_every_device_gives_the_same_digits_and_nearly_what_floats_do(backend, seed):
    random, cpu, weights = np.random.default_rng(seed), get_backend("cpu"), {}
    for name, shape in {"net0": (72, 16), "net1": (144, 24), "net2": (384, 32), "net_out": (32, 3)}.items():
        weights[f"{name}.weight"] = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        weights[f"{name}.bias"] = random.normal(0, 0.2, shape[1]).astype(np.float32)
    maps, observer = random.integers(0, 256, (40, 8, 8, 8), np.uint8), RangeObserver(cpu, weights)
    floats = CHAIN.forward(observer, centred(maps.astype(np.float32)))
    stored = quantise(weights | observer.ranges())
    outputs = ByteChain(cpu, CHAIN, stored)(maps)
    assert np.abs(outputs - floats).mean() < 0.1 * floats.std()
    with backend.active():
        np.testing.assert_array_equal(to_host(ByteChain(backend, CHAIN, stored)(backend.upload(maps))), outputs)
