"""Networks whose sums are exact in float32, and so the same in any order of addition and on any device.

The align stage needs them. Each of its rounds cuts a crop of bytes where the round before left the points, and so
a last digit grows to a tenth of a pixel. The detector's boxes are where it starts.
"""

from collections.abc import Mapping

import numpy as np

from gpuforest.backend import Backend
from gpuforest.backend.cpu import products
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.layers import Tensor
from gpuforest.nets.weights import SCALE, dequantise

INPUT_STEP = 2.0**-7


def _weight_steps(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each layer, a power of two for each column."""
    steps = {}
    for name in [name.removesuffix(".weight") for name in stored if name.endswith(".weight")]:
        if stored[f"{name}.weight{SCALE}"].min() <= 0:
            raise ValueError(f"the scales of {name} are not positive")
        steps[name] = np.exp2(np.floor(np.log2(stored[f"{name}.weight{SCALE}"])) - 1)
    return steps


def in_fixed_point(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Float weights that are small multiples of a power of two in each column, and biases to match."""
    weights = dequantise(stored)
    for name, step in _weight_steps(stored).items():
        for key, unit in ((f"{name}.weight", step), (f"{name}.bias", step[..., 0, :])):
            weights[key] = np.rint(weights[key] / unit) * unit
    return weights


class ExactLayers(ArrayLayers):
    """Weights `in_fixed_point`, and `join` and `relu` that round to multiples of INPUT_STEP.

    So a dense layer must follow one of those two, and a layer by part must be given whole numbers.
    """

    def __init__(self, backend: Backend, stored: Mapping[str, np.ndarray]) -> None:
        super().__init__(backend, {name: backend.upload(array) for name, array in in_fixed_point(stored).items()})

    def join(self, values: Tensor, extra: Tensor) -> Tensor:
        rows = self.flatten(values)
        return self.backend.round_rows(rows, INPUT_STEP, rows.shape[1], extra)

    def relu(self, values: Tensor, linear: int = 0) -> Tensor:
        return self.backend.round_rows(values, INPUT_STEP, linear)


class IntegerLayers(ArrayLayers):
    """The results of `ExactLayers`, from the CPU's integer products, which round their own inputs."""

    def __init__(self, backend: Backend, stored: Mapping[str, np.ndarray]) -> None:
        super().__init__(backend, {})
        weights, self._packed = in_fixed_point(stored), {}
        for name, step in _weight_steps(stored).items():
            weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
            gain = 1.0 if weight.ndim == 3 else 1 / INPUT_STEP
            levels = (weight / step).reshape(-1, *weight.shape[-2:])
            terms = np.stack([step[..., 0, :] / gain, bias], axis=-2).reshape(len(levels), 2, levels.shape[2])
            self._packed[name] = levels.shape, (gain, products.packed(levels), terms.astype(np.float32))

    def dense(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        """Of (F, K) inputs."""
        return self.dense_by_part(name, inputs[:, None], width, gain, relu)[:, 0]

    def dense_by_part(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        shape, layer = self._packed[name]
        if inputs.shape[1:] != shape[:2]:  # The kernel reads raw memory, and weights come from files.
            raise ValueError(f"cannot multiply {inputs.shape} by {shape}")
        outputs = np.empty((len(inputs), shape[0], shape[2]), np.float32)
        products.dense(np.ascontiguousarray(inputs), *layer, 0.0 if relu else -np.inf, outputs)
        return outputs
