"""Stages with random weights, for tests of inference that need no training."""

import numpy as np

from gpuforest.backend import get_backend
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.ranges import RangeObserver
from gpuforest.nets.weights import quantise

CPU = get_backend("cpu")


class RandomLayers(ArrayLayers):
    """Layers that draw their weights on first use."""

    def __init__(self, seed=0):
        super().__init__(CPU, {})
        self.random = np.random.default_rng(seed)

    def _draw(self, name, shape, gain=1.0):
        if f"{name}.weight" not in self.weights:
            self.weights[f"{name}.weight"] = self.constant(self.random.normal(0, gain / shape[-2] ** 0.5, shape))
            self.weights[f"{name}.bias"] = self.constant(self.random.normal(0, 0.1, shape[:-2] + shape[-1:]))

    def convolve(self, name, maps, width, window, relu=False, skip=None):
        self._draw(name, (window.size**2 * maps.shape[-1], width))
        return super().convolve(name, maps, width, window, relu, skip)

    def dense(self, name, inputs, width, gain=1.0, relu=False):
        self._draw(name, (inputs.shape[-1], width), gain)
        return super().dense(name, inputs, width, gain, relu)

    def dense_by_part(self, name, inputs, width, gain=1.0, relu=False):
        self._draw(name, (*inputs.shape[1:], width), gain)
        return super().dense_by_part(name, inputs, width, gain, relu)

    def offset(self, name, tokens):
        self.weights.setdefault(f"{name}.bias", self.constant(self.random.normal(0, 0.3, tokens.shape[1:])))
        return super().offset(name, tokens)


def random_weights(build, *inputs, eight_bit=False):
    """Stored weights for a forward pass, with ranges that suit these inputs if it is to run in 8 bits."""
    layers = RandomLayers()
    build(layers)(*inputs)
    if not eight_bit:
        return quantise(layers.weights)
    observer = RangeObserver(CPU, layers.weights)
    build(observer)(*inputs)
    return quantise(layers.weights | observer.ranges())
