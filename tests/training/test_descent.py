from dataclasses import replace

import numpy as np
import pytest

from gpuforest.backend import get_backend
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.layers import point_network
from gpuforest.nets.weights import dequantise
from gpuforest.stages.context import context_network
from gpuforest.stages.visibility import score_network, visibility_network
from gpuforest.training.config import compose_settings
from gpuforest.training.descent import Learner, descend
from gpuforest.training.visibility import platt

CPU = get_backend("cpu")
EXTRA = np.random.default_rng(5).normal(size=(3, 2)).astype(np.float32)
CONTEXT = replace(compose_settings().context, width=16, dilations=[1, 2], coarse_width=12)
NETWORKS = {
    "points": ((3, 5, 7), lambda ops, x: point_network(ops, "net", x, EXTRA, 16, 24, 4)),
    "context": ((3, 6, 6, 6), lambda ops, x: context_network(ops, CONTEXT, x)),
    "context of an odd size": ((3, 5, 5, 6), lambda ops, x: context_network(ops, CONTEXT, x)),
    "visibility": ((3, 5, 7), visibility_network),
    "score": ((3, 5, 7), lambda ops, x: score_network(ops, x, EXTRA)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_match_finite_differences(name):
    (shape, network), random = NETWORKS[name], np.random.default_rng(0)
    inputs, learner = random.normal(size=shape).astype(np.float32), Learner(CPU, random)
    slope = random.normal(size=network(learner, inputs).shape).astype(np.float32)
    learner.backward(slope)
    assert learner.gradients.keys() == learner.weights.keys()
    for key, gradient in learner.gradients.items():
        step = (2e-3 * gradient / np.linalg.norm(gradient)).astype(np.float32)
        up, down = (
            (network(ArrayLayers(CPU, learner.weights | {key: learner.weights[key] + move}), inputs) * slope).sum()
            for move in (step, -step)
        )
        assert (up - down) / 4e-3 == pytest.approx(np.linalg.norm(gradient), rel=0.05), key


def test_a_network_learns_and_its_stored_weights_read_raw_bytes():
    random = np.random.default_rng(0)
    inputs, extra = random.integers(0, 200, (2000, 4, 12)).astype(np.uint8), np.zeros((2000, 1), np.float32)
    targets = np.abs(inputs[:, :2, 0].astype(np.float32) - 100) / 50
    learner = Learner(CPU, random)

    def gradient_of(rows):
        return point_network(learner, "net", learner.centred(inputs[rows]), extra[rows], 16, 32, 2) - targets[rows]

    weights = dequantise(descend(learner, gradient_of, 2000, 15, 64, "test", rate=0.02))
    outputs = point_network(ArrayLayers(CPU, weights), "net", inputs.astype(np.float32), extra, 16, 32, 2)
    assert np.abs(outputs - targets).mean() < 0.15 * targets.std()
    adapted = Learner(CPU, random, weights)
    again = point_network(adapted, "net", adapted.centred(inputs), extra, 16, 32, 2)
    np.testing.assert_allclose(again, outputs, atol=1e-3)


def test_calibration_recovers_an_overconfident_models_gain_and_offset():
    random = np.random.default_rng(0)
    logits = random.normal(0, 4, 40_000)
    labels = random.random(len(logits)) < 1 / (1 + np.exp(-(0.5 * logits + 0.7)))
    np.testing.assert_allclose(platt(logits, labels), [0.5, 0.7], atol=0.05)
