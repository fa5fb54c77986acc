"""Networks whose sums are exact in float32, and so the same in any order of addition and on any device.

The align stage needs them. Each of its rounds cuts a crop of bytes where the round before left the points, and so
a last digit grows to a tenth of a pixel. The detector's boxes are where it starts.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuforest.backend import Window
from gpuforest.nets.layers import InferenceLayers, Tensor
from gpuforest.nets.weights import SCALE, dequantise

INPUT_STEP = 2.0**-7
ROUNDER = np.float32(1.5 * 2**23 * INPUT_STEP)  # Near this number, float32 has steps of just INPUT_STEP.


def in_fixed_point(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Float weights that are small multiples of a power of two in each column, and biases to match."""
    weights = dequantise(stored)
    for name in [name.removesuffix(".weight") for name in weights if name + SCALE in stored]:
        if stored[f"{name}.weight{SCALE}"].min() <= 0:
            raise ValueError(f"the scales of {name} are not positive")
        step = np.exp2(np.floor(np.log2(stored[f"{name}.weight{SCALE}"])) - 1)
        for key, unit in ((f"{name}.weight", step), (f"{name}.bias", step[..., 0, :])):
            weights[key] = np.rint(weights[key] / unit) * unit
    return weights


class ExactLayers:
    """Other layers, with weights from `in_fixed_point`, whose inputs are rounded to multiples of INPUT_STEP.

    Layers by part must be given whole numbers.
    """

    def __init__(self, layers: InferenceLayers) -> None:
        self._layers = layers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layers, name)

    def convolve(
        self, name: str, maps: Tensor, width: int, window: Window, relu: bool = False, skip: Tensor | None = None
    ) -> Tensor:
        return self._layers.convolve(name, maps + ROUNDER - ROUNDER, width, window, relu, skip)

    def dense(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        return self._layers.dense(name, inputs + ROUNDER - ROUNDER, width, gain, relu)
