"""Network weights as they are stored: 8 bits for each matrix entry, with a scale for each output."""

from collections.abc import Mapping

import numpy as np

SCALE, RANGE, SUM = ".scale", ".range", ".sum"
LEVELS = 127
CONVOLUTION_LEVELS = 64  # Without VNNI, a CPU adds two products of a byte and a weight in 16 bits.


def quantise(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Float arrays named `*.weight` are (..., inputs, outputs) and become int8. The others are kept.

    A layer that has a `*.range` will run in 8 bits, and its weights get 7.
    """
    stored = dict(weights)
    for name, matrix in weights.items():
        if name.endswith(".weight") and matrix.dtype != np.int8:
            levels = CONVOLUTION_LEVELS if name.removesuffix(".weight") + RANGE in weights else LEVELS
            scale = np.maximum(np.abs(matrix).max(axis=-2, keepdims=True), 1e-12).astype(np.float32) / levels
            stored |= {name: np.rint(matrix / scale).astype(np.int8), name + SCALE: scale}
    return stored


def dequantise(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The weights and biases among these arrays, as float32."""
    return {
        name: (array * stored[name + SCALE] if name + SCALE in stored else array).astype(np.float32, copy=False)
        for name, array in stored.items()
        if name.endswith((".weight", ".bias"))
    }
