"""The networks' layers on a GPU, one launch each. `Backend` says what they compute."""

import numpy as np

from gpuforest.backend.base import Backend, Window, rounder
from gpuforest.backend.cuda.kernels import WARP
from gpuforest.backend.cuda.launcher import Launcher, address, blocks_for
from gpuforest.backend.cuda.layout import ATTENTION_KEY, ATTENTION_SPAN, PRODUCT_THREADS
from gpuforest.core.arrays import Array

WIDE_ROWS = 16_384  # With fewer rows, wide tiles would leave most of a large card idle.


def _in_fours(*arrays: Array | None) -> bool:
    """Whether the rows of all these can be moved 16 bytes at a time."""
    return not any(array.shape[-1] % 4 or address(array) % 16 for array in arrays if array is not None)


def _require(fits: bool, *arrays: Array | None) -> None:
    """The kernels read raw memory, and weights come from files."""
    if not fits:
        shapes = ", ".join(str(array.shape) for array in arrays if array is not None)
        raise ValueError(f"cannot multiply or add arrays of the shapes {shapes}")


class CudaLayers(Backend):
    _launch: Launcher
    _has_tensor_cores: bool

    def convolve(
        self,
        maps: Array,
        weight: Array,
        bias: Array,
        window: Window,
        relu: bool = False,
        residual: Array | None = None,
        half: bool = False,
    ) -> Array:
        faces, height, width, channels = maps.shape
        shape = faces, window.outputs(height), window.outputs(width), len(bias)
        fits = weight.shape == (window.size**2 * channels, *bias.shape)
        _require(fits and (residual is None or residual.shape == shape), maps, weight, bias, residual)
        geometry = height, width, channels, *window, *shape[1:3], faces * shape[1] * shape[2]
        return self._multiply([maps, weight, bias, residual], shape, geometry, 1, relu, half)

    def dense_by_part(self, inputs: Array, weight: Array, bias: Array, relu: bool = False, half: bool = False) -> Array:
        faces, parts, length = inputs.shape
        columns = bias.shape[-1]
        _require(weight.shape == (parts, length, columns) and bias.shape == (parts, columns), inputs, weight, bias)
        geometry = 1, 1, length, *Window(), 1, 1, faces
        return self._multiply([inputs, weight, bias, None], (faces, parts, columns), geometry, parts, relu, half)

    def _multiply(
        self,
        operands: list[Array | None],
        shape: tuple[int, ...],
        geometry: tuple[int, ...],
        parts: int,
        relu: bool,
        half: bool,
    ) -> Array:
        """geometry: the kernel's arguments from `height` to `rows`."""
        operands = [None if array is None else self.xp.ascontiguousarray(array) for array in operands]
        outputs, rows, columns = self.xp.empty(shape, np.float32), geometry[-1], shape[-1]
        half = half and self._has_tensor_cores
        wide = half and columns > WARP and rows * parts >= WIDE_ROWS
        name = "convolve_half_wide" if wide else "convolve_half" if half else "convolve"
        blocks = blocks_for(rows, PRODUCT_THREADS) * parts * blocks_for(columns, 2 * WARP if wide else WARP)
        self._launch(name, blocks, *operands, outputs, *geometry, columns, parts, int(relu), int(_in_fours(*operands)))
        return outputs

    def attend(self, tokens: Array, narrow: int, allowed: Array) -> Array:
        tokens, (count, line) = self.xp.ascontiguousarray(tokens), tokens.shape[-2:]
        if narrow > ATTENTION_KEY or narrow % 4 or not _in_fours(tokens):
            return super().attend(tokens, narrow, allowed)
        _require(allowed.shape == (count, count), tokens, allowed)
        width = line - 2 * narrow
        outputs = self.xp.empty((*tokens.shape[:-1], width), np.float32)
        total = tokens.size // line * blocks_for(width, ATTENTION_SPAN)
        self._launch("attend", blocks_for(total), tokens, allowed, count, narrow // 4, width // 4, total, outputs)
        return outputs

    def mix(self, matrix: Array, tokens: Array) -> Array:
        faces, count, width = tokens.shape
        _require(matrix.shape[1:] == (count,), matrix, tokens)
        shape = faces, len(matrix), width
        return self._each("mix_tokens", shape, matrix, self.xp.ascontiguousarray(tokens), *matrix.shape, width)

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        fine, coarse = map(self.xp.ascontiguousarray, (fine, coarse))
        faces, rows, columns, channels = coarse.shape
        _require(fine.shape == (faces, 2 * rows, 2 * columns, channels), fine, coarse)
        if not _in_fours(fine, coarse):
            return super().add_enlarged(fine, coarse)
        return self._each("add_enlarged", fine.shape, fine, coarse, 2 * columns, channels // 4, lanes=4)

    def interleave(self, crops: Array, offset: float = 0.0, gain: float = 1.0) -> Array:
        faces, channels, height, width = crops.shape
        shape = faces, height, width, channels
        return self._each("interleave", shape, crops, channels, height * width, offset, gain, lanes=channels)

    def round_rows(self, values: Array, step: float, linear: int, extra: Array | None = None) -> Array:
        (faces, width), more = values.shape, 0 if extra is None else extra.shape[-1]
        _require(extra is None or extra.shape == (faces, more), values, extra)
        first, second = (None if array is None else self.xp.ascontiguousarray(array) for array in (values, extra))
        return self._each("round_rows", (faces, width + more), first, width, linear, second, more, float(rounder(step)))

    def sigmoid(self, logits: Array) -> Array:
        return self._each("sigmoid", logits.shape, self.xp.ascontiguousarray(logits))

    def to_bytes(self, probabilities: Array) -> Array:
        return self._each("to_bytes", probabilities.shape, self.xp.ascontiguousarray(probabilities), dtype=np.uint8)

    def _each(
        self,
        name: str,
        shape: tuple[int, ...],
        *arguments: Array | float | None,
        lanes: int = 1,
        dtype: type = np.float32,
    ) -> Array:
        """The output of a kernel in which a thread makes `lanes` elements."""
        output = self.xp.empty(shape, dtype)
        self._launch.per_element(name, output, *arguments, lanes=lanes)
        return output
