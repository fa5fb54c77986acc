"""Halving images again and again."""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import bytes_at, flat, inlined, kernel

u16 = np.uint16


@inlined
def _add_rows(view: np.ndarray, upper: int, lower: int, sums: np.ndarray) -> None:
    """The sum of two rows as packed RGB, with the last pixel twice."""
    width, pixel_step, channel_step = view[c.VIEW_RIGHT] + 1, view[c.VIEW_PIXEL_STEP], view[c.VIEW_CHANNEL_STEP]
    above = bytes_at(view[c.VIEW_ADDRESS] + upper * view[c.VIEW_ROW_STEP])
    below, out = bytes_at(view[c.VIEW_ADDRESS] + lower * view[c.VIEW_ROW_STEP]), flat(sums)
    if pixel_step == 3 and channel_step == 1:
        for at in range(3 * width):
            out[at] = u16(above[at]) + u16(below[at])
    elif pixel_step == 3 and channel_step == -1:
        for column in range(width):
            for channel in range(3):
                out[3 * column + channel] = u16(above[3 * column - channel]) + u16(below[3 * column - channel])
    else:
        for column in range(width):
            for channel in range(3):
                at = column * pixel_step + channel * channel_step
                out[3 * column + channel] = u16(above[at]) + u16(below[at])
    for at in range(3 * width, 3 * width + 3):
        out[at] = out[at - 3]


@kernel
def halve(octaves: np.ndarray, pixels: int) -> None:
    for image in range(len(octaves)):
        line = np.empty(3 * octaves[image, 0, c.VIEW_RIGHT] + 6, u16)
        for octave in range(1, octaves.shape[1]):
            source, target, sums = octaves[image, octave - 1], octaves[image, octave], flat(line)
            for row in range(target[c.VIEW_BOTTOM] + 1):
                _add_rows(source, 2 * row, min(2 * row + 1, source[c.VIEW_BOTTOM]), line)
                out = bytes_at(target[c.VIEW_ADDRESS] + row * target[c.VIEW_ROW_STEP])
                for column in range(target[c.VIEW_RIGHT] + 1):
                    for channel in range(3):
                        at = 6 * column + channel
                        out[3 * column + channel] = u16(sums[at] + sums[at + 3] + 2) >> 2
