from contextlib import nullcontext

import pytest

torch = pytest.importorskip("torch")


def test_muon_takes_the_same_step_without_bfloat16():
    from gpuforest.training.torch_descent import InFloat32

    def step(mode):
        weight = torch.nn.Parameter(torch.zeros(24, 48))
        weight.grad = torch.randn(24, 48, generator=torch.Generator().manual_seed(0))
        with mode:
            torch.optim.Muon([weight], lr=1).step()
        return weight.detach()

    coarse, fine = step(nullcontext()), step(InFloat32())
    assert torch.equal(coarse, coarse.bfloat16().float())
    assert not torch.equal(fine, fine.bfloat16().float())
    assert (fine - coarse).norm() < 0.05 * fine.norm()
