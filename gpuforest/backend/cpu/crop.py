"""Cutting faces out of images.

A block of pixels takes three passes, so that the arithmetic on either side of the scattered reads is vectorised.
"""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import (
    fixed_point,
    flat,
    inlined,
    kernel,
    load_byte,
    load_word,
    minus,
    plus,
    prefetch,
    times,
)

ONE = 1 << c.BLEND_BITS
BLOCK = 384  # Pixels whose working arrays stay in the first cache.
WARM_REACH = 250  # A larger square would not stay in the cache.
i32 = np.int32


@kernel
def _read_pair(address: int, next_pixel: int, channel_step: int) -> int:
    """Two neighbouring pixels as six bytes of a word, as they would lie in a packed image."""
    word = 0
    for channel in range(3):
        at = address + channel * channel_step
        word |= (load_byte(at) | load_byte(at + next_pixel) << 24) << 8 * channel
    return word


@inlined
def _read_corners(
    view: np.ndarray,
    x: int,
    y: int,
    count: int,
    positions: np.ndarray,
    words: np.ndarray,
    corners: np.ndarray,
    shares: np.ndarray,
) -> None:
    """The four pixels around each position moved by x, y, as three bytes in memory order, and their shares."""
    row_step, pixel_step = view[c.VIEW_ROW_STEP], view[c.VIEW_PIXEL_STEP]
    left, right = view[c.VIEW_LEFT] << c.TRANSFORM_BITS, view[c.VIEW_RIGHT] << c.TRANSFORM_BITS
    top, bottom = view[c.VIEW_TOP] << c.TRANSFORM_BITS, view[c.VIEW_BOTTOM] << c.TRANSFORM_BITS
    channel_step = abs(view[c.VIEW_CHANNEL_STEP])
    origin = view[c.VIEW_ADDRESS] + 2 * min(view[c.VIEW_CHANNEL_STEP], 0)
    # Where one word holds two neighbouring pixels, it is read whole, but never past the row's last byte.
    last_word = view[c.VIEW_RIGHT] * pixel_step + 2 * channel_step - 7
    packed = 0 < pixel_step <= 5 and channel_step <= 1 and last_word >= view[c.VIEW_LEFT] * pixel_step
    xy, rows, pixels, blend = flat(positions), flat(words), flat(corners), flat(shares)
    for at in range(count):
        column, row = min(max(xy[at] + x, left), right), min(max(xy[BLOCK + at] + y, top), bottom)
        along = (column >> c.TRANSFORM_BITS) * pixel_step
        early = max(along - last_word, 0) if packed else 0
        down = (row >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1)
        blend[at], blend[BLOCK + at] = (column >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1), down
        # The two rows' addresses, and then their words. A neighbour of weight 0 may lie outside the window.
        rows[at] = upper = origin + (row >> c.TRANSFORM_BITS) * row_step + along - early
        rows[BLOCK + at], rows[2 * BLOCK + at] = upper + (row_step if down else 0), 8 * early
    if packed:
        for at in range(count):
            rows[at], rows[BLOCK + at] = load_word(rows[at]), load_word(rows[BLOCK + at])
    else:
        for at in range(count):
            beside = pixel_step * (blend[at] > 0)
            rows[at] = _read_pair(rows[at], beside, channel_step)
            rows[BLOCK + at] = _read_pair(rows[BLOCK + at], beside, channel_step)
    next_shift = 8 * pixel_step if packed else 24
    keep, spread = (i32(255), i32(0x010101)) if channel_step == 0 else (i32(0xFFFFFF), i32(1))
    for at in range(count):
        upper, lower = rows[at] >> rows[2 * BLOCK + at], rows[BLOCK + at] >> rows[2 * BLOCK + at]
        pixels[at], pixels[BLOCK + at] = (i32(upper) & keep) * spread, (i32(upper >> next_shift) & keep) * spread
        pixels[2 * BLOCK + at] = (i32(lower) & keep) * spread
        pixels[3 * BLOCK + at] = (i32(lower >> next_shift) & keep) * spread


