"""Walking the trees, and adding up what their leaves hold."""

import numpy as np

from gpuforest.backend import constants as c
from gpuforest.backend.cpu.compiling import flat, kernel, prefetch

AHEAD = 24  # Walks. A forest's leaves are far larger than a cache, and are met in no order.


@kernel
def traverse(planes: np.ndarray, sites: np.ndarray, roots: np.ndarray, nodes: np.ndarray, leaves: np.ndarray) -> None:
    """All walks take one step at a time, with no branch, so that their memory reads overlap."""
    walking = np.empty(len(sites), np.uint32)
    table, positions = flat(nodes), flat(sites)
    for tree in range(len(roots)):
        for face in range(len(planes)):
            pixels, at = flat(planes[face]), flat(leaves[face, tree])
            count = len(sites)
            for walk in range(count):
                walking[walk], at[walk] = walk, roots[tree, walk]
            while count:
                kept = 0
                for index in range(count):
                    walk = walking[index]
                    node, site = 4 * at[walk], positions[walk]
                    a, b = (
                        pixels[site + table[node + c.NODE_OFFSET_A]],
                        pixels[site + table[node + c.NODE_OFFSET_B]],
                    )
                    # A leaf's threshold is never reached, so this gives the complement of its number.
                    child = table[node + c.NODE_CHILD] + (np.int32(a) - np.int32(b) >= table[node + c.NODE_THRESHOLD])
                    at[walk], walking[np.uint32(kept)] = child, walk
                    kept += child >= 0
                count = kept
            for walk in range(len(sites)):
                at[walk] = ~at[walk]


@kernel
def fuse_mask(
    leaves: np.ndarray, corners: np.ndarray, leaf_labels: np.ndarray, labels: np.ndarray, sums: np.ndarray
) -> None:
    side, size, patches, label_of = labels.shape[1], sums.shape[1], flat(labels), flat(leaf_labels)
    area = side * side
    patch = np.empty(area, np.int32)
    for face in range(len(leaves)):
        out = flat(sums[face])
        for site in range(len(corners)):
            for at in range(area):
                patch[at] = 0
            for tree in range(leaves.shape[1]):
                start = label_of[leaves[face, tree, site]] * area
                for at in range(area):
                    patch[at] += patches[start + at]
            corner, summed = corners[site, 1] * size + corners[site, 0], flat(patch)
            for row in range(side):
                for column in range(side):
                    out[corner + row * size + column] += summed[row * side + column]


@kernel
def vote(
    leaves: np.ndarray,
    centres: np.ndarray,
    faceness: np.ndarray,
    votes: np.ndarray,
    vote_windows: np.ndarray,
    shift: int,
    maps: np.ndarray,
    mass: np.ndarray,
) -> None:
    size, length, table = maps.shape[2], c.VOTE_COLUMNS * votes.shape[1], flat(votes)
    sites, walks, address = len(centres), leaves.shape[1] * len(centres), np.int64(votes.ctypes.data)
    near = np.empty((2, sites * votes.shape[1] + 1), np.int64)
    near_votes, near_sites = flat(near[0]), flat(near[1])
    for face in range(len(leaves)):
        rules, cells, totals, reached = flat(vote_windows[face]), flat(maps[face]), flat(mass[face]), flat(leaves[face])
        for tree in range(leaves.shape[1]):
            # Few votes are near enough, and no branch can foresee which. They are listed first, without one.
            count = 0
            for site in range(sites):
                later = address + 2 * length * reached[min(tree * sites + site + AHEAD, walks - 1)]
                prefetch(later)
                prefetch(later + length)
                prefetch(later + 2 * length - 1)
                first = length * reached[tree * sites + site]
                for at in range(first, first + length, c.VOTE_COLUMNS):
                    if table[at + c.VOTE_WEIGHT] == 0:
                        break
                    near_votes[count], near_sites[count] = at, site
                    count += table[at + c.VOTE_SQUARED_DISTANCE] <= rules[4 * table[at + c.VOTE_POINT] + 2]
            for index in range(count):
                at, site = near_votes[index], near_sites[index]
                weight, point = table[at + c.VOTE_WEIGHT], table[at + c.VOTE_POINT]
                column = ((centres[site, 0] << c.VOTE_BITS) + table[at + c.VOTE_X] - rules[4 * point]) >> shift
                row = ((centres[site, 1] << c.VOTE_BITS) + table[at + c.VOTE_Y] - rules[4 * point + 1]) >> shift
                lands = (column >= 0) & (row >= 0) & (column < size) & (row < size)
                passed = weight * lands * (faceness[face, site] >= rules[4 * point + 3])
                totals[2 * point] += weight * lands
                totals[2 * point + 1] += passed
                cells[((point * size + row) * size + column) * lands] += passed


@kernel
def _densest_cell(weights: np.ndarray, radius: int, rows: np.ndarray) -> int:
    """The first cell whose surrounding box holds the most weight."""
    size = len(weights)
    for row in range(size):
        running = weights[row, :radius].sum()
        for column in range(size):
            running += weights[row, column + radius] if column + radius < size else 0
            rows[row, column] = running
            running -= weights[row, column - radius] if column >= radius else 0
    best = where = -1
    sums = np.zeros(size, np.int64)
    for row in range(-radius, size):
        for column in range(size if row + radius < size else 0):
            sums[column] += rows[row + radius, column]
        for column in range(size if row >= 0 else 0):
            if sums[column] > best:
                best, where = sums[column], row * size + column
        for column in range(size if row >= radius else 0):
            sums[column] -= rows[row - radius, column]
    return where if best > 0 else -1


@kernel
def find_modes(
    maps: np.ndarray, priors: np.ndarray, bandwidths: np.ndarray, falloff: np.ndarray, modes: np.ndarray
) -> None:
    size, half = maps.shape[2], 1 << c.MODE_BITS - 1
    weights, rows = np.empty((size, size), np.int64), np.empty((size, size), np.int64)
    for face in range(len(maps)):
        for point in range(maps.shape[1]):
            for row in range(size):
                for column in range(size):
                    weights[row, column] = maps[face, point, row, column] * np.int64(priors[point, row, column])
            bandwidth = np.int64(bandwidths[point])
            start = _densest_cell(weights, (bandwidth + half) >> c.MODE_BITS, rows)
            x, y = (start % size) << c.MODE_BITS, (start // size) << c.MODE_BITS
            if start < 0:
                x = y = (size - 1) * half
            reach = (2 * bandwidth >> c.MODE_BITS) + 1
            for _ in range(c.MODE_STEPS):
                total = x_sum = y_sum = 0
                top, left = (y >> c.MODE_BITS) - reach, (x >> c.MODE_BITS) - reach
                for row in range(max(top, 0), min(top + 2 * reach + 1, size)):
                    for column in range(max(left, 0), min(left + 2 * reach + 1, size)):
                        if weights[row, column]:
                            squared = ((column << c.MODE_BITS) - x) ** 2 + ((row << c.MODE_BITS) - y) ** 2
                            step = squared * c.FALLOFF_STEPS // (bandwidth * bandwidth)
                            weight = weights[row, column] * falloff[step] if step < c.FALLOFF_LENGTH else 0
                            total, x_sum, y_sum = (
                                total + weight,
                                x_sum + weight * column,
                                y_sum + weight * row,
                            )
                if total:
                    x, y = (x_sum << c.MODE_BITS) // total, (y_sum << c.MODE_BITS) // total
            modes[face, point, 0], modes[face, point, 1] = x, y
