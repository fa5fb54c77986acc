"""Finding the range that each convolution's outputs need, so that they can be held in 8 bits."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, to_host
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.weights import RANGE, SUM

CLIPPED_SHARE = 1e-5  # At each end. Giving up the rarest values leaves finer steps for the rest.
NARROWEST = 1e-3


class RangeObserver(ArrayLayers):
    """Layers that note what passes through them, under the names that `GraphLayers` looks for."""

    def __init__(self, backend: Backend, weights: Mapping[str, Array]) -> None:
        super().__init__(backend, weights)
        self._ends: dict[str, list[np.ndarray]] = defaultdict(list)
        self._last = ""

    def _noted(self, name: str, values: Array) -> Array:
        self._ends[name].append(np.quantile(to_host(values), [CLIPPED_SHARE, 1 - CLIPPED_SHARE]))
        return values

    def convolve(
        self, name: str, maps: Array, width: int, window: Window, relu: bool = False, skip: Array | None = None
    ) -> Array:
        self._last = name
        outputs = self._noted(name, super().convolve(name, maps, width, window, relu and skip is None))
        if skip is None:
            return outputs
        return self._noted(name + SUM, self.relu(outputs + skip) if relu else outputs + skip)

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        return self._noted(self._last + SUM, super().add_enlarged(fine, coarse))

    def ranges(self) -> dict[str, np.ndarray]:
        """Arrays to store beside the weights. Each range holds 0, which pads the maps."""
        means = {name: np.mean(ends, axis=0) for name, ends in self._ends.items()}
        return {
            name + RANGE: np.array([min(low, 0), max(high, NARROWEST)], np.float32)
            for name, (low, high) in means.items()
        }
