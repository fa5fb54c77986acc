"""The same crop as crop.py makes, but quicker, where it is upright, grey and takes one tap: a pyramid's level.

Whole numbers add up alike in any order, so two source rows are blended first, in one pass along memory.
"""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import bytes_at, fixed_point, flat, inlined, load_word, plus, times
from gpuforest.backend.cpu.crop import blended

ONE = 1 << c.BLEND_BITS
i32, u16 = np.int32, np.uint16


@inlined
def _blend_rows(
    view: np.ndarray, upper: int, down: int, count: int, packed: bool, blends: np.ndarray, line: np.ndarray
) -> None:
    """The lumas of `count` pixels. Packed ones get a luma at every byte: to pick out every third would cost more."""
    pixel_step, channel_step = view[c.VIEW_PIXEL_STEP], abs(view[c.VIEW_CHANNEL_STEP])
    above, below = bytes_at(upper), bytes_at(upper + view[c.VIEW_ROW_STEP] * (down > 0))
    both, out = flat(blends), flat(line)
    if packed:
        length = (count - 1) * pixel_step + 1
        for at in range(length + 2 * channel_step):
            both[at] = plus(times(u16(above[at]), ONE - down), times(u16(below[at]), down))
        for at in range(length):
            out[at] = both[at] + 2 * both[at + channel_step] + both[at + 2 * channel_step]
    else:
        for at in range(count):
            first, middle, last = at * pixel_step, at * pixel_step + channel_step, at * pixel_step + 2 * channel_step
            top = u16(above[first] + 2 * above[middle] + above[last])
            bottom = u16(below[first] + 2 * below[middle] + below[last])
            out[at] = plus(times(top, ONE - down), times(bottom, down))


@inlined
def resize(view: np.ndarray, transform: np.ndarray, luma: np.ndarray) -> None:
    """transform: (4,) float32, whose step is real, positive and at most TWO_TAPS_STEP."""
    height, width = luma.shape
    step = fixed_point(transform[0], c.TRANSFORM_BITS)
    x0, y0 = fixed_point(transform[2], c.TRANSFORM_BITS), fixed_point(transform[3], c.TRANSFORM_BITS)
    left, right = view[c.VIEW_LEFT] << c.TRANSFORM_BITS, view[c.VIEW_RIGHT] << c.TRANSFORM_BITS
    first = min(max(x0, left), right) >> c.TRANSFORM_BITS
    packed = 0 < view[c.VIEW_PIXEL_STEP] <= 3 and abs(view[c.VIEW_CHANNEL_STEP]) <= 1
    spacing = view[c.VIEW_PIXEL_STEP] if packed else 1  # Of the lumas in a line. A word holds two of them.
    sources, across, pairs = np.empty(width, i32), np.empty(width, i32), np.empty(width, np.int64)
    for column in range(width):
        x = min(max(x0 + step * column, left), right)
        sources[column], across[column] = (
            (x >> c.TRANSFORM_BITS) - first,
            (x >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1),
        )
    count = min(np.int64(sources[-1]) + 2, view[c.VIEW_RIGHT] + 1 - first)
    # A word read at the last pixel ends inside, and the rest of it has no weight.
    blends, line = np.empty(spacing * count + 3, u16), np.empty(spacing * count + 3, u16)
    start = view[c.VIEW_ADDRESS] + 2 * min(view[c.VIEW_CHANNEL_STEP], 0) + first * view[c.VIEW_PIXEL_STEP]
    for row in range(height):
        y = min(max(y0 + step * row, view[c.VIEW_TOP] << c.TRANSFORM_BITS), view[c.VIEW_BOTTOM] << c.TRANSFORM_BITS)
        down = (y >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1)
        _blend_rows(view, start + (y >> c.TRANSFORM_BITS) * view[c.VIEW_ROW_STEP], down, count, packed, blends, line)
        lumas, out = line.ctypes.data, flat(luma[row])
        for column in range(width):
            pairs[column] = load_word(lumas + 2 * spacing * sources[column])
        for column in range(width):
            near, far = i32(pairs[column] & 0xFFFF), i32(pairs[column] >> 16 * spacing & 0xFFFF)
            out[column] = i32(blended(near, far, across[column]) + (8 << 10)) >> 14
