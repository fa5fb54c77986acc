"""The same crop as crop.py makes, but quicker, where it is upright, grey and takes one tap: a pyramid's level.

Whole numbers add up alike in any order, so two source rows are blended first, in one pass along memory.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, kernel, load_word

ONE = 1 << c.BLEND_BITS
i32, u16 = np.int32, np.uint16


def _typed_pointer(context: Any, address: Any) -> Any:
    pointer = types.CPointer(types.uint8)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(types.int64), generate


bytes_at: Any = intrinsic(_typed_pointer)


@kernel
def can_resize(view: np.ndarray) -> bool:
    """Whether the pixels are packed grey, RGB or BGR."""
    pixel_step, channel_step = view[c.VIEW_PIXEL_STEP], abs(view[c.VIEW_CHANNEL_STEP])
    return (pixel_step == 1 and channel_step == 0) or (pixel_step == 3 and channel_step == 1)


@kernel
def _blend_rows(upper: int, lower: int, down: int, grey: bool, count: int, line: np.ndarray) -> None:
    above, below, out = bytes_at(upper), bytes_at(lower), flat(line)
    if grey:
        for at in range(count):
            out[at] = above[at] * u16(4 * (ONE - down)) + below[at] * u16(4 * down)
    else:
        for at in range(count):
            top = u16(above[3 * at] + 2 * above[3 * at + 1] + above[3 * at + 2])
            bottom = u16(below[3 * at] + 2 * below[3 * at + 1] + below[3 * at + 2])
            out[at] = top * u16(ONE - down) + bottom * u16(down)


@kernel
def resize(view: np.ndarray, step: int, x0: int, y0: int, luma: np.ndarray) -> None:
    """`step` is positive. It and the origin have TRANSFORM_BITS."""
    height, width = luma.shape
    left, right = view[c.VIEW_LEFT] << c.TRANSFORM_BITS, view[c.VIEW_RIGHT] << c.TRANSFORM_BITS
    first = min(max(x0, left), right) >> c.TRANSFORM_BITS
    sources, across, pairs = np.empty(width, np.uint32), np.empty(width, i32), np.empty(width, np.uint32)
    for column in range(width):
        x = min(max(x0 + step * column, left), right)
        sources[column], across[column] = (
            (x >> c.TRANSFORM_BITS) - first,
            (x >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1),
        )
    count = min(np.int64(sources[-1]) + 2, view[c.VIEW_RIGHT] + 1 - first)
    line = np.zeros(count + 3, u16)  # A word read at the last pixel ends inside.
    start = view[c.VIEW_ADDRESS] + 2 * min(view[c.VIEW_CHANNEL_STEP], 0) + first * view[c.VIEW_PIXEL_STEP]
    for row in range(height):
        y = min(max(y0 + step * row, view[c.VIEW_TOP] << c.TRANSFORM_BITS), view[c.VIEW_BOTTOM] << c.TRANSFORM_BITS)
        down = (y >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1)
        upper = start + (y >> c.TRANSFORM_BITS) * view[c.VIEW_ROW_STEP]
        _blend_rows(upper, upper + view[c.VIEW_ROW_STEP] * (down > 0), down, view[c.VIEW_PIXEL_STEP] == 1, count, line)
        blended, out = line.ctypes.data, flat(luma[row])
        for column in range(width):
            pairs[column] = load_word(blended + 2 * sources[column])
        for column in range(width):
            near, far = i32(pairs[column] & 0xFFFF), i32(pairs[column] >> 16)
            out[column] = (i32(near * i32(ONE - across[column]) + far * across[column]) + (8 << 10)) >> 14
