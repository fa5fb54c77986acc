"""Crops freed of their light, as the detector's networks take them.

Working planes are flat, with PATCH_RADIUS zeros after each row and as many rows of zeros above and below.
"""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, kernel, minus, plus, times, words_at

i16, i32, f32 = np.int16, np.int32, np.float32
BOX = 2 * c.PATCH_RADIUS + 1


@kernel
def _box_sums(source: np.ndarray, stride: int, scratch: np.ndarray, target: np.ndarray) -> None:
    cells, rows, out = flat(source), flat(scratch), flat(target)
    for at in range(len(source) - BOX + 1):
        total = i16(0)
        for shift in range(BOX):
            total = i16(total + cells[at + shift])
        rows[at + c.PATCH_RADIUS] = total
    for at in range(len(source) - (BOX - 1) * stride):
        total = i16(0)
        for shift in range(BOX):
            total = i16(total + rows[at + shift * stride])
        out[at + c.PATCH_RADIUS * stride] = total


@kernel
def _level(value: int) -> int:
    return i32(min(max(i32(value), i32(-128)), i32(127)) + 128)  # type: ignore[return-value]


@kernel
def patches(crops: np.ndarray, patches: np.ndarray) -> None:
    size = crops.shape[3]
    area, stride, half = size * size, size + c.PATCH_RADIUS, size // 2
    first, cells = c.PATCH_RADIUS * stride, (size + BOX - 1) * stride
    rim, middle, inside = size // 4, np.zeros(area, i16), np.zeros(cells, i16)
    count = (size - 2 * rim) ** 2
    for row in range(size):
        for column in range(size):
            middle[row * size + column] = rim <= min(row, column) and max(row, column) < size - rim
            inside[first + row * stride + column] = 1
    centred, detail, strength = np.zeros(cells, i16), np.zeros(cells, i16), np.zeros(cells, i16)
    scratch, sums, local, words = np.zeros(cells, i16), np.zeros(cells, i16), np.empty(cells, i32), np.empty(area, i32)
    for face in range(len(crops)):
        pixels = flat(crops[face])
        luma = blue = red = deviation = i32(0)
        for at in range(area):
            luma = plus(luma, times(middle[at], pixels[at]))
            blue = plus(blue, times(middle[at], pixels[area + at]))
            red = plus(red, times(middle[at], pixels[2 * area + at]))
        # Means count in sixteenths of a level.
        luma, blue, red = i32(16 * luma // count), i32(16 * blue // count), i32(16 * red // count)
        for at in range(area):
            deviation = plus(deviation, times(abs(minus(i16(16 * pixels[at]), luma)), middle[at]))
        deviation = i32(deviation // count)
        gain, floor = i32((c.PATCH_SPREAD << 12) // (deviation + 12)), i32(deviation + deviation // 2 + 60)
        for at in range(area):
            words[at] = (
                _level(times(minus(i32(16 * pixels[at]), luma), gain) >> 12)
                | _level(times(minus(i32(16 * pixels[area + at]), blue), gain) >> 11) << 8
                | _level(times(minus(i32(16 * pixels[2 * area + at]), red), gain) >> 11) << 16
            )
        padded = flat(centred)
        for row in range(size):
            for column in range(size):
                padded[first + row * stride + column] = minus(i16(pixels[row * size + column]), luma >> 4)
        _box_sums(centred, stride, scratch, sums)
        for at in range(cells):
            detail[at] = i16(BOX * BOX * centred[at] - sums[at]) * inside[at]
            strength[at] = abs(detail[at]) >> 4
        _box_sums(strength, stride, scratch, sums)
        for at in range(cells):
            # One division in float32 is rounded the same way on every device.
            local[at] = _level(i32(f32(i32(2 * BOX * BOX * detail[at])) / f32(plus(floor, np.uint16(sums[at]))))) << 24
        packed, last = flat(words), flat(local)
        for row in range(size):
            for column in range(size):
                packed[row * size + column] |= last[first + row * stride + column]
        pairs, out = words_at(words.ctypes.data), words_at(patches.ctypes.data + 4 * face * area)
        for row in range(half):
            for column in range(half):
                out[row * size + 2 * column] = pairs[row * size + column]
                out[row * size + 2 * column + 1] = pairs[row * size + half + column]
