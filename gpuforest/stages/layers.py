"""Network layers for inference, on NumPy or CuPy."""

from collections.abc import Mapping

import numpy as np

from gpuforest.arrays import Array
from gpuforest.backend import Backend

LOGIT_LIMIT = 60.0  # Keeps `exp` finite, and costs less than taking off each row's maximum.


class ArrayPrimitives:
    """The layers of `glomface.network.Primitives`, with stored weights. Widths and gains are training's concern."""

    def __init__(self, backend: Backend, weights: Mapping[str, Array]) -> None:
        self.backend, self.xp, self.weights = backend, backend.xp, weights
        self._tiled_biases: dict[tuple[str, int], Array] = {}

    def constant(self, array: np.ndarray) -> Array:
        return self.backend.upload(array.astype(np.float32))

    def convolve(self, name: str, maps: Array, width: int, size: int, stride: int = 1, padding: int = 0) -> Array:
        return self.dense(name, maps if size == 1 else self.backend.unfold(maps, size, stride, 1, padding), width)

    def dense(self, name: str, inputs: Array, width: int = 0, gain: float = 1.0) -> Array:
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self.weights[f"{name}.weight"]
        # NumPy adds one long row far quicker than many short ones.
        rows = len(outputs) // len(inputs)
        if (name, rows) not in self._tiled_biases:
            self._tiled_biases[name, rows] = self.xp.tile(self.weights[f"{name}.bias"], rows)
        by_face = outputs.reshape(len(inputs), -1)
        by_face += self._tiled_biases[name, rows]
        return by_face.reshape(*inputs.shape[:-1], -1)

    def dense_by_part(self, name: str, inputs: Array, width: int = 0, gain: float = 1.0) -> Array:
        return self.offset(name, self.backend.product_by_part(inputs, self.weights[f"{name}.weight"]))

    def offset(self, name: str, tokens: Array) -> Array:
        tokens += self.weights[f"{name}.bias"]
        return tokens

    def relu(self, values: Array) -> Array:
        return self.xp.maximum(values, 0, out=values)

    def attend(self, tokens: Array, narrow: int, allowed: Array) -> Array:
        xp = self.xp
        queries, keys, values = tokens[..., :narrow], tokens[..., narrow : 2 * narrow], tokens[..., 2 * narrow :]
        shares = queries @ xp.ascontiguousarray(keys.swapaxes(-1, -2))
        xp.exp(xp.clip(shares, -LOGIT_LIMIT, LOGIT_LIMIT, out=shares), out=shares)
        if allowed is not None:
            shares *= allowed
        totals = shares.reshape(-1, shares.shape[-1]) @ xp.ones(shares.shape[-1], np.float32)
        attended = shares @ values
        attended /= totals.reshape(*shares.shape[:-1], 1)
        return attended

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        faces, rows, columns, channels = coarse.shape
        widened = self.xp.concatenate([coarse, coarse], axis=-1).reshape(faces, rows, 1, -1)
        return (fine.reshape(faces, rows, 2, -1) + widened).reshape(faces, 2 * rows, 2 * columns, channels)

    def sample(self, maps: Array, positions: Array) -> Array:
        return self.backend.sample(maps, positions)
