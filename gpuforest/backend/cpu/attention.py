"""Softmax attention over a few dozen tokens, which stay in the first cache from the logits to the result."""

import numpy as np

from gpuforest.backend.constants import LOGIT_LIMIT
from gpuforest.backend.cpu.compiling import flat, kernel
from gpuforest.backend.cpu.products import LANES, multiply, padded_range, vector_sum

f32 = np.float32


@kernel
def _exp(value: float) -> float:
    """Within LOGIT_LIMIT, by a short series and six squarings. Unlike the C library's, this is vectorised."""
    small, result = f32(value) * f32(1 / 64), f32(1)
    for term in range(8, 0, -1):
        result = f32(1) + result * small * f32(1 / term)
    for _ in range(6):
        result *= result
    return result  # type: ignore[return-value]


@kernel
def attend(tokens: np.ndarray, narrow: int, allowed: np.ndarray, outputs: np.ndarray) -> None:
    count, length, width = tokens.shape[1], tokens.shape[2], outputs.shape[2]
    padded = -(-count // LANES) * LANES
    keys, values = np.zeros((narrow, padded), f32), np.empty((count, width), f32)
    shares, gates = np.empty(count * padded, f32), np.zeros(count * padded, f32)
    gates.reshape(count, padded)[:, :count] = allowed
    rows, one_run, no_floor = padded_range(count), np.zeros(1, np.int64), f32(-np.inf)
    token_rows, share_rows, output_rows = rows * length, rows * padded, rows * width
    no_key_bias, no_value_bias = np.zeros(padded, f32), np.zeros(width, f32)
    for group in range(len(tokens)):
        given, weights, out = flat(tokens[group]), flat(shares), flat(outputs[group])
        for token in range(count):
            for index in range(narrow):
                keys[index, token] = given[token * length + narrow + index]
            for index in range(width):
                values[token, index] = given[token * length + 2 * narrow + index]
        multiply(given, token_rows, one_run, keys, no_key_bias, no_floor, weights, share_rows)
        for at in range(len(shares)):
            shares[at] = _exp(min(max(shares[at], f32(-LOGIT_LIMIT)), f32(LOGIT_LIMIT))) * gates[at]
        multiply(weights, share_rows, one_run, values, no_value_bias, no_floor, out, output_rows)
        for token in range(count):
            scale = f32(1) / vector_sum(weights, token * padded, padded)
            for index in range(width):
                out[token * width + index] *= scale
