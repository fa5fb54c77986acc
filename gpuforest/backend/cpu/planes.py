"""Turning crops into the 8-bit planes that the trees and networks read.

Working planes are flat, with a cell of zeros after each row and a row above and below, so that every
filter is one long loop that the compiler can vectorise.
"""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, inlined, kernel, minus, plus, times

i16, i32 = np.int16, np.int32


@kernel
def _smooth(source: np.ndarray, stride: int, scratch: np.ndarray, target: np.ndarray) -> None:
    """The 3x3 binomial sum (weights total 16)."""
    cells, rows, out = flat(source), flat(scratch), flat(target)
    for at in range(1, len(source) - 1):
        rows[at] = cells[at - 1] + 2 * cells[at] + cells[at + 1]
    for at in range(stride, len(source) - stride):
        out[at] = rows[at - stride] + 2 * rows[at] + rows[at + stride]


@inlined
def _bin_gradients(across: np.ndarray, down: np.ndarray, bins: np.ndarray) -> None:
    """Split each gradient between the nearest axis and the nearest diagonal, and sum each cell's 4 pixels."""
    cells = len(across) // 4
    xs, ys, out = flat(across), flat(down), flat(bins)
    for turn in range(4):
        axial, diagonal = 2 * turn * cells, (2 * turn + 1) * cells
        along, beside = (xs, ys) if turn % 2 == 0 else (ys, xs)
        along_sign, beside_sign = i16(1 if turn < 2 else -1), i16(1 if turn in (0, 3) else -1)
        for at in range(cells):
            on_axis = on_diagonal = i16(0)
            for pixel in range(4):
                a = i16(along[pixel * cells + at] * along_sign)
                b = i16(beside[pixel * cells + at] * beside_sign)
                on_axis = i16(on_axis + max(i16(a - abs(b)), i16(0)))
                on_diagonal = i16(on_diagonal + max(min(a, b), i16(0)))
            out[axial + at] = on_axis
            out[diagonal + at] = on_diagonal + (on_diagonal >> 1)


@kernel
def _store(source: np.ndarray, height: int, width: int, plane: np.ndarray) -> None:
    margin, cells, out = (plane.shape[0] - height) // 2, flat(source), flat(plane)
    for row in range(height):
        at, to = (row + 1) * (width + 1), (row + margin) * plane.shape[1] + margin
        for column in range(width):
            out[to + column] = cells[at + column]


