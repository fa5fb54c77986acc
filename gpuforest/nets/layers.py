"""The layers that every forward pass is written in.

Maps are (faces, rows, columns, channels). Besides these methods, a forward pass may use arithmetic, `@`, slices,
`reshape`, `swapaxes`, and the few functions of `xp` that `graph.Functions` lists.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gpuforest.backend import Window

type Tensor = Any
"""What an implementation computes with: an array, a PyTorch tensor or a node of a graph."""

POINTWISE, SAME = Window(), Window(3, padding=1)
PIXEL_ZERO, PIXEL_GAIN = 128, 1 / 64
STEM, HALVE = Window(4, 2, padding=1), Window(3, 2, padding=1)


class Layers(Protocol):
    """A layer's weights are found, or in training made, by its name. Widths and gains matter only in training."""

    xp: Any

    def constant(self, array: np.ndarray) -> Tensor: ...

    def convolve(
        self, name: str, maps: Tensor, width: int, window: Window, relu: bool = False, skip: Tensor | None = None
    ) -> Tensor:
        """A convolution, to which `skip` is added before the ReLU."""

    def dense(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        """One affine layer over the last axis. `gain` scales its first weights."""

    def dense_by_part(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        """An affine layer over (faces, parts, inputs), with its own weights for each part."""

    def mix(self, matrix: Tensor, tokens: Tensor) -> Tensor:
        """(F, R, C) from an (R, P) constant and (F, P, C) tokens."""

    def offset(self, name: str, tokens: Tensor) -> Tensor:
        """Add a learnt vector to each token."""

    def relu(self, values: Tensor) -> Tensor:
        """It may overwrite `values`."""

    def attend(self, tokens: Tensor, narrow: int, allowed: Tensor) -> Tensor:
        """Softmax attention between the pairs where `allowed` is 1.

        Each token is a query and a key, both `narrow` wide, and then a value.
        """

    def add_enlarged(self, fine: Tensor, coarse: Tensor) -> Tensor:
        """The sum of two maps, where each coarse cell covers 2x2 fine ones. `coarse` comes from `convolve`."""

    def sample(self, maps: Tensor, positions: Tensor) -> Tensor:
        """(F, N, C) bilinear reads at (F, N, 2) x, y. Outside, edges repeat. No gradient reaches the positions."""


class InferenceLayers(Layers, Protocol):
    """What arrays and graphs have, and PyTorch's layers do not.

    The networks that train without PyTorch use no arithmetic, which its stand-in could not follow, but these steps.
    """

    def relu(self, values: Tensor, linear: int = 0) -> Tensor:
        """The first `linear` channels pass unchanged."""

    def flatten(self, values: Tensor) -> Tensor:
        """Each face's values in one row."""

    def join(self, values: Tensor, extra: Tensor) -> Tensor:
        """Each face's values in one row, followed by (F, N) inputs."""

    def residual(self, values: Tensor, branch: Callable[[Tensor], Tensor]) -> Tensor:
        """`values + branch(values)`."""

    def to_blocks(self, maps: Tensor, side: int) -> Tensor:
        """As the function of this name, and likewise `from_blocks`."""

    def from_blocks(self, blocks: Tensor, side: int) -> Tensor: ...

    def pixels(self, crops: Tensor) -> Tensor:
        """(F, 3, S, S) uint8 crops as `centred` maps."""

    def sigmoid(self, logits: Tensor) -> Tensor: ...

    def probability_bytes(self, logits: Tensor) -> Tensor:
        """The sigmoid as uint8, where 255 is 1."""


def centred(crops: Tensor) -> Tensor:
    """Pixels from 0 to 255, brought to about unit size."""
    return (crops - float(PIXEL_ZERO)) * PIXEL_GAIN


def to_blocks(maps: Tensor, side: int) -> Tensor:
    """(F, H, W, C) maps as (F, H / side, W / side, side * side * C)."""
    faces, rows, columns = len(maps), maps.shape[1] // side, maps.shape[2] // side
    return maps.reshape(faces, rows, side, columns, -1).swapaxes(2, 3).reshape(faces, rows, columns, -1)


def from_blocks(blocks: Tensor, side: int) -> Tensor:
    faces, rows, columns, _ = blocks.shape
    return blocks.reshape(faces, rows, columns, side, -1).swapaxes(2, 3).reshape(faces, rows * side, columns * side, -1)


def point_network(
    ops: InferenceLayers, name: str, features: Tensor, extra: Tensor, point_width: int, width: int, outputs: int
) -> Tensor:
    """(F, outputs) from (F, P, K) features and (F, N) more inputs.

    Each point has a small layer of its own. The layer above sees them all, and so can discount covered ones.
    A quarter of it is linear, which carries the plain regression.
    """
    local = ops.dense_by_part(f"{name}.local", features, point_width, relu=True)
    hidden = ops.relu(ops.dense(f"{name}.hidden", ops.join(local, extra), width), width // 4)
    return ops.dense(f"{name}.out", hidden, outputs, gain=0.1)
