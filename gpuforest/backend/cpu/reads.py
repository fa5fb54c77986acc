"""Reading planes and feature maps at scattered places."""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import fixed_point, flat, kernel

ONE = 1 << c.BLEND_BITS


@kernel
def gather(planes: np.ndarray, points: np.ndarray, grid: np.ndarray, features: np.ndarray) -> None:
    height, width = planes.shape[2:]
    count, area = features.shape[3], height * width
    for face in range(len(planes)):
        pixels, out, to = flat(planes[face]), flat(features[face]), 0
        for point in range(points.shape[1]):
            x = fixed_point(points[face, point, 0], c.BLEND_BITS)
            y = fixed_point(points[face, point, 1], c.BLEND_BITS)
            across, down = x & (ONE - 1), y & (ONE - 1)
            # One product weighs two neighbours: its middle 32 bits are the blend of the pair.
            upper = (ONE - down) * ((ONE - across) << 32 | across)
            lower = down * ((ONE - across) << 32 | across)
            for site in range(len(grid)):
                column, row = (x >> c.BLEND_BITS) + grid[site, 0], (y >> c.BLEND_BITS) + grid[site, 1]
                left, right = min(max(column, 0), width - 1), min(max(column + 1, 0), width - 1)
                top, bottom = min(max(row, 0), height - 1) * width, min(max(row + 1, 0), height - 1) * width
                for _ in range(count):
                    above = np.int64(pixels[top + left]) | np.int64(pixels[top + right]) << 32
                    below = np.int64(pixels[bottom + left]) | np.int64(pixels[bottom + right]) << 32
                    out[to] = np.int32((above * upper + below * lower) >> 32 + 2 * c.BLEND_BITS)
                    top, bottom, to = top + area, bottom + area, to + 1


@kernel
def differences(planes: np.ndarray, sites: np.ndarray, offsets: np.ndarray, table: np.ndarray) -> None:
    pixels, tests = flat(planes), offsets.shape[1]
    for node in range(len(sites)):
        pairs, out = flat(offsets[node]), flat(table[node])
        for sample in range(sites.shape[1]):
            site = sites[node, sample]
            for test in range(tests):
                a, b = pixels[site + pairs[2 * test]], pixels[site + pairs[2 * test + 1]]
                out[sample * tests + test] = np.int16(a) - np.int16(b)


@kernel
def unfold(maps: np.ndarray, stride: int, dilation: int, padding: int, windows: np.ndarray) -> None:
    height, width, channels = maps.shape[1:]
    rows, columns, size = windows.shape[1:4]
    for face in range(len(maps)):
        values, out, to = flat(maps[face]), flat(windows[face]), 0
        for row in range(rows):
            for column in range(columns):
                left = column * stride - padding
                whole = dilation == 1 and left >= 0 and left + size <= width
                # A window's row that lies inside the map is one run of memory.
                runs, length = (1, size * channels) if whole else (size, channels)
                for down in range(size):
                    y = row * stride - padding + down * dilation
                    for run in range(runs):
                        x = left + run * dilation
                        if 0 <= y < height and 0 <= x < width:
                            at = (y * width + x) * channels
                            for index in range(length):
                                out[to + index] = values[at + index]
                        else:
                            for index in range(length):
                                out[to + index] = 0
                        to += length


@kernel
def sample(maps: np.ndarray, positions: np.ndarray, values: np.ndarray) -> None:
    height, width, channels = maps.shape[1:]
    unit = np.float32(1 / 256)
    for face in range(len(maps)):
        cells, out = flat(maps[face]), flat(values[face])
        for index in range(positions.shape[1]):
            x = min(max(fixed_point(positions[face, index, 0], 8), 0), (width - 1) << 8)
            y = min(max(fixed_point(positions[face, index, 1], 8), 0), (height - 1) << 8)
            across, down = np.float32(x & 255) * unit, np.float32(y & 255) * unit
            at = ((y >> 8) * width + (x >> 8)) * channels
            beside, below = channels * (x & 255 > 0), width * channels * (y & 255 > 0)
            for channel in range(channels):
                top, bottom = cells[at + channel], cells[at + below + channel]
                top += (cells[at + beside + channel] - top) * across
                bottom += (cells[at + below + beside + channel] - bottom) * across
                out[index * channels + channel] = top + (bottom - top) * down
