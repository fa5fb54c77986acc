"""The layers as an ONNX graph, for inference on the CPU. Convolutions that have been calibrated run in 8 bits."""

from collections.abc import Callable, Mapping
from math import gcd
from typing import Any

import numpy as np

from gpuforest.backend import Window
from gpuforest.nets.graph import RUNTIME_DOMAIN, Functions, Node
from gpuforest.nets.layers import PIXEL_GAIN, PIXEL_ZERO, STEM, from_blocks, to_blocks
from gpuforest.nets.weights import CONVOLUTION_LEVELS, RANGE, SCALE, SUM, dequantise

FORBIDDEN = -1e4  # Added to the logit of a pair that may not attend.
QUAD = 4  # The quick 8-bit kernels take channels in fours.
READS_TOGETHER = 8
NARROW = 16  # Fewer outputs than this do not fill a vector.


class Quantised(Node):
    """Floats that are held as uint8 `levels`: `(levels - zero) * scale`. `layer` names the layer that gave them."""

    def __init__(self, levels: Node, scale: float, zero: int, layer: str = "") -> None:
        super().__init__("DequantizeLinear", [levels, np.float32(scale), np.uint8(zero)], levels.shape)
        self.levels, self.scale, self.zero, self.layer = levels, scale, zero, layer

    def holding(self, levels: Node) -> "Quantised":
        return Quantised(levels, self.scale, self.zero, self.layer)


