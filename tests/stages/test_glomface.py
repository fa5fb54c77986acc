from dataclasses import replace

import numpy as np
import pytest

from gpuforest.core.arrays import to_host
from gpuforest.core.schemes import BUILT_IN, COFW29, IBUG68, Scheme
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.stages.glomface.hierarchy import GROUP, NEIGHBOURHOOD, REGION, part_levels
from gpuforest.stages.glomface.network import Network
from gpuforest.training.config import compose_settings
from gpuforest.training.run import Sources, prepare_job
from tests.drawn_faces import drawn_batch
from tests.small_models import SMALL

SLIM = compose_settings(SMALL["accurate"]).glomface
PATCHES = replace(
    SLIM, standalone=False, levels=5, patch_attention=True, trunk=[], patch_channels=[4, 16, 16], patch_size=30
)
TRIANGLE = Scheme("triangle", ("a", "b", "c"))


def mean_of(scheme):
    return (np.random.default_rng(0).normal(0, 0.2, (len(scheme), 2)) @ [1, 1j]).astype(np.complex64)


def torch_network(settings, scheme):
    torch = pytest.importorskip("torch")
    from gpuforest.nets.torch_layers import TorchLayers

    ops = TorchLayers(torch.device("cpu"), np.random.default_rng(0))
    return torch, ops, Network(settings, scheme, mean_of(scheme), ops)


@pytest.mark.parametrize("scheme", [*BUILT_IN.values(), TRIANGLE], ids=lambda scheme: scheme.name)
def test_each_part_lies_within_one_part_of_the_level_above(scheme):
    levels = part_levels(scheme, mean_of(scheme), 5)
    assert list(levels) == [GROUP, REGION, NEIGHBOURHOOD][: 3 if len(scheme) > 29 else 2]
    for above, below in zip(list(levels.values()), list(levels.values())[1:], strict=False):
        assert all(len(set(above[below == part])) == 1 for part in range(below.max() + 1))
    assert not part_levels(scheme, mean_of(scheme), 2)


@pytest.mark.parametrize(
    ("settings", "scheme"),
    [
        (SLIM, IBUG68),
        (PATCHES, COFW29),
        (replace(SLIM, levels=2, residual=False), TRIANGLE),
        (replace(SLIM, part_whole=False), COFW29),
    ],
)
def test_pytorch_and_both_backends_agree(backend, settings, scheme):
    torch, ops, network = torch_network(settings, scheme)
    crops = np.ascontiguousarray(drawn_batch(3)[0][:, 16:112:2, 16:112:2], np.float32)
    with torch.no_grad():
        network(torch.tensor(crops))  # Makes the weights, and moves the batch norms off their first values.
        ops.matrices["head"].mul_(10)
        ops.eval()
        expected = network(torch.tensor(crops))
    weights = {name: backend.upload(array) for name, array in ops.export().items()}
    found = Network(settings, scheme, mean_of(scheme), ArrayLayers(backend, weights))(backend.upload(crops))
    assert expected.shapes[-1].std(0).mean() > 1e-3
    np.testing.assert_allclose(to_host(found.shapes[-1]), expected.shapes[-1], atol=5e-4)
    np.testing.assert_allclose(to_host(found.visibility), expected.visibility, atol=1e-2)
    if settings.trunk:
        np.testing.assert_allclose(to_host(found.mask), expected.mask, atol=1e-3)


def test_sampling_passes_back_the_gradient_that_grid_sample_does():
    torch, ops, _ = torch_network(SLIM, TRIANGLE)
    generator = torch.Generator().manual_seed(0)
    maps, places = (
        torch.rand(2, 5, 5, 3, generator=generator, requires_grad=True),
        torch.rand(2, 9, 2, generator=generator) * 6 - 1,
    )
    theirs = torch.nn.functional.grid_sample(
        maps.permute(0, 3, 1, 2), places[:, None] / 2 - 1, "bilinear", "border", True
    )
    ours, theirs = (
        torch.autograd.grad(values.square().sum(), maps)[0] for values in (ops.sample(maps, places), theirs)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("scheme", "patch"), [(IBUG68, 42), (COFW29, 46)])
def test_the_papers_preset_has_the_papers_sizes(scheme, patch):
    torch, ops, network = torch_network(replace(compose_settings(["preset=glomface"]).glomface, iterations=2), scheme)
    with torch.no_grad():
        assert network(torch.zeros(1, 320, 320, 3)).shapes[-1].shape == (1, len(scheme), 2)
    assert len(network.patch) == patch**2
    assert ops.matrices["recur"].shape == (1024, 1024)
    assert [len(ops.matrices[f"patch{size}"]) for size in (7, 5, 3)] == [32, 64, 128]


def test_a_run_resumed_from_its_checkpoint_gives_the_same_weights(drawn_data, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from gpuforest.training import glomface, torch_descent

    settings = compose_settings([*SMALL["accurate"], "glomface.max_steps=6"])

    def train(name):
        return glomface.train_glomface(
            prepare_job(Sources([drawn_data], device="cpu"), settings, tmp_path / name), settings.glomface
        )

    unbroken, steps, batch = train("unbroken"), [], glomface.GlomfaceTrainer.batch_at

    def watched(batches, step):
        steps.append(step)
        if steps == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return batch(batches, step)

    monkeypatch.setattr(torch_descent, "SAVE_SECONDS", 0)
    monkeypatch.setattr(glomface.GlomfaceTrainer, "batch_at", watched)
    with pytest.raises(KeyboardInterrupt):
        train("broken")
    resumed = train("broken")
    assert steps == [0, 1, 2, 3, 3, 4, 5]
    for name, array in unbroken.items():
        np.testing.assert_array_equal(resumed[name], array)