@inlined
def _lies_inside(view: np.ndarray, x: int, y: int, cosine: int, sine: int, width: int, height: int) -> bool:
    """Whether `_read_inside` may read a crop that starts at x, y: its pixels are packed colour, clear of the edge."""
    step, row_step = abs(cosine) + abs(sine), abs(view[c.VIEW_ROW_STEP])
    span, margin = step * (width + height), step + (3 << c.TRANSFORM_BITS)
    if abs(view[c.VIEW_CHANNEL_STEP]) != 1 or not 3 <= view[c.VIEW_PIXEL_STEP] <= 4:
        return False
    if span >= 1 << 30 or ((span >> c.TRANSFORM_BITS) + 2) * (row_step + 4) >= 1 << 30:  # Offsets are int32.
        return False
    left, right = min(cosine * width, 0) + min(-sine * height, 0), max(cosine * width, 0) + max(-sine * height, 0)
    top, bottom = min(sine * width, 0) + min(cosine * height, 0), max(sine * width, 0) + max(cosine * height, 0)
    return (
        x + left - margin >= view[c.VIEW_LEFT] << c.TRANSFORM_BITS
        and x + right + margin <= view[c.VIEW_RIGHT] << c.TRANSFORM_BITS
        and y + top - margin >= view[c.VIEW_TOP] << c.TRANSFORM_BITS
        and y + bottom + margin <= view[c.VIEW_BOTTOM] << c.TRANSFORM_BITS
    )


@inlined
def _read_inside(
    view: np.ndarray,
    x: int,
    y: int,
    count: int,
    steps: np.ndarray,
    words: np.ndarray,
    corners: np.ndarray,
    shares: np.ndarray,
) -> None:
    """As `_read_corners`, with nothing to clamp. steps: int32 blocks of x and y from x, y, and of scratch."""
    row_step, pixel_step = view[c.VIEW_ROW_STEP], view[c.VIEW_PIXEL_STEP]
    origin = view[c.VIEW_ADDRESS] + 2 * min(view[c.VIEW_CHANNEL_STEP], 0)
    origin += (y >> c.TRANSFORM_BITS) * row_step + (x >> c.TRANSFORM_BITS) * pixel_step
    fraction = (1 << c.TRANSFORM_BITS) - 1
    xy, rows, pixels, blend = flat(steps), flat(words), flat(corners), flat(shares)
    for at in range(count):
        column, row = i32(xy[at] + (x & fraction)), i32(xy[BLOCK + at] + (y & fraction))
        blend[at] = (column >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1)
        blend[BLOCK + at] = (row >> c.TRANSFORM_BITS - c.BLEND_BITS) & (ONE - 1)
        xy[2 * BLOCK + at] = times(i32(row >> c.TRANSFORM_BITS), row_step) + times(
            i32(column >> c.TRANSFORM_BITS), pixel_step
        )
    for at in range(count):
        upper = origin + xy[2 * BLOCK + at]
        rows[at], rows[BLOCK + at] = load_word(upper), load_word(upper + row_step)
    for at in range(count):
        pixels[at], pixels[BLOCK + at] = rows[at], rows[at] >> 8 * pixel_step
        pixels[2 * BLOCK + at], pixels[3 * BLOCK + at] = rows[BLOCK + at], rows[BLOCK + at] >> 8 * pixel_step


@inlined
def _warm(view: np.ndarray, x: int, y: int, reach: int) -> None:
    """Sweep the square about a pixel into the cache. The crop's own reads would wait for each line in turn."""
    left, right = max(x - reach, view[c.VIEW_LEFT]), min(x + reach, view[c.VIEW_RIGHT])
    for row in range(max(y - reach, view[c.VIEW_TOP]), min(y + reach, view[c.VIEW_BOTTOM]) + 1):
        start = view[c.VIEW_ADDRESS] + row * view[c.VIEW_ROW_STEP]
        for offset in range(left * view[c.VIEW_PIXEL_STEP], right * view[c.VIEW_PIXEL_STEP] + 64, 64):
            prefetch(start + offset)


@kernel
def blended(first: int, second: int, share: int) -> int:
    """`first * (ONE - share) + second * share` in int32, with one product. Its two halves may each hold a number."""
    return plus(i32(first << c.BLEND_BITS), times(minus(i32(second), first), share))


@inlined
def _add_blends(count: int, corners: np.ndarray, shares: np.ndarray, sums: np.ndarray) -> None:
    """Two numbers share each product along the rows: the outer channels, and the middle ones of both rows."""
    pixels, blend, totals = flat(corners), flat(shares), flat(sums)
    for at in range(count):
        right, down = blend[at], blend[BLOCK + at]
        a, b, d, e = pixels[at], pixels[BLOCK + at], pixels[2 * BLOCK + at], pixels[3 * BLOCK + at]
        upper, lower = blended(a & 0xFF00FF, b & 0xFF00FF, right), blended(d & 0xFF00FF, e & 0xFF00FF, right)
        middles = blended(a >> 8 & 255 | (d & 0xFF00) << 8, b >> 8 & 255 | (e & 0xFF00) << 8, right)
        totals[at] += blended(upper & 0xFFFF, lower & 0xFFFF, down)
        totals[BLOCK + at] += blended(middles & 0xFFFF, middles >> 16, down)
        totals[2 * BLOCK + at] += blended(upper >> 16, lower >> 16, down)