class GraphLayers:
    """`layers.InferenceLayers` on the nodes of a graph, with weights as they are stored.

    A face's sums are added in the same order in any batch.
    """

    xp: Any = Functions
    to_blocks, from_blocks = staticmethod(to_blocks), staticmethod(from_blocks)

    def __init__(self, stored: Mapping[str, np.ndarray]) -> None:
        self.stored, self.weights = stored, dequantise(stored)

    def constant(self, array: np.ndarray) -> np.ndarray:
        return array.astype(np.float32)

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _grid(self, name: str) -> tuple[float, int]:
        """The scale and the zero that spread 256 levels over a calibrated range. One that starts at 0 is a ReLU."""
        low, high = self.stored[name + RANGE].tolist()
        if not low <= 0 < high:
            raise ValueError(f"the range of {name} does not hold 0")
        scale = (high - low) / 255
        return scale, round(-low / scale)

    def convolve(
        self, name: str, maps: Node, width: int, window: Window, relu: bool = False, skip: Node | None = None
    ) -> Node:
        weight, bias = self._layer(name)
        shape = (len(maps), *map(window.outputs, maps.shape[1:3]), len(bias))
        if isinstance(maps, Quantised) and name + RANGE in self.stored:
            result = self._convolve_bytes(name, maps, window, shape)
            return result if skip is None else self._add(result, skip)
        # Float convolutions take their channels first. The runtime cancels the transposes between two of them.
        inputs = [maps.transpose(0, 3, 1, 2), _filters(weight, window, maps), bias]
        outputs = Node("Conv", inputs, (shape[0], shape[3], *shape[1:3]), **_layout(window)).transpose(0, 2, 3, 1)
        outputs = outputs if skip is None else outputs + skip
        return self.relu(outputs) if relu else outputs

    def _convolve_bytes(self, name: str, maps: Quantised, window: Window, shape: tuple[int, ...]) -> Quantised:
        filters, scales = _filters(self.stored[f"{name}.weight"], window, maps), self.stored[f"{name}.weight{SCALE}"]
        if filters.dtype != np.int8 or np.abs(filters.astype(int)).max() > CONVOLUTION_LEVELS:
            raise ValueError(f"the weights of {name} are not of 7 bits")
        levels, layout, scales = maps.levels, _layout(window), scales.reshape(shape[3]).astype(np.float32)
        bias = np.rint(self._layer(name)[1] / (scales * maps.scale)).clip(-(2**30), 2**30).astype(np.int32)
        if window == STEM and maps.shape[3] % QUAD and not maps.shape[2] % QUAD:
            levels, filters, scales, bias = _quads(maps), _stem_on_quads(filters), np.tile(scales, 2), np.tile(bias, 2)
            layout |= {"strides": [STEM.stride, 1], "pads": [STEM.padding, 0] * 2}
        scale, zero = self._grid(name)
        inputs = [levels, *maps.inputs[1:], filters, scales, np.int8(0), np.float32(scale), np.uint8(zero), bias]
        made = (*shape[:2], shape[2] * shape[3] // len(bias), len(bias))
        node = Node(f"{RUNTIME_DOMAIN}.QLinearConv", inputs, made, np.uint8, channels_last=1, **layout)
        return Quantised(node.reshape(*shape), scale, zero, name)

    def _add(self, maps: Node, other: Node) -> Node:
        if not (isinstance(maps, Quantised) and isinstance(other, Quantised)):
            return maps + other
        scale, zero = self._grid(maps.layer + SUM)
        inputs = [*maps.inputs, *other.inputs, np.float32(scale), np.uint8(zero)]
        return Quantised(Node(f"{RUNTIME_DOMAIN}.QLinearAdd", inputs, maps.shape, np.uint8), scale, zero)

    def add_enlarged(self, fine: Node, coarse: Node) -> Node:
        def enlarged(maps: Node) -> Node:
            faces, rows, columns, channels = maps.shape
            cells = np.arange(2 * rows)[:, None] // 2 * columns + np.arange(2 * columns) // 2
            return Node("Gather", [maps.reshape(faces, -1, channels), cells], fine.shape, maps.dtype, axis=1)

        larger = coarse.holding(enlarged(coarse.levels)) if isinstance(coarse, Quantised) else enlarged(coarse)
        return self._add(larger, fine)

    def dense(self, name: str, inputs: Node, width: int, gain: float = 1.0, relu: bool = False) -> Node:
        outputs = _affine(inputs, *self._layer(name))
        return self.relu(outputs) if relu else outputs

    def dense_by_part(self, name: str, inputs: Node, width: int, gain: float = 1.0, relu: bool = False) -> Node:
        weight, bias = self._layer(name)
        if weight.shape != (*inputs.shape[1:], bias.shape[-1]):
            raise ValueError(f"cannot multiply {inputs.shape} by {weight.shape}")
        if bias.shape[-1] < NARROW:
            # With a factor of 1, the runtime would add a lone face's products in another order.
            operands, shape = [inputs.swapaxes(0, 1), weight / 2], (len(bias), len(inputs), bias.shape[-1])
            outputs = Node(f"{RUNTIME_DOMAIN}.FusedMatMul", operands, shape, alpha=2.0).swapaxes(0, 1)
        else:  # A face at a time, which spares each call from repacking the weights.
            outputs = (inputs[:, :, None] @ weight).reshape(len(inputs), *bias.shape)
        outputs += bias
        return self.relu(outputs) if relu else outputs

    def mix(self, matrix: np.ndarray, tokens: Node) -> Node:
        return matrix @ tokens

    def offset(self, name: str, tokens: Node) -> Node:
        return tokens + self.weights[f"{name}.bias"]

    def relu(self, values: Node, linear: int = 0) -> Node:
        if not linear:
            return values.apply("Relu")
        return values.apply("PRelu", self.constant(np.arange(values.shape[-1]) < linear))

    def flatten(self, values: Node) -> Node:
        return values.reshape(len(values), -1)

    def join(self, values: Node, extra: Node) -> Node:
        return Functions.concatenate([self.flatten(values), extra], 1)

    def residual(self, values: Node, branch: Callable[[Node], Node]) -> Node:
        return values + branch(values)

    def attend(self, tokens: Node, narrow: int, allowed: np.ndarray) -> Node:
        queries, keys, values = tokens[..., :narrow], tokens[..., narrow : 2 * narrow], tokens[..., 2 * narrow :]
        logits = queries @ keys.swapaxes(-1, -2)
        return (logits if allowed.all() else logits + FORBIDDEN * (1 - allowed)).apply("Softmax") @ values

    def sample(self, maps: Node, positions: Node) -> Node:
        """Gathers whole rows of channels, which is several times quicker than ONNX's GridSample."""
        (faces, height, width, channels), count = maps.shape, positions.shape[1]
        if height != width:
            raise ValueError("only square maps can be sampled")
        inside = positions.apply("Clip", np.float32(0), np.float32(width - 1))
        corner = inside.apply("Floor").apply("Clip", np.float32(0), np.float32(width - 2))
        cells = _affine(corner, [[1] * 4, [width] * 4], [0, 1, width, width + 1]).astype(np.int32)
        cells = cells.apply("Clip", np.int32(0), np.int32(height * width - 1))  # For positions that are NaN.
        areas = cells[:, :1, :1].apply("Clip", *[np.int32(height * width)] * 2)
        cells += areas.apply("CumSum", np.int32(0), exclusive=1)  # A face's cells follow those of the faces before.
        source = maps.levels if isinstance(maps, Quantised) else maps
        # A product has a fixed cost, so each blends several reads, with a matrix that is mostly 0.
        together = gcd(count, READS_TOGETHER)
        cells = cells.reshape(faces, -1, 4 * together)
        corners = Node("Gather", [source.reshape(-1, channels), cells], (*cells.shape, channels), source.dtype)
        fractions, own = (inside - corner).reshape(faces, -1, 2 * together), np.eye(together)
        spread = np.kron(own[:, :, None] * own[:, None], np.ones(4)).reshape(together, -1)

        def shares(axis: int, far: list[int]) -> Node:
            is_far = np.resize(far, spread.shape[1])
            slopes = np.kron(spread * (2 * is_far - 1), np.eye(2)[:, axis, None])
            return _affine(fractions, slopes, spread.sum(axis=0) * (1 - is_far))

        blend = (shares(0, [0, 1, 0, 1]) * shares(1, [0, 0, 1, 1])).reshape(faces, -1, together, 4 * together)
        return (blend @ (maps.holding(corners) if isinstance(maps, Quantised) else corners)).reshape(faces, count, -1)

    def pixels(self, crops: Node) -> Node:
        return Quantised(crops.transpose(0, 2, 3, 1), PIXEL_GAIN, PIXEL_ZERO)

    def sigmoid(self, logits: Node) -> Node:
        return logits.apply("Sigmoid")

    def probability_bytes(self, logits: Node) -> Node:
        if logits.operator in ("Reshape", "Transpose"):  # Bytes are quicker to move than floats.
            source, *more = logits.inputs
            moved = [self.probability_bytes(source), *more]
            return Node(logits.operator, moved, logits.shape, np.uint8, **logits.attributes)
        return self.sigmoid(logits).apply("QuantizeLinear", np.float32(1 / 255), np.uint8(0), dtype=np.uint8)


def _layout(window: Window) -> dict[str, Any]:
    return {"strides": [window.stride] * 2, "dilations": [window.dilation] * 2, "pads": [window.padding] * 4}


def _filters(matrix: np.ndarray, window: Window, maps: Node) -> np.ndarray:
    """(outputs, inputs, rows, columns)."""
    return matrix.reshape(window.size, window.size, maps.shape[3], matrix.shape[1]).transpose(3, 2, 0, 1)


def _quads(maps: Quantised) -> Node:
    """Levels whose cells hold four pixels of a row. The stem's padding is among them, so a window spans two cells."""
    faces, rows, columns, channels = maps.shape
    pads = channels * np.array([0, 0, STEM.padding, 0, 0, QUAD - STEM.padding], np.int64)
    inputs = [maps.levels.reshape(faces, rows, -1), pads, np.uint8(maps.zero)]
    padded = Node("Pad", inputs, (faces, rows, (columns + QUAD) * channels), np.uint8)
    return padded.reshape(faces, rows, -1, QUAD * channels)


def _stem_on_quads(filters: np.ndarray) -> np.ndarray:
    """The stem's filters for `_quads`. Each window gives two pixels' outputs."""
    outputs, channels = filters.shape[:2]
    wide = np.zeros((2, outputs, channels, STEM.size, 2 * QUAD), filters.dtype)
    for pixel in range(2):
        left = pixel * STEM.stride
        wide[pixel, ..., left : left + STEM.size] = filters
    by_cell = wide.reshape(2 * outputs, channels, STEM.size, 2, QUAD)
    return by_cell.transpose(0, 4, 1, 2, 3).reshape(2 * outputs, QUAD * channels, STEM.size, 2)


def _affine(values: Node, matrix: Any, bias: Any) -> Node:
    bias = np.asarray(bias, np.float32).reshape(np.shape(matrix)[1])
    product = values.reshape(-1, values.shape[-1]) @ np.asarray(matrix, np.float32)
    return Node("Gemm", [*product.inputs, bias], product.shape).reshape(*values.shape[:-1], -1)
