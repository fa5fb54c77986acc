"""Network layers for inference, on NumPy or CuPy."""

from collections.abc import Callable, Mapping

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array
from gpuforest.nets.weights import INPUT_STEP

POINTWISE = Window()
ROUNDER = np.float32(1.5 * 2**23 * INPUT_STEP)  # Near this number, float32 has steps of just INPUT_STEP.


class ArrayPrimitives:
    """The layers of `glomface.network.Primitives`, with stored weights. Widths and gains are training's concern."""

    def __init__(self, backend: Backend, weights: Mapping[str, Array]) -> None:
        self.backend, self.xp, self.weights = backend, backend.xp, weights

    def constant(self, array: np.ndarray) -> Array:
        return self.backend.upload(array.astype(np.float32))

    def _layer(self, name: str) -> tuple[Array, Array]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def convolve(self, name: str, maps: Array, width: int, window: Window, relu: bool = False) -> Array:
        return self.backend.convolve(maps, *self._layer(name), window, relu)

    def dense(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        rows = inputs.reshape(1, 1, -1, inputs.shape[-1])
        return self.backend.convolve(rows, *self._layer(name), POINTWISE, relu).reshape(*inputs.shape[:-1], -1)

    def dense_by_part(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        return self.backend.dense_by_part(inputs, *self._layer(name), relu)

    def offset(self, name: str, tokens: Array) -> Array:
        tokens += self.weights[f"{name}.bias"]
        return tokens

    def relu(self, values: Array, linear: int = 0) -> Array:
        """The first `linear` channels pass unchanged."""
        bent = values[..., linear:]
        self.xp.maximum(bent, 0, out=bent)
        return values

    def flatten(self, maps: Array) -> Array:
        return maps.reshape(len(maps), -1)

    def join(self, values: Array, extra: Array) -> Array:
        """Each face's values in one row, followed by (F, N) inputs."""
        return self.xp.concatenate([values.reshape(len(values), -1), extra], axis=1)

    def residual(self, values: Array, branch: Callable[[Array], Array]) -> Array:
        return values + branch(values)

    def attend(self, tokens: Array, narrow: int, allowed: Array) -> Array:
        return self.backend.attend(tokens, narrow, allowed)

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        faces, rows, columns, channels = coarse.shape
        widened = self.xp.concatenate([coarse, coarse], axis=-1).reshape(faces, rows, 1, -1)
        return (fine.reshape(faces, rows, 2, -1) + widened).reshape(faces, 2 * rows, 2 * columns, channels)

    def sample(self, maps: Array, positions: Array) -> Array:
        return self.backend.sample(maps, positions)


class ExactPrimitives(ArrayPrimitives):
    """For weights from `in_fixed_point`: layers round their inputs, which makes their sums exact.

    Layers by part must be given whole numbers.
    """

    def convolve(self, name: str, maps: Array, width: int, window: Window, relu: bool = False) -> Array:
        return super().convolve(name, _rounded(maps), width, window, relu)

    def dense(self, name: str, inputs: Array, width: int, gain: float = 1.0, relu: bool = False) -> Array:
        return super().dense(name, _rounded(inputs), width, gain, relu)


def _rounded(values: Array) -> Array:
    rounded = values + ROUNDER
    rounded -= ROUNDER
    return rounded


def point_network(
    ops: ArrayPrimitives, name: str, features: Array, extra: Array, point_width: int, width: int, outputs: int
) -> Array:
    """(F, outputs) from (F, P, K) features and (F, N) more inputs.

    Each point has a small layer of its own. The layer above sees them all, and so can discount covered ones.
    A quarter of it is linear, which carries the plain regression.
    """
    local = ops.dense_by_part(f"{name}.local", features, point_width, relu=True)
    hidden = ops.relu(ops.dense(f"{name}.hidden", ops.join(local, extra), width), width // 4)
    return ops.dense(f"{name}.out", hidden, outputs, gain=0.1)
