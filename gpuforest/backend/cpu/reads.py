"""Reading planes and feature maps at scattered positions."""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import fixed_point, flat, kernel
from gpuforest.backend.cpu.crop import blended

ONE = 1 << c.BLEND_BITS
LANES, EVERY_BYTE = 8, 0x0101010101010101
i32 = np.int32


@kernel
def _pack(planes: np.ndarray, first: int, words: np.ndarray) -> None:
    """Each pixel of LANES planes from `first` on as the bytes of a word. The last plane repeats if they run out."""
    out, last = flat(words), len(planes) - 1
    for half in range(2):
        p, q = flat(planes[min(first + 4 * half, last)]), flat(planes[min(first + 4 * half + 1, last)])
        r, s = flat(planes[min(first + 4 * half + 2, last)]), flat(planes[min(first + 4 * half + 3, last)])
        for at in range(len(words)):
            quad = np.int64(p[at]) | np.int64(q[at]) << 8 | np.int64(r[at]) << 16 | np.int64(s[at]) << 24
            out[at] = out[at] | quad << 32 if half else quad


@kernel
def _read_corners(
    words: np.ndarray, width: int, height: int, points: np.ndarray, grid: np.ndarray, reads: np.ndarray
) -> None:
    """reads: (6, sites) the four words about each site, and then its two shares in every byte."""
    pixels, out, sites, to = flat(words), flat(reads), reads.shape[1], 0
    for point in range(len(points)):
        x, y = fixed_point(points[point, 0], c.BLEND_BITS), fixed_point(points[point, 1], c.BLEND_BITS)
        across, down = (x & (ONE - 1)) * EVERY_BYTE, (y & (ONE - 1)) * EVERY_BYTE
        for site in range(len(grid)):
            column, row = (x >> c.BLEND_BITS) + grid[site, 0], (y >> c.BLEND_BITS) + grid[site, 1]
            left, right = min(max(column, 0), width - 1), min(max(column + 1, 0), width - 1)
            top, bottom = min(max(row, 0), height - 1) * width, min(max(row + 1, 0), height - 1) * width
            out[to], out[sites + to] = pixels[top + left], pixels[top + right]
            out[2 * sites + to], out[3 * sites + to] = pixels[bottom + left], pixels[bottom + right]
            out[4 * sites + to], out[5 * sites + to] = across, down
            to += 1


@kernel
def _blend(reads: np.ndarray, blends: np.ndarray) -> None:
    lanes, out, count = flat(reads.view(np.uint8)), flat(blends), blends.size
    for at in range(count):
        across, down = i32(lanes[4 * count + at]), i32(lanes[5 * count + at])
        top = blended(i32(lanes[at]), i32(lanes[count + at]), across)
        bottom = blended(i32(lanes[2 * count + at]), i32(lanes[3 * count + at]), across)
        out[at] = i32(blended(top, bottom, down) >> 2 * c.BLEND_BITS)


@kernel
def _copy_lanes(blends: np.ndarray, first: int, rows: np.ndarray) -> None:
    """Into the columns from `first` on. Whole sets of lanes have a loop of fixed length, which becomes one move."""
    count, lanes, out = rows.shape[1], flat(blends), flat(rows)
    if first + LANES <= count:
        for site in range(len(rows)):
            for lane in range(LANES):
                out[site * count + first + lane] = lanes[site * LANES + lane]
    else:
        for lane in range(count - first):
            for site in range(len(rows)):
                out[site * count + first + lane] = lanes[site * LANES + lane]


@kernel
def gather(planes: np.ndarray, points: np.ndarray, grid: np.ndarray, features: np.ndarray) -> None:
    """Scattered reads fetch LANES planes at once, and the blending is then one long loop that is vectorised."""
    (height, width), count, sites = planes.shape[2:], features.shape[3], points.shape[1] * len(grid)
    words, reads = np.empty(height * width, np.int64), np.empty((6, sites), np.int64)
    blends = np.empty((sites, LANES), np.float32)
    for face in range(len(planes)):
        rows = features[face].reshape(sites, count)
        for first in range(0, count, LANES):
            _pack(planes[face], first, words)
            _read_corners(words, width, height, points[face], grid, reads)
            _blend(reads, rows if count == LANES else blends)
            if count != LANES:
                _copy_lanes(blends, first, rows)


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
