"""Crops for people and other programs: the reads of `crop`, in full colour and with as many taps as the step needs."""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import fixed_point, flat, kernel
from gpuforest.backend.cpu.crop import BLOCK, ONE, _add_blends, _lies_inside, _read_corners, _read_inside

HALF = 1 << c.TRANSFORM_BITS - 1
i32 = np.int32


@kernel
def _taps(cosine: int, sine: int) -> int:
    x, y, taps = cosine >> c.TRANSFORM_BITS - 8, sine >> c.TRANSFORM_BITS - 8, 1
    while taps < c.MOST_TAPS and x * x + y * y > (256 * taps + c.TAP_SLACK) ** 2:
        taps += 1
    return taps


@kernel
def _reflected(position: int, first: int, last: int) -> int:
    """The position, folded about the outer edges of the pixels from `first` to `last`."""
    start, length = (first << c.TRANSFORM_BITS) - HALF, last + 1 - first << c.TRANSFORM_BITS
    if start <= position < start + length:
        return position
    along = (position - start) % (2 * length)
    return start + min(along, 2 * length - 1 - along)


@kernel
def colour_crop(views: np.ndarray, transforms: np.ndarray, mirrored: bool, crops: np.ndarray) -> None:
    size, channels = crops.shape[2:]
    positions, words = np.empty((2, BLOCK), np.int64), np.empty((3, BLOCK), np.int64)
    corners, shares, sums = np.empty((4, BLOCK), i32), np.empty((2, BLOCK), i32), np.empty((3, BLOCK), i32)
    steps, kept = np.empty((3, BLOCK), i32), np.empty(BLOCK, i32)
    # A block is a square, so that few blocks of a turned crop touch the image's edge.
    side = int(BLOCK**0.5)
    for face in range(len(crops)):
        view, out, totals = views[face], flat(crops[face]), flat(sums)
        cosine, sine = (
            fixed_point(transforms[face, 0], c.TRANSFORM_BITS),
            fixed_point(transforms[face, 1], c.TRANSFORM_BITS),
        )
        x0, y0 = fixed_point(transforms[face, 2], c.TRANSFORM_BITS), fixed_point(transforms[face, 3], c.TRANSFORM_BITS)
        taps = _taps(cosine, sine)
        weight = taps * taps * ONE * ONE
        # Sums are whole numbers far below 2**53, so with half of 1 added this product rounds as a division does.
        share, half = 1 / weight, (weight + 1) / 2
        for top in range(0, size, side):
            for left in range(0, size, side):
                width, height = min(side, size - left), min(side, size - top)
                count, x, y = width * height, x0 + cosine * left - sine * top, y0 + sine * left + cosine * top
                inside = _lies_inside(view, x, y, cosine, sine, width, height)
                for at in range(3 * BLOCK):
                    totals[at] = 0
                for row in range(height if inside else 0):
                    for column in range(width):
                        steps[0, row * width + column] = cosine * column - sine * row
                        steps[1, row * width + column] = sine * column + cosine * row
                for tap in range(taps * taps):
                    u, v = (2 * (tap % taps) + 1) * 128 // taps - 128, (2 * (tap // taps) + 1) * 128 // taps - 128
                    tap_x, tap_y = x + (cosine * u - sine * v >> 8), y + (sine * u + cosine * v >> 8)
                    if inside:
                        _read_inside(view, tap_x, tap_y, count, steps, words, corners, shares)
                    else:
                        _fold(view, tap_x, tap_y, cosine, sine, width, height, positions, kept)
                        _read_corners(view, np.int64(0), np.int64(0), count, positions, words, corners, shares)
                        for corner in range(0 if mirrored else 4):
                            for at in range(count):
                                corners[corner, at] *= kept[at]
                    _add_blends(count, corners, shares, sums)
                for channel in range(channels):
                    first = BLOCK * (2 - channel if view[c.VIEW_CHANNEL_STEP] < 0 else channel)
                    for at in range(count):
                        kept[at] = i32((totals[first + at] + half) * share)
                    for row in range(height):
                        to = ((top + row) * size + left) * channels + channel
                        for column in range(width):
                            out[to + column * channels] = kept[row * width + column]


@kernel
def _fold(
    view: np.ndarray,
    x: int,
    y: int,
    cosine: int,
    sine: int,
    width: int,
    height: int,
    positions: np.ndarray,
    kept: np.ndarray,
) -> None:
    """The positions of a block that starts at x, y, reflected into the window; and 1 for each that lay in it."""
    left, top, right, bottom = view[c.VIEW_LEFT], view[c.VIEW_TOP], view[c.VIEW_RIGHT], view[c.VIEW_BOTTOM]
    xy, inside = flat(positions), flat(kept)
    for row in range(height):
        for column in range(width):
            at, across, down = row * width + column, x + cosine * column - sine * row, y + sine * column + cosine * row
            xy[at], xy[BLOCK + at] = _reflected(across, left, right), _reflected(down, top, bottom)
            inside[at] = xy[at] == across and xy[BLOCK + at] == down
