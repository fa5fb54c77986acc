"""The layers on NumPy or CuPy arrays: for inference on a GPU, and for training without PyTorch."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array
from gpuforest.nets.layers import PIXEL_GAIN, PIXEL_ZERO, POINTWISE, from_blocks, to_blocks
from gpuforest.nets.weights import dequantise


class ArrayLayers:
    """`layers.InferenceLayers`, with float32 weights on the backend's device.

    half: lets the device round the operands of products to float16, which tensor cores need.
    """

    def __init__(self, backend: Backend, weights: Mapping[str, Array], half: bool = False) -> None:
        self.backend, self.xp, self.weights, self.half = backend, backend.xp, weights, half

    to_blocks, from_blocks = staticmethod(to_blocks), staticmethod(from_blocks)

    @classmethod
    def from_stored(cls, backend: Backend, stored: Mapping[str, np.ndarray], half: bool = False) -> Self:
        return cls(backend, {name: backend.upload(array) for name, array in dequantise(stored).items()}, half)

    def constant(self, array: np.ndarray) -> Array:
        return self.backend.upload(array.astype(np.float32))

    def _layer(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def convolve(
        self, name: str, maps: Array, width: int, window: Window, relu: bool = False, skip: Array | None = None
    ) -> Array:
        return self.backend.convolve(maps, *self._layer(name), window, relu, skip, self.half)

    def dense(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        rows = inputs.reshape(-1, 1, 1, inputs.shape[-1])
        outputs = self.backend.convolve(rows, *self._layer(name), POINTWISE, relu, None, self.half)
        return outputs.reshape(*inputs.shape[:-1], -1)

    def dense_by_part(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        return self.backend.dense_by_part(inputs, *self._layer(name), relu, self.half)

    def mix(self, matrix: Array, tokens: Array) -> Array:
        return self.backend.mix(matrix, tokens)

    def offset(self, name: str, tokens: Array) -> Array:
        tokens += self.weights[f"{name}.bias"]
        return tokens

    def relu(self, values: Array, linear: int = 0) -> Array:
        bent = values[..., linear:]
        self.xp.maximum(bent, 0, out=bent)
        return values

    def flatten(self, values: Array) -> Array:
        return values.reshape(len(values), -1)

    def join(self, values: Array, extra: Array) -> Array:
        return self.xp.concatenate([values.reshape(len(values), -1), extra], axis=1)

    def residual(self, values: Array, branch: Callable[[Array], Array]) -> Array:
        return values + branch(values)

    def attend(self, tokens: Array, narrow: int, allowed: Array) -> Array:
        return self.backend.attend(tokens, narrow, allowed)

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        return self.backend.add_enlarged(fine, coarse)

    def sample(self, maps: Array, positions: Array) -> Array:
        return self.backend.sample(maps, positions)

    def pixels(self, crops: Array) -> Array:
        return self.backend.interleave(crops, PIXEL_ZERO, PIXEL_GAIN)

    def sigmoid(self, logits: Array) -> Array:
        return self.backend.sigmoid(logits)

    def probability_bytes(self, logits: Array) -> Array:
        return self.backend.to_bytes(self.sigmoid(logits))
