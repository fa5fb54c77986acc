"""The one interface that knows the CPU from a GPU.

A device supplies `kernels`: functions that fill their last arguments in place. All arrays are contiguous.
The methods here allocate those outputs, and define what each kernel computes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backend import constants
from gpuforest.core import geometry
from gpuforest.core.arrays import Array, as_pairs
from gpuforest.core.errors import InputError


@dataclass(frozen=True)
class Views:
    """Where each face's pixels lie: (F, VIEW_COLUMNS) int64 rows, and whatever keeps that memory alive."""

    table: Array
    owner: object

    def __getitem__(self, rows: Any) -> "Views":
        return Views(self.table[rows], self.owner)


class Window(NamedTuple):
    """What each output of a convolution reads."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    def outputs(self, length: int) -> int:
        return (length + 2 * self.padding - self.dilation * (self.size - 1) - 1) // self.stride + 1


class Cascades(NamedTuple):
    """C cascades of T complete trees of SCAN_DEPTH, which differ only in where they read. All are int32.

    splits: (C, T, leaves - 1, SPLIT_COLUMNS), level by level, with thresholds from 1 to 256.
    values: (T, leaves), which int8 could hold. Both limits let a CPU work in bytes.
    rejection_thresholds: (B, T), of which each tile takes one row.
    """

    splits: Array
    values: Array
    rejection_thresholds: Array


def rounder(step: float) -> np.float32:
    """The number near which float32 has this step. To add it and take it away again rounds to that step."""
    return np.float32(1.5 * 2**23 * step)


class Backend(ABC):
    name: str
    """"cpu" or "cuda:N"."""
    xp: Any
    kernels: Any
    work_bytes: int
    """How much memory one chunk of work should touch: about a cache on a CPU, enough to fill a GPU."""

    @abstractmethod
    def describe(self) -> str:
        """The hardware, in a few words."""

    @abstractmethod
    def upload(self, array: np.ndarray) -> Array:
        """A host array, contiguous on this device. It does not wait for the device."""

    @abstractmethod
    def address(self, array: Array) -> int:
        """The address of the first element of one of this device's arrays."""

    @abstractmethod
    def view_images(self, images: list[Array], windows: np.ndarray) -> Views:
        """Views of one (H, W, 3) uint8 RGB image for each face, on the host or this device, with any strides.

        windows: (F, 4) int64 left, top, right, bottom, inclusive and inside the image. Nothing else is read.
        """

    @abstractmethod
    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` of each item, in order: on a CPU's cores, or queued on a GPU."""

    def map_on_cores[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """As `map`, but on the host's cores with a GPU too: for work that is mostly the host's, in small pieces."""
        return self.map(function, items)

    def chunk(self, face_bytes: int) -> int:
        """How many faces that each need this much memory should go through a model's stages together."""
        return max(self.work_bytes // face_bytes, 1)

    def active(self) -> AbstractContextManager[Any]:
        """A context in which `xp` works on this device, in order with the caller's own work there."""
        return nullcontext()

    def borrow(self, array: Any) -> Array:
        """Any library's GPU array as one of `xp`, without a copy. Call it while `active`, in the caller's thread."""
        raise InputError("this array is on a GPU, but the model is on the CPU; load it with device='cuda'")

    def hand_over(self, array: Array) -> Array:
        """An array that was made while `active`, for the caller to keep. Call it once that context has ended."""
        return array

    def view_faces(self, images: list[Array], windows: np.ndarray) -> Views:
        """As `view_images`, but only `crop` may read them, and all at once. Then not all pixels need reach a GPU."""
        return self.view_images(images, windows)

    def view_stack(self, stack: Array, image_index: Array, windows: Array) -> Views:
        """Views into an (N, H, W, 3) uint8 RGB array on this device, with any strides."""
        table = self.xp.empty((len(windows), constants.VIEW_COLUMNS), np.int64)
        table[:, constants.VIEW_ADDRESS] = self.address(stack) + image_index * stack.strides[0]
        for column, step in enumerate(stack.strides[1:], constants.VIEW_ROW_STEP):
            table[:, column] = step
        table[:, constants.VIEW_LEFT :] = windows
        return Views(table, stack)

    def view_around(self, stack: Array, image_index: Array, similarities: Array) -> Views:
        """As `view_stack`, of the windows of faces with these (F, 2) complex64 similarities."""
        size = self.upload(np.array([stack.shape[1:3]], np.int64))
        return self.view_stack(stack, image_index, geometry.windows(similarities, size, self.xp))

    def convolve(
        self,
        maps: Array,
        weight: Array,
        bias: Array,
        window: Window,
        relu: bool = False,
        residual: Array | None = None,
        half: bool = False,
    ) -> Array:
        """(F, h, w, N) float32 from (F, H, W, C) maps, (size * size * C, N) weights and an (N,) bias.

        residual: (F, h, w, N), added before the ReLU.
        half: lets a device round the maps and the weights to float16. It still adds in float32.
        """
        windows = maps if window == Window() else self.unfold(maps, *window)
        outputs = (windows.reshape(-1, windows.shape[-1]) @ weight).reshape(*windows.shape[:-1], len(bias))
        outputs += bias
        if residual is not None:
            outputs += residual
        return self.xp.maximum(outputs, 0, out=outputs) if relu else outputs

    def dense_by_part(self, inputs: Array, weight: Array, bias: Array, relu: bool = False, half: bool = False) -> Array:
        """(F, P, N) float32 from (F, P, K) inputs, with (P, K, N) weights and a (P, N) bias for each part."""
        outputs = self.xp.ascontiguousarray((inputs.swapaxes(0, 1) @ weight).swapaxes(0, 1))
        outputs += bias
        return self.xp.maximum(outputs, 0, out=outputs) if relu else outputs

    def attend(self, tokens: Array, narrow: int, allowed: Array) -> Array:
        """(..., N, W) softmax attention, between the pairs where (N, N) float32 `allowed` is 1.

        tokens: (..., N, 2 narrow + W), each a query, a key and a value.
        """
        xp = self.xp
        queries, keys, values = tokens[..., :narrow], tokens[..., narrow : 2 * narrow], tokens[..., 2 * narrow :]
        shares = xp.exp(xp.clip(queries @ keys.swapaxes(-1, -2), -constants.LOGIT_LIMIT, constants.LOGIT_LIMIT))
        shares *= allowed
        return shares @ values / shares.sum(axis=-1, keepdims=True)

    def mix(self, matrix: Array, tokens: Array) -> Array:
        """(F, R, C) float32 sums of (F, P, C) tokens, weighted by the rows of an (R, P) matrix."""
        return matrix @ tokens

    def add_enlarged(self, fine: Array, coarse: Array) -> Array:
        """The sum of (F, 2 H, 2 W, C) and (F, H, W, C) float32 maps, where each coarse cell covers 2x2 fine ones."""
        faces, rows, columns, channels = coarse.shape
        widened = self.xp.concatenate([coarse, coarse], axis=-1).reshape(faces, rows, 1, -1)
        return (fine.reshape(faces, rows, 2, -1) + widened).reshape(faces, 2 * rows, 2 * columns, channels)

    def interleave(self, crops: Array, offset: float = 0.0, gain: float = 1.0) -> Array:
        """(F, H, W, C) float32 `(crops - offset) * gain`, from (F, C, H, W) uint8 crops."""
        return (crops.transpose(0, 2, 3, 1).astype(np.float32, order="C") - offset) * gain

    def round_rows(self, values: Array, step: float, linear: int, extra: Array | None = None) -> Array:
        """(F, A + B) float32: (F, A) values and then (F, B) more, rounded to multiples of a power of two.

        The columns of `values` from `linear` on pass a ReLU.
        """
        parts = [values[:, :linear], self.xp.maximum(values[:, linear:], 0), *([] if extra is None else [extra])]
        return self.xp.concatenate(parts, axis=1) + rounder(step) - rounder(step)

    def sigmoid(self, logits: Array) -> Array:
        return 0.5 + 0.5 * self.xp.tanh(0.5 * logits)

    def to_bytes(self, probabilities: Array) -> Array:
        """Float32 from 0 to 1 as uint8 from 0 to 255. NaN gives 0."""
        return (self.xp.fmax(probabilities, 0) * 255 + 0.5).astype(np.uint8)

    def crop(self, views: Views, transforms: Array, height: int, width: int, channels: int) -> Array:
        """(F, channels, height, width) uint8: luma, then two chromas when `channels` is 3.

        transforms: (F, 2) complex64 step and origin: crop pixel x + iy shows `step * (x + iy) + origin`.
        Pixels outside a view's window repeat its edge.
        """
        crops = self.xp.empty((len(transforms), channels, height, width), np.uint8)
        self.kernels.crop(views.table, as_pairs(transforms).reshape(-1, 4), crops)
        return crops

    def colour_crop(self, views: Views, transforms: Array, size: int, channels: int, mirrored: bool) -> Array:
        """(F, size, size, channels) uint8 RGB, or red alone. Each pixel is the mean of the square that it shows.

        transforms: as for `crop`. Outside a view's window all is black, or else the window `mirrored`.
        """
        crops = self.xp.empty((len(transforms), size, size, channels), np.uint8)
        self.kernels.colour_crop(views.table, as_pairs(transforms).reshape(-1, 4), mirrored, crops)
        return crops

    def gradient_planes(
        self,
        crops: Array,
        count: int = constants.GRADIENT_PLANES,
        margin: int = 0,
        floor: int = constants.GRADIENT_FLOOR,
    ) -> Array:
        """(F, count, H/2 + 2 margin, W/2 + 2 margin) uint8, from the luma of (F, C, H, W) crops.

        The first planes are 8 signed orientations, the gradient magnitude and the luma. The rest are 0.
        """
        faces, _, height, width = crops.shape
        planes = self.xp.zeros((faces, count, height // 2 + 2 * margin, width // 2 + 2 * margin), np.uint8)
        self.kernels.gradient_planes(crops, floor, planes)
        return planes

    def face_planes(self, crops: Array, normals: Array, hulls: Array, planes: Array) -> None:
        """Fill the FACE_PLANES planes that follow the gradient planes of the same (F, 3, H, W) crops.

        normals: (HULL_SIDES, 2) int32, and hulls: (F, HULL_SIDES) int32, both with HULL_BITS. A cell x, y
        lies inside a face's hull where `normals @ (x, y) <= hulls` holds on all sides.
        """
        self.kernels.face_planes(crops, normals, hulls, planes)

    def box_means(self, source: Array, first: int, count: int, radius: int, planes: Array, to: int) -> None:
        """Write the local means of `count` uint8 planes of `source`, from `first` on, to `planes[:, to:]`.

        The box is 2 radius + 1 wide, and counts 0 outside the plane. Both arrays may be the same one.
        """
        self.kernels.box_means(source, first, count, radius, to, planes)

    def gather(self, planes: Array, count: int, points: Array, grid: Array) -> Array:
        """(F, L, G * count) float32 whole numbers: the first `count` planes, read bilinearly.

        points: (F, L) complex64. grid: (G, 2) int32 x, y around each. Reads outside repeat the edge.
        """
        features = self.xp.empty((*points.shape, len(grid), count), np.float32)
        self.kernels.gather(planes, as_pairs(points), grid, features)
        return features.reshape(*points.shape, len(grid) * count)

    def differences(self, planes: Array, sites: Array, offsets: Array) -> Array:
        """(N, S, C) int16 `planes[site + a] - planes[site + b]`, with the planes taken as flat.

        sites: (N, S) int64. offsets: (N, C, 2) int32 a, b.
        """
        table = self.xp.empty((*sites.shape, offsets.shape[1]), np.int16)
        self.kernels.differences(planes.reshape(-1), sites, offsets, table)
        return table

    def traverse(self, planes: Array, sites: Array, roots: Array, nodes: Array) -> Array:
        """(F, T, S) int32 leaves reached from (T, S) int32 roots at (S,) int32 sites of each face's planes.

        nodes: (N, 4) int32. A walk takes the child where `a - b < threshold`, and else the next node.
        """
        leaves = self.xp.empty((len(planes), *roots.shape), np.int32)
        self.kernels.traverse(planes.reshape(len(planes), prod(planes.shape[1:])), sites, roots, nodes, leaves)
        return leaves

    def halve(self, octaves: Array, pixels: int) -> None:
        """Fill the views of an (N, K, VIEW_COLUMNS) table, from the second of each row on, which are packed RGB.

        A pixel is the rounded mean of 2x2 in the view before. Windows start at 0, 0, and may be empty.
        pixels: about how many the largest of the first views has.
        """
        self.kernels.halve(octaves, pixels)

    def scan(
        self, views: Views, transforms: Array, shapes: np.ndarray, bands: np.ndarray, cascades: Cascades
    ) -> np.ndarray:
        """(K, PEAK_COLUMNS) int32, on the host and in no order: where cascades accept a window, and score it best.

        Each tile is the `gradient_planes`, with SCAN_FLOOR, of an upright `crop` whose step is up to TWO_TAPS_STEP.
        shapes: (T, 2) int64 rows and columns of cells, and bands: (T,) int64 rows of the rejection thresholds, both
        on the host. A window's score is the sum of its leaves. It is rejected once that is under the threshold of the
        tree just added, or if it lies within SCAN_REACH of the edge. A peak scores over its four neighbours before
        it, and no less than the four after.
        """
        return self.kernels.scan(views.table, as_pairs(transforms).reshape(-1, 4), shapes, bands, *cascades)

    def patches(self, crops: Array) -> Array:
        """(F, S/2, S/2, PATCH_CHANNELS) uint8 about 128: (F, 3, S, S) crops, freed of brightness, contrast and tint.

        A pixel has its luma and chromas less their means, over the luma's mean deviation, all taken on the
        middle half of each side; and then its luma measured so against its own surroundings.
        """
        faces, _, height, size = crops.shape
        if size != height or size % 2 or not 0 < size <= constants.LARGEST_PATCH:
            raise ValueError(f"expected squares of an even side up to {constants.LARGEST_PATCH}; got {crops.shape}")
        patches = self.xp.empty((faces, size // 2, size // 2, constants.PATCH_CHANNELS), np.uint8)
        self.kernels.patches(crops, patches)
        return patches

    def fuse_mask(self, leaves: Array, corners: Array, leaf_labels: Array, labels: Array, size: int) -> Array:
        """(F, size, size) int32 sums of the (K, D, D) uint8 label patches that the leaves hold.

        corners: (S, 2) int32 x, y of each site's patch, which lies inside. leaf_labels: (leaves,) int32.
        """
        sums = self.xp.zeros((len(leaves), size, size), np.int32)
        self.kernels.fuse_mask(leaves, corners, leaf_labels, labels, sums)
        return sums

    def vote(
        self,
        leaves: Array,
        centres: Array,
        faceness: Array,
        votes: Array,
        vote_windows: Array,
        size: int,
        shift: int,
    ) -> tuple[Array, Array]:
        """(F, L, size, size) int32 Hough maps, and (F, L, 2) int32 vote mass before and after the mask's gate.

        centres: (S, 2) int32 x, y of the sites. faceness: (F, S) uint8, the mask there.
        votes: (leaves, V, VOTE_COLUMNS) int16 point, x, y, weight and squared distance. Lengths have VOTE_BITS.
        vote_windows: (F, L, 4) int32: the x, y of the map's corner and the greatest squared distance of a vote,
        all with VOTE_BITS, and the least faceness that passes the gate.
        A map's cell is `1 << shift` of those units wide. Mass counts only the votes that land on the map.
        """
        maps = self.xp.zeros((*vote_windows.shape[:2], size, size), np.int32)
        mass = self.xp.zeros((*vote_windows.shape[:2], 2), np.int32)
        self.kernels.vote(leaves, centres, faceness, votes, vote_windows, shift, maps, mass)
        return maps, mass

    def find_modes(self, maps: Array, priors: Array, bandwidths: Array, falloff: Array) -> Array:
        """(F, L, 2) int32 x, y, with MODE_BITS, of each map's mode by mean shift; the middle of an empty map.

        priors: (L, size, size) uint8 weights of the cells. bandwidths: (L,) int32 with MODE_BITS.
        falloff: (FALLOFF_LENGTH,) int32 weights up to 255, by squared distance over squared bandwidth.
        """
        modes = self.xp.empty((*maps.shape[:2], 2), np.int32)
        self.kernels.find_modes(maps, priors, bandwidths, falloff, modes)
        return modes

    def unfold(self, maps: Array, size: int, stride: int = 1, dilation: int = 1, padding: int = 0) -> Array:
        """(F, h, w, size * size * C) float32 windows of (F, H, W, C) maps, so that a convolution is a product."""
        faces, height, width, channels = maps.shape
        rows, columns = map(Window(size, stride, dilation, padding).outputs, (height, width))
        windows = self.xp.empty((faces, rows, columns, size, size, channels), np.float32)
        self.kernels.unfold(maps, stride, dilation, padding, windows)
        return windows.reshape(faces, rows, columns, size * size * channels)

    def sample(self, maps: Array, positions: Array) -> Array:
        """(F, N, C) float32 bilinear reads of (F, H, W, C) maps at (F, N, 2) x, y. Outside, edges repeat."""
        values = self.xp.empty((*positions.shape[:2], maps.shape[3]), np.float32)
        self.kernels.sample(maps, self.xp.ascontiguousarray(positions), values)
        return values
