"""Each kernel's grid and arguments, from the shapes of its arrays. `Backend` says what they compute."""

import numpy as np

from gpuforest.backend import constants
from gpuforest.backend.base import Backend
from gpuforest.backend.cuda.launcher import Launcher, address, blocks_for
from gpuforest.backend.cuda.layout import (
    BAND_CELLS,
    BAND_POINTS,
    BAND_THREADS,
    BOX_TILE,
    CROP_PIXELS,
    GRADIENT_TILE,
    THREADS,
)
from gpuforest.core.arrays import Array, to_host

WARP = 32


def _margin(crops: Array, planes: Array, least_planes: int) -> int:
    if planes.shape[1] < least_planes:
        raise ValueError(f"expected room for {least_planes} planes; got {planes.shape[1]}")
    return (planes.shape[2] - crops.shape[2] // 2) // 2


class CudaKernels:
    def __init__(self, backend: Backend, launch: Launcher, multiprocessors: int) -> None:
        self._backend, self._launch = backend, launch
        self._enough_blocks = 4 * multiprocessors

    def _shares(self, bands: int, work: int, per_block: int) -> int:
        """Among how many blocks to deal a band's work: one, unless that leaves the device idle."""
        return min(blocks_for(self._enough_blocks, max(bands, 1)), blocks_for(work, per_block))

    def crop(self, views: Array, transforms: Array, crops: Array) -> None:
        faces, channels, height, width = crops.shape
        blocks = faces * blocks_for(height * width, CROP_PIXELS * THREADS)
        self._launch("crop", blocks, views, transforms, channels, height, width, crops)

    def colour_crop(self, views: Array, transforms: Array, mirrored: bool, crops: Array) -> None:
        faces, size, _, channels = crops.shape
        self._launch("colour_crop", faces * blocks_for(size * size), views, transforms, mirrored, size, channels, crops)

    def gradient_planes(self, crops: Array, floor: int, planes: Array) -> None:
        faces, channels, height, width = crops.shape
        blocks = faces * blocks_for(height // 2, GRADIENT_TILE) * blocks_for(width // 2, GRADIENT_TILE)
        layout = planes.shape[1], _margin(crops, planes, constants.GRADIENT_PLANES)
        self._launch("gradient_planes", blocks, crops, channels, height, width, floor, *layout, planes)

    def face_planes(self, crops: Array, normals: Array, hulls: Array, planes: Array) -> None:
        layout = planes.shape[1], _margin(crops, planes, constants.GRADIENT_PLANES + constants.FACE_PLANES)
        self._launch("face_planes", len(crops), crops, normals, hulls, *crops.shape[2:], *layout, planes)

    def box_means(self, source: Array, first: int, count: int, radius: int, to: int, planes: Array) -> None:
        if address(source) == address(planes) and abs(to - first) < count:
            # Blocks would read pixels that their neighbours have already replaced.
            source, first = source[:, first : first + count].copy(), 0
        faces, source_count, height, width = source.shape
        blocks = faces * count * blocks_for(height, BOX_TILE) * blocks_for(width, BOX_TILE)
        reading = source, source_count, first, count, radius, height, width
        self._launch("box_means", blocks, *reading, planes.shape[1], to, planes)

    def gather(self, planes: Array, points: Array, grid: Array, features: Array) -> None:
        _, point_count, site_count, count = features.shape
        places = points, point_count, grid, site_count
        self._launch.per_element("gather", features, planes, *planes.shape[1:], *places, count)

    def differences(self, planes: Array, sites: Array, offsets: Array, table: Array) -> None:
        _, samples, tests = table.shape
        self._launch.per_element("differences", table, planes, sites, samples, offsets, tests)

    def unfold(self, maps: Array, stride: int, dilation: int, padding: int, windows: Array) -> None:
        _, height, width, channels = maps.shape
        _, rows, columns, size = windows.shape[:4]
        name, lanes = ("unfold_fours", 4) if channels % 4 == 0 and address(maps) % 16 == 0 else ("unfold", 1)
        geometry = height, width, channels // lanes, size, stride, dilation, padding, rows, columns
        self._launch.per_element(name, windows, maps, *geometry, lanes=lanes)

    def sample(self, maps: Array, positions: Array, values: Array) -> None:
        self._launch.per_element("sample", values, maps, *maps.shape[1:], positions, positions.shape[1])

    def traverse(self, planes: Array, sites: Array, roots: Array, nodes: Array, leaves: Array) -> None:
        self._launch.per_element(
            "traverse", leaves, planes, planes.shape[1], sites, len(sites), roots, roots.size, nodes
        )

    def halve(self, octaves: Array, pixels: int) -> None:
        images, count, _ = octaves.shape
        for octave in range(1, count):
            blocks = blocks_for(max(pixels >> 2 * octave, 1), 4 * THREADS)
            self._launch("halve", images * blocks, octaves, count, octave, blocks)

    def scan(
        self,
        views: Array,
        transforms: Array,
        shapes: np.ndarray,
        bands: np.ndarray,
        splits: Array,
        values: Array,
        least: Array,
    ) -> np.ndarray:
        """It waits for the device twice: for the number of peaks, and for them."""
        xp, upload, cascades = self._backend.xp, self._backend.upload, len(splits)
        lengths = np.stack([(-(-shapes // GRADIENT_TILE)).prod(axis=1), shapes.prod(axis=1)], axis=1)
        blocks, cells = lengths.sum(axis=0).tolist()
        tiles = upload(lengths.cumsum(axis=0) - lengths), upload(shapes), len(shapes)
        luma, planes = xp.empty(4 * cells, np.uint8), xp.zeros(constants.SCAN_PLANES * cells, np.uint8)
        scores, count = xp.empty(cascades * cells, np.int16), xp.zeros(1, np.int32)
        peaks = xp.empty((cascades * cells // 4, constants.PEAK_COLUMNS), np.int32)
        self._launch("scan_luma", blocks, views, transforms, *tiles, luma)
        self._launch("scan_planes", blocks, *tiles, luma, planes)
        trees = splits, values, least, upload(bands), len(values)
        self._launch("scan_scores", blocks, *tiles, planes, *trees, cascades, cells, scores)
        self._launch("scan_peaks", blocks, *tiles, scores, cascades, cells, count, peaks)
        return to_host(peaks[: to_host(count)[0]])

    def patches(self, crops: Array, patches: Array) -> None:
        self._launch("patches", len(crops), crops, crops.shape[3], patches)

    def fuse_mask(self, leaves: Array, corners: Array, leaf_labels: Array, labels: Array, sums: Array) -> None:
        faces, trees, sites = leaves.shape
        size = sums.shape[1]
        bands = faces * blocks_for(size * size, BAND_CELLS)
        shares = self._shares(bands, sites, 4 * BAND_THREADS // WARP)
        patches = corners, leaf_labels, labels, labels.shape[1]
        self._launch("fuse_mask", bands * shares, leaves, trees, sites, *patches, size, BAND_CELLS, shares, sums)

    def vote(
        self,
        leaves: Array,
        centres: Array,
        faceness: Array,
        votes: Array,
        vote_windows: Array,
        shift: int,
        maps: Array,
        mass: Array,
    ) -> None:
        faces, trees, sites = leaves.shape
        _, points, size, _ = maps.shape
        area = size * size
        band_cells = min(BAND_CELLS // area, BAND_POINTS) * area or BAND_CELLS  # Whole maps, if one fits.
        bands = faces * blocks_for(points * area, band_cells)
        shares = self._shares(bands, trees * sites, BAND_THREADS)
        voters = leaves, trees, sites, centres, faceness, votes, votes.shape[1]
        self._launch("vote", bands * shares, *voters, vote_windows, points, size, shift, band_cells, shares, maps, mass)

    def find_modes(self, maps: Array, priors: Array, bandwidths: Array, falloff: Array, modes: Array) -> None:
        faces, points, size, _ = maps.shape
        count = faces * points
        weights = maps, priors, bandwidths, falloff
        self._launch("find_modes", blocks_for(count * WARP), *weights, points, size, count, modes)
