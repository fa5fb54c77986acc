from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.nets.layers import SAME

torch_descent = pytest.importorskip("gpuforest.training.torch_descent", exc_type=ImportError)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1000, 5000))
def test_the_rate_warms_up_and_then_falls_in_few_stairs(steps):
    rates = [torch_descent.rate_at(step, steps) for step in range(steps)]
    peak = rates.index(1)
    assert rates[:peak] == sorted(rates[:peak])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
    assert 0 < rates[0] < 0.02 > rates[-1] > 0
    assert len(set(rates[peak:])) <= torch_descent.RATE_LEVELS + 1


def test_unfolded_batch_norms_give_the_adopted_network_in_both_modes():
    torch, random = torch_descent.torch, np.random.default_rng(0)
    ops, maps = torch_descent.TorchLayers(torch.device("cpu"), random), torch.tensor(random.normal(2, 3, (8, 6, 6, 4)))

    def forward():
        return ops.convolve("second", ops.convolve("first", maps.float(), 5, SAME, relu=True), 3, SAME).detach()

    forward()
    weights = {name: random.normal(0, 0.3, array.shape).astype(np.float32) for name, array in ops.export().items()}
    ops.adopt(weights)
    ops.eval()
    adopted = forward()
    with ops.measuring_norms():
        forward()
    for name, array in ops.export().items():
        np.testing.assert_allclose(array, weights[name], atol=1e-3)
    ops.train()
    np.testing.assert_allclose(forward(), adopted, atol=0.1)
    assert adopted.std() > 3


def test_muon_takes_the_same_step_without_bfloat16():
    torch = torch_descent.torch

    def step(mode):
        weight = torch.nn.Parameter(torch.zeros(24, 48))
        weight.grad = torch.randn(24, 48, generator=torch.Generator().manual_seed(0))
        with mode:
            torch.optim.Muon([weight], lr=1).step()
        return weight.detach()

    coarse, fine = step(nullcontext()), step(torch_descent.InFloat32())
    assert torch.equal(coarse, coarse.bfloat16().float())
    assert not torch.equal(fine, fine.bfloat16().float())
    assert (fine - coarse).norm() < 0.05 * fine.norm()
