from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import gpuforest
from gpuforest.core.arrays import to_host
from gpuforest.core.schemes import BUILT_IN, COFW29, IBUG68, Scheme
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.stages.glomface.hierarchy import GROUP, NEIGHBOURHOOD, REGION, part_levels
from gpuforest.stages.glomface.network import Outputs
from gpuforest.stages.glomface.published import make_network
from gpuforest.training.config import compose_settings
from gpuforest.training.run import Sources, prepare_job
from tests.drawn_faces import drawn_batch
from tests.small_models import SMALL

SLIM = compose_settings(SMALL["accurate"]).glomface
PATCHES = replace(
    SLIM, standalone=False, levels=5, patch_attention=True, trunk=[], patch_channels=[4, 16, 16], patch_size=30
)
PUBLISHED = replace(PATCHES, published=True, patch_channels=[4, 8, 8], part_widths=[16, 8, 8, 4])
TRIANGLE = Scheme("triangle", ("a", "b", "c"))


def mean_of(scheme):
    return (np.random.default_rng(0).normal(0, 0.2, (len(scheme), 2)) @ [1, 1j]).astype(np.complex64)


def torch_network(settings, scheme):
    torch = pytest.importorskip("torch")
    from gpuforest.nets.torch_layers import TorchLayers

    ops = TorchLayers(torch.device("cpu"), np.random.default_rng(0))
    return torch, ops, make_network(settings, scheme, mean_of(scheme), ops)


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
        (PUBLISHED, COFW29),
        (replace(PUBLISHED, levels=2), TRIANGLE),
        (replace(SLIM, levels=2, residual=False), TRIANGLE),
        (replace(SLIM, part_whole=False), COFW29),
    ],
)
def test_pytorch_and_both_backends_agree(backend, settings, scheme):
    torch, ops, network = torch_network(settings, scheme)
    crops = np.ascontiguousarray(drawn_batch(3)[0][:, 16:112:2, 16:112:2], np.float32)
    with torch.no_grad():
        network(torch.tensor(crops))  # Makes the weights, and moves the batch norms off their first values.
        for name in [name for name in ops.matrices if name.startswith("head")]:
            ops.matrices[name].mul_(10)
        ops.eval()
        expected = network(torch.tensor(crops))
    weights = {name: backend.upload(array) for name, array in ops.export().items()}
    found = make_network(settings, scheme, mean_of(scheme), ArrayLayers(backend, weights))(backend.upload(crops))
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


@pytest.mark.parametrize(("scheme", "patch", "millions"), [(IBUG68, 42, 162), (COFW29, 46, 156)])
def test_the_papers_preset_has_the_papers_sizes(scheme, patch, millions):
    torch, ops, _ = torch_network(PUBLISHED, scheme)
    ops.device = torch.device("meta")  # Shapes without memory.
    ops.constant = lambda array: torch.empty(array.shape, device="meta")
    ops.random = SimpleNamespace(normal=lambda mean, spread, shape: np.broadcast_to(0, shape))
    ops.sample = lambda maps, positions: maps.new_empty(*positions.shape[:2], 3)
    settings = replace(compose_settings(["preset=glomface"]).glomface, iterations=1)
    network = make_network(settings, scheme, mean_of(scheme), ops)
    assert network(torch.empty(2, 320, 320, 3, device="meta")).shapes[-1].shape == (2, len(scheme), 2)
    assert network.side == patch
    assert round(sum(weights.numel() for weights in ops.parameters()) / 1e6) == millions


def test_the_published_network_attends_within_runs_that_are_the_parts():
    _, _, network = torch_network(PUBLISHED, IBUG68)
    order = network.sorter.argmax(1).numpy()
    assert [len(level) for level in network.levels] == [12, 6, 3, 1]
    regions = [region for group in IBUG68.hierarchy for region in group]
    assert [tuple(sorted(order[run])) for run in network.levels[1]] == regions
    assert network.group_of == [0, 0, 1, 1, 2, 2]


def test_the_published_loss_is_the_error_over_the_eye_distance_summed_over_iterations():
    torch = pytest.importorskip("torch")
    from gpuforest.training.published_loss import published_losses

    truth, weights = torch.zeros(2, 68, 2), torch.ones(2, 68)
    truth[:, 45, 0], weights[1, 45] = 0.5, 0
    outputs = Outputs([truth + torch.tensor([0.3, 0.4]), truth + torch.tensor([0, 0.1])], weights, None, None)
    losses = published_losses(outputs, {"shapes": truth, "label_weights": weights, "visibility": -weights}, IBUG68)
    assert float(losses["points"]) == pytest.approx((0.6 / 0.5 + 0.6 / 1) / 2)


def test_the_published_network_trains_and_its_file_predicts(drawn_data, tmp_path):
    pytest.importorskip("torch")
    small = "size=64 face_size=40 patch_size=30 patch_channels=[4,4,4] memory=16 part_widths=[8,8,8,4] iterations=2"
    words = [f"glomface.{word}" for word in f"{small} batch=8 max_steps=3".split()]
    trained = gpuforest.train(drawn_data, tmp_path / "m.npz", ["preset=glomface", *words], device="cpu")
    images, boxes = drawn_batch(2)[:2]
    assert "groups.weight" in trained.stages[0].arrays
    found = gpuforest.load(tmp_path / "m.npz", "cpu").predict(images, boxes).points
    np.testing.assert_array_equal(found, trained.predict(images, boxes).points)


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
