"""Network weights as they are stored: 8 bits for each matrix entry, with a scale for each output."""

from collections.abc import Mapping

import numpy as np

SCALE = ".scale"
INPUT_STEP = 2.0**-7


def quantise(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays named `*.weight` are (..., inputs, outputs) and become int8. The others are kept."""
    stored = dict(weights)
    for name, matrix in weights.items():
        if name.endswith(".weight"):
            scale = np.maximum(np.abs(matrix).max(axis=-2, keepdims=True), 1e-12).astype(np.float32) / 127
            stored |= {name: np.rint(matrix / scale).astype(np.int8), name + SCALE: scale}
    return stored


def in_fixed_point(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Float weights that are small multiples of a power of two in each column, and biases to match.

    With inputs that are multiples of INPUT_STEP, every product and sum of such a layer is exact in float32.
    Its result is then the same in any order of addition, and so on any device and in any batch.
    """
    weights = dequantise(stored)
    for name in [name.removesuffix(".weight") for name in weights if name + SCALE in stored]:
        if stored[f"{name}.weight{SCALE}"].min() <= 0:
            raise ValueError(f"the scales of {name} are not positive")
        step = np.exp2(np.floor(np.log2(stored[f"{name}.weight{SCALE}"])) - 1)
        for key, unit in ((f"{name}.weight", step), (f"{name}.bias", step[..., 0, :])):
            weights[key] = np.rint(weights[key] / unit) * unit
    return weights


def dequantise(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: array * stored[name + SCALE] if name + SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(SCALE)
    }
