"""Plain chains of 8-bit convolutions that give the same numbers, to the last digit, on every device.

A convolution's sums are whole numbers that float32 holds exactly, and arrays round them as ONNX Runtime does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.backend.cpu import CpuBackend
from gpuforest.core.arrays import Array
from gpuforest.nets.graph_layers import Quantised
from gpuforest.nets.inference import GraphNetwork
from gpuforest.nets.layers import PIXEL_GAIN, PIXEL_ZERO, Layers, Tensor
from gpuforest.nets.weights import RANGE, SCALE


@dataclass(frozen=True)
class Chain:
    """Convolutions with ReLUs, each a width and a window, that end in one cell; and then a dense layer."""

    name: str
    convolutions: Sequence[tuple[int, Window]]
    outputs: int

    def trunk(self, ops: Layers, maps: Tensor) -> Tensor:
        for number, (width, window) in enumerate(self.convolutions):
            maps = ops.convolve(f"{self.name}{number}", maps, width, window, relu=True)
        return maps

    def forward(self, ops: Layers, maps: Tensor) -> Tensor:
        """(F, outputs) from `centred` maps, in floats, as it is trained."""
        return ops.dense(f"{self.name}_out", self.trunk(ops, maps).reshape(len(maps), -1), self.outputs, gain=0.1)


class ByteChain:
    """A chain with calibrated weights. It takes (F, H, W, C) uint8 maps."""

    def __init__(self, backend: Backend, chain: Chain, stored: Mapping[str, np.ndarray]) -> None:
        self.backend, upload, scale = backend, backend.upload, PIXEL_GAIN
        own = {name: array for name, array in stored.items() if name.startswith(chain.name)}
        self._layers: list[tuple[Window, list[Array]]] = []
        for number, (_, window) in enumerate(chain.convolutions):
            name = f"{chain.name}{number}"
            low, high = own[name + RANGE].tolist()
            if not low == 0 < high:
                raise ValueError(f"the range of {name} is not a ReLU's")
            step, scale = own[f"{name}.weight{SCALE}"].ravel() * np.float32(scale), high / 255
            bias = np.rint(own[f"{name}.bias"] / step)
            arrays = own[f"{name}.weight"].astype(np.float32), bias, step / np.float32(scale)
            self._layers.append((window, [*map(upload, arrays)]))
        last = f"{chain.name}_out"
        weight = own[f"{last}.weight"].astype(np.float32)
        step, bias = own[f"{last}.weight{SCALE}"].ravel() * np.float32(scale), own[f"{last}.bias"]
        self._weight, self._step, self._bias = map(upload, (weight, step, bias))

        def sums(ops: Layers, maps: Tensor) -> list[Tensor]:
            levels = chain.trunk(ops, Quantised(maps, PIXEL_GAIN, PIXEL_ZERO)).levels
            return [levels.reshape(len(maps), -1).astype(np.float32) @ weight]

        self._graph = GraphNetwork(own, lambda ops: lambda maps: sums(ops, maps))

    def __call__(self, maps: Array) -> Array:
        sums = self._graph(maps)[0] if isinstance(self.backend, CpuBackend) else self.sums_on_arrays(maps)
        return sums * self._step + self._bias

    def sums_on_arrays(self, maps: Array) -> Array:
        xp, levels = self.backend.xp, maps.astype(np.float32) - PIXEL_ZERO
        for window, (weight, bias, factor) in self._layers:
            levels = xp.minimum(xp.rint(self.backend.convolve(levels, weight, bias, window, True) * factor), 255)
        return levels.reshape(len(levels), -1) @ self._weight
