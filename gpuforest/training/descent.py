"""Gradient descent for the small networks, in array code, so that they train without PyTorch on either device.

These networks are chains, so the backward pass is a stack of functions from one gradient to the one before.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.progress import progress
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.layers import from_blocks, to_blocks
from gpuforest.nets.weights import dequantise, quantise

BYTE_MEAN, BYTE_SPREAD = 80.0, 48.0
MOMENTUM = 0.9
# An odd polynomial that, applied again and again, drives a matrix's singular values to about 1 (Muon).
ORTHOGONALISER = (3.4445, -4.7750, 2.0315)
ADAPTING_RATE = 0.25
type Step = Callable[[Array], Any]
"""From the gradient at a layer's outputs to that at its inputs, which the first layer need not give."""


class Learner(ArrayLayers):
    """Layers that make their weights on first use, and record how to pass gradients back.

    They use the array code of `Backend`, and not a device's fused kernels, so that all devices learn alike.
    """

    def __init__(self, backend: Backend, random: np.random.Generator, start: Mapping[str, Array] | None = None) -> None:
        super().__init__(backend, {})
        self.weights: dict[str, Array] = {}
        self.random, self.start = random, start or {}
        self.tape: list[Step] = []
        self.gradients: dict[str, Array] = {}
        self.moments: dict[str, tuple[Array, Array]] = {}
        self.byte_layers: set[str] = set()
        self._reads_bytes = False

    def centred(self, values: Array) -> Array:
        """Scale 8-bit inputs to about 1. `export` folds this into the layer that comes next."""
        self._reads_bytes = True
        scaled = values.astype(np.float32)
        scaled -= BYTE_MEAN
        scaled *= 1 / BYTE_SPREAD
        return scaled

    def _make(self, name: str, shape: tuple[int, ...], gain: float) -> None:
        reads_bytes, self._reads_bytes = self._reads_bytes, False
        if f"{name}.weight" in self.weights:
            return
        if f"{name}.weight" in self.start:
            weight, bias = (to_host(self.start[f"{name}.{part}"]) for part in ("weight", "bias"))
            if reads_bytes:
                weight, bias = weight * BYTE_SPREAD, bias + BYTE_MEAN * weight.sum(axis=-2)
        else:
            weight, bias = (
                self.random.normal(0, gain / shape[-2] ** 0.5, shape),
                np.zeros(shape[:-2] + shape[-1:]),
            )
        self.weights |= {f"{name}.weight": self.constant(weight), f"{name}.bias": self.constant(bias)}
        self.byte_layers |= {name} if reads_bytes else set()

    def _affine(self, name: str, inputs: Array, width: int, gain: float, back: Callable[[Array], Array]) -> Array:
        self._make(name, (inputs.shape[-1], width), gain)
        rows, first = inputs.reshape(-1, inputs.shape[-1]), not self.tape

        def backward(gradient: Array) -> Array | None:
            flat = gradient.reshape(len(rows), -1)
            self.gradients |= {
                f"{name}.weight": rows.T @ flat,
                f"{name}.bias": self.xp.ones(len(rows), np.float32) @ flat,
            }
            return None if first else back(gradient)

        self.tape.append(backward)
        return (rows @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]).reshape(*inputs.shape[:-1], -1)

    def dense(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        def back(gradient: Array) -> Array:
            return (gradient.reshape(-1, width) @ self.weights[f"{name}.weight"].T).reshape(inputs.shape)

        outputs = self._affine(name, inputs, width, gain, back)
        return self.relu(outputs) if relu else outputs

    def convolve(
        self, name: str, maps: Array, width: int, window: Window, relu: bool = False, skip: Array | None = None
    ) -> Array:
        """Only convolutions that keep the map's size. Gradients pass round a layer by `residual`, not `skip`."""
        assert skip is None

        def back(gradient: Array) -> Array:
            filters = self.weights[f"{name}.weight"].reshape(window.size**2, -1, width)[::-1]
            turned = self.xp.ascontiguousarray(filters.swapaxes(1, 2)).reshape(-1, maps.shape[-1])
            no_bias = self.xp.zeros(maps.shape[-1], np.float32)
            return Backend.convolve(self.backend, gradient, turned, no_bias, window)

        outputs = self._affine(name, self.backend.unfold(maps, *window), width, 0.7, back)
        return self.relu(outputs) if relu else outputs

    def offset(self, name: str, tokens: Array) -> Array:
        key = f"{name}.bias"
        if key not in self.weights:
            self.weights[key] = self.start[key].copy() if key in self.start else self.xp.zeros_like(tokens[0])

        def backward(gradient: Array) -> Array:
            self.gradients[key] = gradient.sum(axis=0)
            return gradient

        self.tape.append(backward)
        return tokens + self.weights[key]

    def dense_by_part(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        """Only as a network's first layer."""
        self._make(name, (*inputs.shape[1:], width), gain)

        def backward(gradient: Array) -> None:
            self.gradients[f"{name}.weight"] = inputs.transpose(1, 2, 0) @ gradient.swapaxes(0, 1)
            self.gradients[f"{name}.bias"] = gradient.sum(axis=0)

        self.tape.append(backward)
        outputs = Backend.dense_by_part(self.backend, inputs, *self._layer(name))
        return self.relu(outputs) if relu else outputs

    def relu(self, values: Array, linear: int = 0) -> Array:
        passes = values > 0
        passes[..., :linear] = True
        self.tape.append(lambda gradient: gradient * passes)
        return values * passes

    def join(self, values: Array, extra: Array) -> Array:
        self.tape.append(lambda gradient: gradient[:, : -extra.shape[1]].reshape(values.shape))
        return super().join(values, extra)

    def to_blocks(self, maps: Array, side: int) -> Array:
        self.tape.append(lambda gradient: from_blocks(gradient, side))
        return to_blocks(maps, side)

    def from_blocks(self, blocks: Array, side: int) -> Array:
        self.tape.append(lambda gradient: to_blocks(gradient, side))
        return from_blocks(blocks, side)

    def residual(self, values: Array, branch: Callable[[Array], Array]) -> Array:
        depth = len(self.tape)
        outputs = values + branch(values)
        steps, self.tape = self.tape[depth:], self.tape[:depth]
        self.tape.append(lambda gradient: gradient + _unwind(steps, gradient))
        return outputs

    def backward(self, gradient: Array) -> None:
        steps, self.tape = self.tape, []
        _unwind(steps, gradient)

    def update(self, step: int, steps: int, rate: float, decay: float) -> None:
        """Muon for the wide matrices, where it needs far fewer steps, and Adam for the rest."""
        xp = self.xp
        rate *= min((step + 1) / (0.03 * steps + 1), (1 - step / steps) / 0.8, 1) * (ADAPTING_RATE if self.start else 1)
        for name, gradient in self.gradients.items():
            weight = self.weights[name]
            if name not in self.moments:
                self.moments[name] = (xp.zeros_like(weight), xp.zeros_like(weight))
            mean, square = self.moments[name]
            mean *= MOMENTUM
            mean += gradient
            if name.endswith(".weight"):
                weight *= 1 - rate * decay
            if name.endswith(".weight") and min(weight.shape[-2:]) >= 12:
                weight -= (0.2 * rate * max(weight.shape[-2:]) ** 0.5) * self._orthogonal(gradient + MOMENTUM * mean)
            else:
                square += (gradient * gradient - square) * max(0.01, 1 / (step + 1))
                weight -= (rate * (1 - MOMENTUM)) * mean / (xp.sqrt(square) + 1e-12)

    def _orthogonal(self, matrices: Array) -> Array:
        """The iteration runs on the small Gram matrix, and touches the long side only twice."""
        if matrices.shape[-2] < matrices.shape[-1]:
            return self._orthogonal(matrices.swapaxes(-1, -2)).swapaxes(-1, -2)
        xp, (a, b, c) = self.xp, ORTHOGONALISER
        gram = matrices.swapaxes(-1, -2) @ matrices
        identity = xp.eye(gram.shape[-1], dtype=np.float32)
        total = (gram * identity).sum(axis=(-1, -2), keepdims=True) + 1e-30
        gram, product = gram / total, None
        for remaining in reversed(range(4)):
            factor = a * identity + b * gram + c * (gram @ gram)
            product = factor / xp.sqrt(total) if product is None else product @ factor
            gram = factor @ gram @ factor if remaining else None
        return matrices @ product

    def export(self) -> dict[str, np.ndarray]:
        weights = {name: to_host(values).copy() for name, values in self.weights.items()}
        for name in self.byte_layers:
            # Rounded to the 8-bit grid first, or the rounding would come back as a bias, times BYTE_MEAN.
            weight = dequantise(quantise({".weight": weights[f"{name}.weight"] / BYTE_SPREAD}))[".weight"]
            weights[f"{name}.weight"] = weight
            weights[f"{name}.bias"] -= BYTE_MEAN * weight.sum(axis=-2)
        return quantise(weights)


def _unwind(steps: list[Step], gradient: Array) -> Array:
    for step in reversed(steps):
        gradient = step(gradient)
    return gradient


def descend(
    learner: Learner,
    gradient_of: Callable[[Array], Array],
    count: int,
    epochs: float,
    batch: int,
    title: str,
    rate: float = 5e-3,
    decay: float = 0.1,
) -> dict[str, np.ndarray]:
    """Train on `count` examples, and give the stored weights.

    `gradient_of(rows)` runs the network on those examples, and gives the loss's gradient at its outputs.
    """
    # A small data set gets smaller batches, and so still enough steps.
    batch = min(batch, count, max(round(epochs * count / 400), 16))
    steps = max(round(epochs * count / batch), 1)
    shuffles = [learner.random.permutation(count) for _ in range(steps * batch // count + 1)]
    order = learner.backend.upload(np.sort(np.concatenate(shuffles)[: steps * batch].reshape(steps, batch), axis=1))
    for step in progress(range(steps), title):
        learner.backward(gradient_of(order[step]))
        learner.update(step, steps, rate, decay)
    return learner.export()
