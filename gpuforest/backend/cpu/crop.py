"""Cutting faces out of images.

Each row takes three passes, so that the arithmetic on either side of the scattered reads is vectorised.
"""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import fixed_point, kernel, load_byte, load_word

ONE = 1 << c.BLEND_BITS


@kernel
def _read_pair(address: int, next_pixel: int, channel_step: int) -> int:
    """Two neighbouring pixels as six bytes of a word, as they would lie in a packed image."""
    word = 0
    for channel in range(3):
        at = address + channel * channel_step
        word |= (load_byte(at) | load_byte(at + next_pixel) << 24) << 8 * channel
    return word


@kernel
def _blend(upper: int, lower: int, shift: int, next_shift: int, across: int, down: int) -> int:
    i32 = np.int32
    top = i32((upper >> shift) & 255) * i32(ONE - across) + i32((upper >> shift + next_shift) & 255) * across
    bottom = (
        i32((lower >> shift) & 255) * i32(ONE - across) + i32((lower >> shift + next_shift) & 255) * across
    )
    return i32(top * i32(ONE - down) + bottom * down)  # type: ignore[return-value]


@kernel
def crop(views: np.ndarray, frames: np.ndarray, crops: np.ndarray) -> None:
    channels, height, width = crops.shape[1:]
    early, uppers, lowers = np.empty(width, np.int64), np.empty(width, np.int64), np.empty(width, np.int64)
    across, down = np.empty(width, np.int32), np.empty(width, np.int32)
    first, green, last = np.zeros(width, np.int32), np.zeros(width, np.int32), np.zeros(width, np.int32)
    for face in range(len(crops)):
        view = views[face]
        row_step, pixel_step = view[c.VIEW_ROW_STEP], view[c.VIEW_PIXEL_STEP]
        left, top, right, bottom = (
            view[c.VIEW_LEFT],
            view[c.VIEW_TOP],
            view[c.VIEW_RIGHT],
            view[c.VIEW_BOTTOM],
        )
        # Channels are read in the order of memory, so that BGR is as quick as RGB.
        backwards, channel_step = view[c.VIEW_CHANNEL_STEP] < 0, abs(view[c.VIEW_CHANNEL_STEP])
        origin = view[c.VIEW_ADDRESS] - 2 * channel_step * backwards
        red, blue = (last, first) if backwards else (first, last)
        # Where one word holds two neighbouring pixels, it is read whole, but never past the row's last byte.
        last_word = right * pixel_step + 2 * channel_step - 7
        packed = pixel_step > 0 and pixel_step + 2 * channel_step < 8 and last_word >= left * pixel_step
        channel_shift, next_shift = (8 * channel_step, 8 * pixel_step) if packed else (8, 24)
        cosine, sine = fixed_point(frames[face, 0], c.FRAME_BITS), fixed_point(frames[face, 1], c.FRAME_BITS)
        x0, y0 = fixed_point(frames[face, 2], c.FRAME_BITS), fixed_point(frames[face, 3], c.FRAME_BITS)
        step = max(abs(cosine), abs(sine))
        taps = 1 + (step > c.TWO_TAPS_STEP << c.FRAME_BITS) + (step > c.THREE_TAPS_STEP << c.FRAME_BITS)
        share = np.int32(4096 // (taps * taps))
        for row in range(height):
            for tap in range(taps * taps):
                # Taps sit in the middles of equal parts of the crop's pixel, in 256ths of it.
                u = (2 * (tap % taps) + 1) * 128 // taps - 128
                v = (2 * (tap // taps) + 1) * 128 // taps - 128 + 256 * row
                start_x, start_y = x0 + ((cosine * u - sine * v) >> 8), y0 + ((sine * u + cosine * v) >> 8)
                for column in range(width):
                    x = min(max(start_x + cosine * column, left << c.FRAME_BITS), right << c.FRAME_BITS)
                    y = min(max(start_y + sine * column, top << c.FRAME_BITS), bottom << c.FRAME_BITS)
                    along = (x >> c.FRAME_BITS) * pixel_step
                    early[column] = max(along - last_word, 0) * packed
                    across[column] = (x >> c.FRAME_BITS - c.BLEND_BITS) & (ONE - 1)
                    down[column] = (y >> c.FRAME_BITS - c.BLEND_BITS) & (ONE - 1)
                    # The two rows' addresses, and then their words. A neighbour of weight 0 may lie outside.
                    uppers[column] = origin + (y >> c.FRAME_BITS) * row_step + along - early[column]
                    lowers[column] = uppers[column] + row_step * (down[column] > 0)
                if packed:
                    for column in range(width):
                        uppers[column], lowers[column] = load_word(uppers[column]), load_word(lowers[column])
                else:
                    for column in range(width):
                        beside = pixel_step * (across[column] > 0)
                        uppers[column] = _read_pair(uppers[column], beside, channel_step)
                        lowers[column] = _read_pair(lowers[column], beside, channel_step)
                for column in range(width):
                    upper, lower = uppers[column] >> 8 * early[column], lowers[column] >> 8 * early[column]
                    first[column] += _blend(upper, lower, 0, next_shift, across[column], down[column])
                    green[column] += _blend(
                        upper, lower, channel_shift, next_shift, across[column], down[column]
                    )
                    last[column] += _blend(
                        upper, lower, 2 * channel_shift, next_shift, across[column], down[column]
                    )
            for column in range(width):
                luma = (red[column] + 2 * green[column] + blue[column]) >> 10
                crops[face, 0, row, column] = (luma * share + 32768) >> 16
            if channels == 3:
                for column in range(width):
                    crops[face, 1, row, column] = (((blue[column] - green[column]) >> 9) * share >> 16) + 128
                    crops[face, 2, row, column] = (((red[column] - green[column]) >> 9) * share >> 16) + 128
            for column in range(width):
                first[column] = green[column] = last[column] = 0