@kernel
def crop(views: np.ndarray, transforms: np.ndarray, crops: np.ndarray) -> None:
    channels, height, width = crops.shape[1:]
    area, columns, rows = height * width, np.empty(width + BLOCK, i32), np.empty(width + BLOCK, i32)
    for at in range(width + BLOCK if area else 0):
        rows[at] = at // width
        columns[at] = at - rows[at] * width
    positions, words = np.empty(2 * BLOCK, np.int64), np.empty(3 * BLOCK, np.int64)
    corners, shares, sums = np.empty(4 * BLOCK, i32), np.empty(2 * BLOCK, i32), np.empty(3 * BLOCK, i32)
    steps = np.empty(3 * BLOCK, i32)
    near, far, totals = flat(steps), flat(positions), flat(sums)
    for face in range(len(crops)):
        view, out = views[face], flat(crops[face])
        red = 2 * BLOCK if view[c.VIEW_CHANNEL_STEP] < 0 else 0
        green, blue = BLOCK, 2 * BLOCK - red
        cosine, sine = (
            fixed_point(transforms[face, 0], c.TRANSFORM_BITS),
            fixed_point(transforms[face, 1], c.TRANSFORM_BITS),
        )
        x0, y0 = fixed_point(transforms[face, 2], c.TRANSFORM_BITS), fixed_point(transforms[face, 3], c.TRANSFORM_BITS)
        step = max(abs(cosine), abs(sine))
        taps = 1 + (step > c.TWO_TAPS_STEP << c.TRANSFORM_BITS) + (step > c.THREE_TAPS_STEP << c.TRANSFORM_BITS)
        share = i32(4096 // (taps * taps))
        reach = step * max(width, height) >> c.TRANSFORM_BITS + 1
        if reach < WARM_REACH and 0 < view[c.VIEW_PIXEL_STEP] <= 4:
            x, y = x0 + (cosine * width - sine * height) // 2, y0 + (sine * width + cosine * height) // 2
            _warm(view, x >> c.TRANSFORM_BITS, y >> c.TRANSFORM_BITS, reach)
        for first in range(0, area, BLOCK):
            count, top = min(BLOCK, area - first), first // width
            across, down = flat(columns[first % width :]), flat(rows[first % width :])
            left, upper = x0 - sine * top, y0 + cosine * top
            inside = _lies_inside(view, left, upper, cosine, sine, width, down[count - 1])
            for at in range(3 * BLOCK):
                totals[at] = 0
            for at in range(count if inside else 0):
                near[at] = times(across[at], cosine) - times(down[at], sine)
                near[BLOCK + at] = times(across[at], sine) + times(down[at], cosine)
            for at in range(0 if inside else count):
                far[at] = left + cosine * across[at] - sine * down[at]
                far[BLOCK + at] = upper + sine * across[at] + cosine * down[at]
            for tap in range(taps * taps):
                # Taps sit in the middles of equal parts of the crop's pixel, in 256ths of it.
                u, v = (2 * (tap % taps) + 1) * 128 // taps - 128, (2 * (tap // taps) + 1) * 128 // taps - 128
                x, y = (cosine * u - sine * v) >> 8, (sine * u + cosine * v) >> 8
                if inside:
                    _read_inside(view, left + x, upper + y, count, steps, words, corners, shares)
                else:
                    _read_corners(view, x, y, count, positions, words, corners, shares)
                _add_blends(count, corners, shares, sums)
            for at in range(count):
                luma = i32(totals[at] + 2 * totals[green + at] + totals[2 * BLOCK + at])
                out[first + at] = i32((luma >> 10) * share + 32768) >> 16
            for at in range(count if channels == 3 else 0):
                bluer, redder = i32(totals[blue + at] - totals[green + at]), i32(totals[red + at] - totals[green + at])
                out[area + first + at] = (i32((bluer >> 9) * share) >> 16) + 128
                out[2 * area + first + at] = (i32((redder >> 9) * share) >> 16) + 128
