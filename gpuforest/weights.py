"""Network weights as they are stored: 8 bits for each matrix entry, with a scale for each output."""

from collections.abc import Mapping

import numpy as np

SCALE = ".scale"


def quantise(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Arrays named `*.weight` are (..., inputs, outputs) and become int8. The others are kept."""
    stored = dict(weights)
    for name, matrix in weights.items():
        if name.endswith(".weight"):
            scale = np.maximum(np.abs(matrix).max(axis=-2, keepdims=True), 1e-12).astype(np.float32) / 127
            stored |= {name: np.rint(matrix / scale).astype(np.int8), name + SCALE: scale}
    return stored


def dequantise(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: array * stored[name + SCALE] if name + SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(SCALE)
    }