@inlined
def gradient_planes(crops: np.ndarray, floor: int, planes: np.ndarray) -> None:
    height, width = crops.shape[2] // 2, crops.shape[3] // 2
    stride, line = width + 1, crops.shape[3]
    cells = (height + 2) * stride
    across, down, bins = np.zeros(4 * cells, i16), np.zeros(4 * cells, i16), np.empty(c.ORIENTATIONS * cells, i16)
    scratch, smooth, total, inside = (
        np.zeros(cells, i16),
        np.zeros(cells, i16),
        np.empty(cells, i16),
        np.zeros(cells, i16),
    )
    gain, result = np.empty(cells, np.float32), np.empty(cells, np.uint8)
    for at in range(stride, cells - stride):
        inside[at] = 1
    for row in range(1, height + 1):
        inside[row * stride + width] = 0
    for face in range(len(crops)):
        luma, xs, ys = flat(crops[face, 0]), flat(across), flat(down)
        # Cells on the rim keep a gradient of 0, since they lack a neighbour.
        for pixel in range(4):
            for row in range(1, height - 1):
                at, to = (2 * row + pixel // 2) * line + pixel % 2, pixel * cells + (row + 1) * stride
                for column in range(1, width - 1):
                    xs[to + column] = i16(luma[at + 2 * column + 1]) - i16(luma[at + 2 * column - 1])
                    ys[to + column] = i16(luma[at + 2 * column + line]) - i16(luma[at + 2 * column - line])
        _bin_gradients(across, down, bins)
        sums, binned = flat(total), flat(bins)
        for at in range(cells):
            own = i16(0)
            for orientation in range(c.ORIENTATIONS):
                own = i16(own + binned[orientation * cells + at])
            sums[at] = own
        _smooth(total, stride, scratch, smooth)
        for at in range(cells):
            result[at] = min(i32(np.sqrt(np.float32(times(i32(smooth[at]), 8)))), i32(255))
            total[at] = (smooth[at] >> 4) * inside[at]
        _store(result, height, width, planes[face, c.MAGNITUDE_PLANE])
        _smooth(total, stride, scratch, smooth)
        # One division, product or root in float32 is rounded the same way on every device.
        for at in range(cells):
            gain[at] = np.float32(65536) / np.float32(i32(smooth[at] + floor))
        for orientation in range(c.ORIENTATIONS):
            _smooth(bins[orientation * cells : (orientation + 1) * cells], stride, scratch, smooth)
            for at in range(cells):
                result[at] = min(i32(np.sqrt(np.float32(smooth[at]) * gain[at])), i32(255))
            _store(result, height, width, planes[face, orientation])
        _halve(crops[face, 0], result)
        _store(result, height, width, planes[face, c.LUMA_PLANE])


@kernel
def _halve(image: np.ndarray, target: np.ndarray) -> None:
    pixels, out, line = flat(image), flat(target), image.shape[1]
    for row in range(image.shape[0] // 2):
        at, to = 2 * row * line, (row + 1) * (line // 2 + 1)
        for column in range(line // 2):
            upper = pixels[at + 2 * column] + pixels[at + 2 * column + 1]
            out[to + column] = (upper + pixels[at + line + 2 * column] + pixels[at + line + 2 * column + 1] + 2) >> 2


@kernel
def _byte(value: int) -> int:
    return min(max(i32(value), i32(0)), i32(255))  # type: ignore[return-value]


@kernel
def face_planes(crops: np.ndarray, normals: np.ndarray, hulls: np.ndarray, planes: np.ndarray) -> None:
    height, width = crops.shape[2] // 2, crops.shape[3] // 2
    cells = (height + 2) * (width + 1)
    colours, results = np.zeros((3, cells), np.uint8), np.zeros((c.FACE_PLANES, cells), np.uint8)
    xs, ys, real = np.zeros(cells, i32), np.zeros(cells, i32), np.zeros(cells, i32)
    distance, inside = np.empty(cells, i32), np.empty(cells, i32)
    for column in range(width):  # The first row lends its values to the others, which spares a division a cell.
        results[5, column] = column * 255 // width
    for row in range(height):
        at, level = (row + 1) * (width + 1), row * 255 // height
        for column in range(width):
            xs[at + column], ys[at + column], real[at + column] = column, row, 1
            results[5, at + column], results[6, at + column] = results[5, column], level
    for face in range(len(crops)):
        distance[:] = -(1 << 30)
        for side in range(c.HULL_SIDES):
            normal_x, normal_y, offset = normals[side, 0], normals[side, 1], hulls[face, side]
            for at in range(cells):
                distance[at] = max(distance[at], i32(xs[at] * normal_x + ys[at] * normal_y - offset))
        count = i32(0)
        for at in range(cells):
            results[4, at] = _byte(128 + (distance[at] >> c.HULL_BITS - 3))
            inside[at] = real[at] & (distance[at] <= 0)
            count = plus(count, inside[at])
        for channel in range(3):
            _halve(crops[face, channel], colours[channel])
        luma, blue, red = colours[0], colours[1], colours[2]
        luma_sum = blue_sum = red_sum = deviation = i32(0)
        for at in range(cells):
            luma_sum = plus(luma_sum, times(inside[at], luma[at]))
            blue_sum = plus(blue_sum, times(inside[at], blue[at]))
            red_sum = plus(red_sum, times(inside[at], red[at]))
        count = max(count, i32(1))
        mean_luma, mean_blue, mean_red = luma_sum // count, blue_sum // count, red_sum // count
        for at in range(cells):
            deviation = plus(deviation, times(inside[at], abs(minus(i32(luma[at]), mean_luma))))
        gain = i32((32 << 8) // (deviation // count + 4))
        for at in range(cells):
            lightness = i32(times(minus(i32(luma[at]), mean_luma), gain) >> 8)
            hue = plus(abs(minus(i32(blue[at]), mean_blue)), abs(minus(i32(red[at]), mean_red)))
            results[0, at] = _byte(128 + lightness)
            results[1, at], results[2, at] = _byte(4 * i32(blue[at]) - 384), _byte(4 * i32(red[at]) - 384)
            results[3, at] = _byte(plus(times(hue, 6), abs(lightness) >> 1))
        for plane in range(c.FACE_PLANES):
            _store(results[plane], height, width, planes[face, c.GRADIENT_PLANES + plane])


@kernel
def box_means(source: np.ndarray, first: int, count: int, radius: int, to: int, planes: np.ndarray) -> None:
    height, width = source.shape[2:]
    side, stride = 2 * radius + 1, width + 2 * radius
    padded = np.zeros((height + 2 * radius + 1) * stride, np.uint8)
    columns, sums = np.empty(height * stride + side, i16), np.empty(height * stride, i32)
    share = i32(65536 // (side * side))
    for face in range(len(source)):
        for plane in range(count):
            pixels, out = flat(source[face, first + plane]), flat(planes[face, to + plane])
            for row in range(height):
                target = flat(padded[(row + radius) * stride + radius :])
                for column in range(width):
                    target[column] = pixels[row * width + column]
            columns[:] = 0
            sums[:] = 0
            for shift in range(side):
                rows = flat(padded[shift * stride :])
                for at in range(len(sums)):
                    columns[at] += rows[at]
            for shift in range(side):
                shifted = flat(columns[shift:])
                for at in range(len(sums)):
                    sums[at] += shifted[at]
            for row in range(height):
                line = flat(sums[row * stride :])
                for column in range(width):
                    out[row * width + column] = i32(line[column] * share + 32768) >> 16
