"""A forward pass and its stored weights, made ready to run on a device."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpuforest.backend import Backend
from gpuforest.backend.cpu import CpuBackend
from gpuforest.backend.cpu.sessions import open_session
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.exact import ExactLayers, IntegerLayers
from gpuforest.nets.graph import Node
from gpuforest.nets.graph_layers import GraphLayers
from gpuforest.nets.layers import InferenceLayers
from gpuforest.nets.onnx_format import serialise

type Forward = Callable[..., Sequence[Any]]
"""From arrays with a row for each face to a sequence of such arrays."""
type Builder = Callable[[InferenceLayers], Forward]


def load_network(backend: Backend, stored: Mapping[str, np.ndarray], build: Builder, exact: bool = False) -> Forward:
    """The forward pass that `build` makes: as a graph on the CPU, and on arrays elsewhere.

    exact: its sums are exact in float32, which a GPU must then keep to. Otherwise it may multiply in float16.
    """
    if isinstance(backend, CpuBackend):
        return GraphNetwork(stored, build)
    return build(ArrayLayers.from_stored(backend, stored, half=not exact))


def load_exact_network(backend: Backend, stored: Mapping[str, np.ndarray], build: Builder) -> Forward:
    """A `point_network`, with weights and inputs rounded so that its sums are exact."""
    return build((IntegerLayers if isinstance(backend, CpuBackend) else ExactLayers)(backend, stored))


class GraphNetwork:
    """It is traced at its first call, whose inputs fix all lengths but the number of faces."""

    def __init__(self, stored: Mapping[str, np.ndarray], build: Builder) -> None:
        self._stored, self._build = stored, build
        self._session: Forward | None = None

    def onnx_model(self, *arrays: np.ndarray) -> bytes:
        inputs = [Node("", [], (1, *array.shape[1:]), array.dtype) for array in arrays]
        return serialise(inputs, self._build(GraphLayers(self._stored))(*inputs))

    def __call__(self, *arrays: np.ndarray) -> Sequence[np.ndarray]:
        if self._session is None:  # Two threads may both get here, and either one's session will do.
            self._session = open_session(self.onnx_model(*arrays))
        return self._session(*arrays)
