"""What each kernel computes, written plainly, in wide integers and with no thought for speed."""

import math
from fractions import Fraction

import numpy as np

from gpuforest.backend import constants as c

ONE = 1 << c.BLEND_BITS


def fixed(value, bits):
    value = -math.inf if math.isnan(value) else float(value)
    return math.floor(Fraction(min(max(value, -c.COORDINATE_LIMIT), c.COORDINATE_LIMIT)) * 2**bits)


def bilinear(image, x, y):
    """ONE squared times the value at x, y, which have BLEND_BITS. Edges repeat."""
    total = 0
    for row, row_weight in ((y // ONE, ONE - y % ONE), (y // ONE + 1, y % ONE)):
        for column, weight in ((x // ONE, ONE - x % ONE), (x // ONE + 1, x % ONE)):
            pixel = image[min(max(row, 0), image.shape[0] - 1), min(max(column, 0), image.shape[1] - 1)]
            total = total + pixel * row_weight * weight
    return total


def filtered(plane, weights):
    """The weighted sum around each cell, with zeros outside."""
    padded = np.pad(plane.astype(np.int64), len(weights) // 2)
    height, width = plane.shape
    return sum(weight * padded[y : y + height, x : x + width] for (y, x), weight in np.ndenumerate(weights))


def cell_sums(image):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return image[: 2 * height, : 2 * width].astype(np.int64).reshape(height, 2, width, 2).sum((1, 3))


def crop(images, windows, transforms, height, width, channels):
    crops = np.empty((len(transforms), 3, height, width), np.uint8)
    for face, (step, origin) in enumerate(transforms):
        left, top, right, bottom = windows[face].tolist()
        image = images[face][top : bottom + 1, left : right + 1].astype(np.int64)
        cosine, sine, x0, y0 = (fixed(v, c.TRANSFORM_BITS) for v in (step.real, step.imag, origin.real, origin.imag))
        length = max(abs(cosine), abs(sine)) / 2**c.TRANSFORM_BITS
        taps = [0] if length <= c.TWO_TAPS_STEP else [-64, 64] if length <= c.THREE_TAPS_STEP else [-86, 0, 85]
        share = 4096 // len(taps) ** 2
        for row, column in np.ndindex(height, width):
            total = 0
            for u in (256 * column + tap for tap in taps):
                for v in (256 * row + tap for tap in taps):
                    x = (x0 + (cosine * u - sine * v) // 256) * ONE // 2**c.TRANSFORM_BITS
                    y = (y0 + (sine * u + cosine * v) // 256) * ONE // 2**c.TRANSFORM_BITS
                    total = total + bilinear(image, x - left * ONE, y - top * ONE)
            red, green, blue = total.tolist()
            luma = ((red + 2 * green + blue) // 1024 * share + 32768) // 65536
            chromas = [(colour - green) // 512 * share // 65536 + 128 for colour in (blue, red)]
            crops[face, :, row, column] = luma, *chromas
    return crops[:, :channels]


def colour_crop(images, windows, transforms, size, channels, mirrored):
    crops, pixel = np.empty((len(transforms), size, size, 3), np.uint8), 2**c.TRANSFORM_BITS
    for face, (step, origin) in enumerate(transforms):
        left, top, right, bottom = windows[face].tolist()
        image = images[face][top : bottom + 1, left : right + 1].astype(np.int64)
        cosine, sine, x0, y0 = (fixed(v, c.TRANSFORM_BITS) for v in (step.real, step.imag, origin.real, origin.imag))
        count = min(max(math.ceil((math.hypot(cosine // 256, sine // 256) - c.TAP_SLACK) / 256), 1), c.MOST_TAPS)
        taps, lengths = [256 * (2 * tap + 1) // (2 * count) - 128 for tap in range(count)], image.shape[1::-1]
        for row, column in np.ndindex(size, size):
            total = np.zeros(3, np.int64)
            for u in (256 * column + tap for tap in taps):
                for v in (256 * row + tap for tap in taps):
                    # From the outer corner of the window's first pixel.
                    x = x0 + (cosine * u - sine * v) // 256 - left * pixel + pixel // 2
                    y = y0 + (sine * u + cosine * v) // 256 - top * pixel + pixel // 2
                    turns = [divmod(at, length * pixel) for at, length in zip((x, y), lengths, strict=True)]
                    if mirrored or not any(copy for copy, _ in turns):
                        x, y = (
                            (length * pixel - 1 - at if copy % 2 else at) - pixel // 2
                            for (copy, at), length in zip(turns, lengths, strict=True)
                        )
                        total += bilinear(image, x * ONE // pixel, y * ONE // pixel)
            crops[face, row, column] = (2 * total + (count * ONE) ** 2) // (2 * (count * ONE) ** 2)
    return crops[..., :channels]


def gradient_planes(crops, count, margin, floor):
    height, width = crops.shape[2] // 2, crops.shape[3] // 2
    planes = np.zeros((len(crops), count, height, width), np.uint8)
    binomial = np.outer([1, 2, 1], [1, 2, 1])
    for face, luma in enumerate(crops[:, 0].astype(np.int64)):
        x, y = np.roll(luma, -1, 1) - np.roll(luma, 1, 1), np.roll(luma, -1, 0) - np.roll(luma, 1, 0)
        bins = []
        for along, beside in ((x, y), (y, -x), (-x, -y), (-y, x)):
            bins.append(cell_sums(np.maximum(along - abs(beside), 0)))
            bins.append(cell_sums(np.maximum(np.minimum(along, beside), 0)) * 3 // 2)
        bins = np.array(bins)
        bins[:, :1] = bins[:, -1:] = bins[:, :, :1] = bins[:, :, -1:] = 0
        magnitude = filtered(bins.sum(0), binomial)
        gain = np.float32(65536) / (filtered(magnitude // 16, binomial) + floor).astype(np.float32)
        for orientation, plane in enumerate(bins):
            planes[face, orientation] = np.minimum(np.sqrt(filtered(plane, binomial).astype(np.float32) * gain), 255)
        planes[face, c.MAGNITUDE_PLANE] = np.minimum(np.sqrt(8 * magnitude), 255)
        planes[face, c.LUMA_PLANE] = (cell_sums(luma) + 2) // 4
    return np.pad(planes, ((0, 0), (0, 0), (margin, margin), (margin, margin)))


def face_planes(crops, normals, hulls, planes):
    planes = planes.copy()
    height, width = crops.shape[2] // 2, crops.shape[3] // 2
    margin = (planes.shape[2] - height) // 2
    y, x = np.mgrid[:height, :width]
    for face in range(len(crops)):
        luma, blue, red = ((cell_sums(channel) + 2) // 4 for channel in crops[face])
        distance = np.max([x * a + y * b - offset for (a, b), offset in zip(normals, hulls[face], strict=True)], 0)

        def mean(values, inside=distance <= 0):
            return values[inside].sum() // max(inside.sum(), 1)

        lightness = (luma - mean(luma)) * (32 * 256 // (mean(abs(luma - mean(luma))) + 4)) // 256
        unlikeness = 6 * (abs(blue - mean(blue)) + abs(red - mean(red))) + abs(lightness) // 2
        colours = [128 + lightness, 4 * blue - 384, 4 * red - 384, unlikeness]
        shapes = [128 + 8 * distance // 2**c.HULL_BITS, 255 * x // width, 255 * y // height]
        mine = planes[face, c.GRADIENT_PLANES : c.GRADIENT_PLANES + c.FACE_PLANES]
        mine[:, margin : margin + height, margin : margin + width] = np.clip(colours + shapes, 0, 255)
    return planes


def box_means(source, first, count, radius, planes, to):
    planes, side = planes.copy(), 2 * radius + 1
    for face, plane in np.ndindex(len(source), count):
        sums = filtered(source[face, first + plane], np.ones((side, side), np.int64))
        planes[face, to + plane] = (sums * (65536 // side**2) + 32768) // 65536
    return planes


def gather(planes, count, points, grid):
    features = np.empty((*points.shape, len(grid), count), np.float32)
    images = planes[:, :count].transpose(0, 2, 3, 1).astype(np.int64)
    for (face, index), point in np.ndenumerate(points):
        x, y = fixed(point.real, c.BLEND_BITS), fixed(point.imag, c.BLEND_BITS)
        for site, (across, down) in enumerate(grid.tolist()):
            features[face, index, site] = bilinear(images[face], x + across * ONE, y + down * ONE) // ONE**2
    return features.reshape(*points.shape, len(grid) * count)


def differences(planes, sites, offsets):
    pairs = planes.reshape(-1)[sites[:, :, None, None] + offsets[:, None]].astype(np.int16)
    return pairs[..., 0] - pairs[..., 1]


def traverse(planes, sites, roots, nodes):
    leaves = np.empty((len(planes), *roots.shape), np.int32)
    for face, tree, site in np.ndindex(leaves.shape):
        pixels = planes[face].reshape(-1)
        a, b, threshold, child = nodes[roots[tree, site]]
        while child >= 0:
            below = int(pixels[sites[site] + a]) - int(pixels[sites[site] + b]) < threshold
            a, b, threshold, child = nodes[child if below else child + 1]
        leaves[face, tree, site] = ~child
    return leaves


def halve(images, count):
    made = [np.empty(0, np.uint8)]
    for image in images:
        for _ in range(1, count):
            even = np.pad(image, ((0, len(image) % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
            image = np.dstack([(cell_sums(even[..., channel].astype(int)) + 2) // 4 for channel in range(3)]).astype(
                np.uint8
            )
            made.append(image.ravel())
    return np.concatenate(made)


def scan(photos, windows, transforms, shapes, bands, cascades):
    peaks, reach = [], c.SCAN_REACH
    for tile, (height, width) in enumerate(shapes.tolist()):
        luma = crop(photos[tile : tile + 1], windows[tile:], transforms[tile : tile + 1], 2 * height, 2 * width, 1)
        (planes,) = gradient_planes(luma, c.SCAN_PLANES, 0, c.SCAN_FLOOR).astype(int)
        for cascade, trees in enumerate(cascades.splits.tolist()):
            scores = np.full((height, width), c.SCAN_REJECTED)
            for y, x in np.ndindex(max(height - 2 * reach, 0), max(width - 2 * reach, 0)):
                sums = np.cumsum(
                    [leaf_value(planes[:, y:, x:], *tree) for tree in zip(trees, cascades.values, strict=True)]
                )
                scores[y + reach, x + reach] = (
                    sums[-1] if (sums >= cascades.rejection_thresholds[bands[tile]]).all() else c.SCAN_REJECTED
                )
            for y, x in np.argwhere(scores > c.SCAN_REJECTED):
                if scores[y - 1 : y + 2, x - 1 : x + 2].argmax() == 4:
                    peaks.append((tile, cascade, y, x, scores[y, x]))
    return np.array(peaks, np.int32).reshape(-1, c.PEAK_COLUMNS)


def leaf_value(window, splits, values):
    node, middle = 0, np.array([0, c.SCAN_REACH, c.SCAN_REACH])
    while node < len(splits):
        first, second = (window[*(middle + splits[node][at : at + 3])] for at in (c.SPLIT_A, c.SPLIT_B))
        node = 2 * node + (1 if first - second < splits[node][c.SPLIT_THRESHOLD] else 2)
    return values[node - len(splits)]


def patches(crops):
    size, box = crops.shape[3], np.ones((2 * c.PATCH_RADIUS + 1,) * 2, int)
    made, middle = np.empty((len(crops), size, size, 4), np.uint8), (slice(size // 4, size - size // 4),) * 2
    for face, planes in enumerate(crops.astype(np.int64)):
        means = [16 * plane[middle].sum() // plane[middle].size for plane in planes]
        luma, blue, red = (16 * plane - mean for plane, mean in zip(planes, means, strict=True))
        deviation = abs(luma[middle]).sum() // luma[middle].size
        gain, centred = c.PATCH_SPREAD * 4096 // (deviation + 12), planes[0] - means[0] // 16
        detail = box.size * centred - filtered(centred, box)
        strength = filtered(abs(detail) // 16, box) + deviation * 3 // 2 + 60
        local = np.trunc((2 * box.size * detail).astype(np.float32) / strength.astype(np.float32))
        made[face] = np.clip(
            128 + np.dstack([luma * gain // 4096, blue * gain // 2048, red * gain // 2048, local]), 0, 255
        )
    blocks = made.reshape(len(crops), size // 2, 2, size // 2, 2, 4).swapaxes(2, 3)
    return blocks.reshape(len(crops), size // 2, size // 2, c.PATCH_CHANNELS)


def fuse_mask(leaves, corners, leaf_labels, labels, size):
    sums, side = np.zeros((len(leaves), size, size), np.int32), labels.shape[1]
    for (face, _, site), leaf in np.ndenumerate(leaves):
        x, y = corners[site]
        sums[face, y : y + side, x : x + side] += labels[leaf_labels[leaf]]
    return sums


def vote(leaves, centres, faceness, votes, vote_windows, size, shift):
    maps, mass = (
        np.zeros((*vote_windows.shape[:2], size, size), np.int32),
        np.zeros((*vote_windows.shape[:2], 2), np.int32),
    )
    for (face, _, site), leaf in np.ndenumerate(leaves):
        for point, x, y, weight, squared_distance in votes[leaf].tolist():
            if weight == 0:
                break
            left, top, furthest_squared, gate = vote_windows[face, point].tolist()
            column = (int(centres[site, 0]) * 2**c.VOTE_BITS + x - left) // 2**shift
            row = (int(centres[site, 1]) * 2**c.VOTE_BITS + y - top) // 2**shift
            if squared_distance <= furthest_squared and 0 <= column < size and 0 <= row < size:
                mass[face, point, 0] += weight
                if int(faceness[face, site]) >= gate:
                    mass[face, point, 1] += weight
                    maps[face, point, row, column] += weight
    return maps, mass


def find_modes(maps, priors, bandwidths, falloff):
    modes, size, unit = np.empty((*maps.shape[:2], 2), np.int32), maps.shape[2], 2**c.MODE_BITS
    ys, xs = np.mgrid[:size, :size] * unit
    for face, point in np.ndindex(maps.shape[:2]):
        weights, bandwidth = maps[face, point].astype(np.int64) * priors[point], int(bandwidths[point])
        side = 2 * ((bandwidth + unit // 2) // unit) + 1
        densest = filtered(weights, np.ones((side, side), np.int64)).argmax()
        x, y = (xs.flat[densest], ys.flat[densest]) if weights.any() else ((size - 1) * unit // 2,) * 2
        for _ in range(c.MODE_STEPS):
            steps = ((xs - x) ** 2 + (ys - y) ** 2) * c.FALLOFF_STEPS // bandwidth**2
            near = weights * np.append(falloff, 0)[np.minimum(steps, c.FALLOFF_LENGTH)]
            if near.any():
                x, y = (near * xs).sum() // near.sum(), (near * ys).sum() // near.sum()
        modes[face, point] = x, y
    return modes


def unfold(maps, size, stride, dilation, padding):
    padded = np.pad(maps, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    span = dilation * (size - 1) + 1
    tops, lefts = (range(0, length - span + 1, stride) for length in padded.shape[1:3])
    windows = np.empty((len(maps), len(tops), len(lefts), size * size * maps.shape[3]), np.float32)
    for face, row, column in np.ndindex(windows.shape[:3]):
        windows[face, row, column] = padded[face, tops[row] :: dilation, lefts[column] :: dilation][
            :size, :size
        ].ravel()
    return windows


def sample(maps, positions):
    _, height, width, channels = maps.shape
    values = np.empty((*positions.shape[:2], channels), np.float32)
    for face, index in np.ndindex(positions.shape[:2]):
        x = min(max(fixed(positions[face, index, 0], 8) / 256, 0), width - 1)
        y = min(max(fixed(positions[face, index, 1], 8) / 256, 0), height - 1)
        top, bottom = (
            row[math.floor(x)] + (row[math.ceil(x)] - row[math.floor(x)]) * np.float32(x % 1)
            for row in (maps[face, math.floor(y)], maps[face, math.ceil(y)])
        )
        values[face, index] = top + (bottom - top) * np.float32(y % 1)
    return values
