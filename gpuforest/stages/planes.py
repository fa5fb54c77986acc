"""The stacks of 8-bit planes that the structured forest reads. The last plane of a stack is zero."""

from abc import ABC, abstractmethod

import numpy as np

from gpuforest.backend import Backend, Window, constants
from gpuforest.core.arrays import Array, as_pairs, present, whole_numbers
from gpuforest.core.geometry import Crop, square_grid, to_face
from gpuforest.forest.settings import ForestInference
from gpuforest.nets.inference import Forward, load_network
from gpuforest.nets.layers import InferenceLayers
from gpuforest.stages.base import Cropper, FaceBatch

SHAPE_LIFT = 0.12
GABOR_SCALES, GABOR_ANGLES, HOG_BINS = 4, 8, 4


class Planes(ABC):
    """`cells` is the view of the planes inside their `margin`; `channels` and `radii` describe each plane."""

    lift = 0.0
    SCRATCH_BYTES = 6  # For each pixel of the crop.
    channels: np.ndarray
    radii: np.ndarray

    def __init__(self, backend: Backend, settings: ForestInference) -> None:
        self.backend, self.xp, self.settings = backend, backend.xp, settings
        self.crop = Crop(settings.size, settings.face_size, self.lift)
        self.cells = self.crop.shrunk(settings.cell)
        self.margin = (max(settings.patch, settings.label_patch) + 1) // 2
        self.size = self.cells.size + 2 * self.margin
        self.inner = slice(self.margin, self.margin + self.cells.size)
        self.cropper, self.cell_transforms = Cropper(backend, self.crop), Cropper(backend, self.cells).transforms

    @property
    def count(self) -> int:
        return len(self.channels) + 1

    @property
    def face_bytes(self) -> int:
        return self.count * self.size**2 + self.SCRATCH_BYTES * self.crop.size**2

    @abstractmethod
    def __call__(self, faces: FaceBatch) -> Array:
        """(F, count, size, size) uint8."""


def gabor_filters(scale: int, cell: int) -> np.ndarray:
    """(window, 2 * GABOR_ANGLES) real and imaginary parts, without their means, of unit length.

    The window is centred on a cell: its side is even if the cell's is.
    """
    wave_number = np.pi / 2 / np.sqrt(2) ** scale
    spread = np.pi / 2 / wave_number
    window = square_grid(2 * round(2.5 * spread + 0.01) + cell % 2)[:, None]
    envelope = np.exp(-(np.abs(window) ** 2) / (2 * spread**2))
    waves = np.exp(1j * wave_number * (window * np.exp(-1j * np.pi * np.arange(GABOR_ANGLES) / GABOR_ANGLES)).real)
    filters = envelope * (waves - (envelope * waves).sum(axis=0) / envelope.sum())
    filters /= np.linalg.norm(filters, axis=0) * spread
    # In this fixed point, sums over whole-number pixels are exact, so that every device makes the same planes.
    return np.rint(np.concatenate([filters.real, filters.imag], axis=1) * 4096).astype(np.float32) / 4096


def _gradient_filters(cell: int) -> np.ndarray:
    """(window, 2): differences across the cell, over two pixels' distance."""
    grid = square_grid(cell + 2)
    if cell == 1:
        return as_pairs(grid * (np.abs(grid) == 1))
    return np.sign(as_pairs(grid)) * (np.abs(as_pairs(grid)) < 1)[:, ::-1] / 4


def _filter_bank(backend: Backend, bank: np.ndarray, cell: int) -> Forward:
    side, count = round(len(bank) ** 0.5), bank.shape[1]
    weights = {"bank.weight": bank, "bank.bias": np.zeros(count, np.float32)}
    window = Window(side, cell, padding=(side - cell) // 2)

    def build(ops: InferenceLayers) -> Forward:
        return lambda grey: [ops.convolve("bank", grey, count, window).transpose(0, 3, 1, 2)]

    return load_network(backend, weights, build, exact=True)


class GaborPlanes(Planes):
    """The paper's 37 channels (grey, 4 HOG-like, 32 Gabor), each averaged over boxes of a few sizes."""

    WINDOW_BYTES = 1200  # For each cell: the largest filter's window, as floats.
    CHANNELS = 1 + HOG_BINS + GABOR_SCALES * GABOR_ANGLES

    def __init__(self, backend: Backend, settings: ForestInference) -> None:
        super().__init__(backend, settings)
        self.channels = np.tile(np.arange(self.CHANNELS), len(settings.box_radii))
        self.radii = np.repeat(settings.box_radii, self.CHANNELS)
        cell = settings.cell
        filters = {f"gabor{scale}": gabor_filters(scale, cell) for scale in range(GABOR_SCALES)}
        filters |= {"gradient": _gradient_filters(cell), "grey": np.full((cell**2, 1), 1 / cell**2, np.float32)}
        self.filters = {name: _filter_bank(backend, bank, cell) for name, bank in filters.items()}

    @property
    def face_bytes(self) -> int:
        return self.count * self.size**2 + self.WINDOW_BYTES * self.cells.size**2

    def _filtered(self, name: str, grey: Array) -> Array:
        """(F, filters, S, S)."""
        return self.xp.ascontiguousarray(self.filters[name](grey[..., None])[0])

    def __call__(self, faces: FaceBatch) -> Array:
        xp, grey = self.xp, self.cropper(faces.views, faces.similarities, 1)[:, 0].astype(np.float32)
        share = np.float32(1 / self.crop.size**2)
        grey -= xp.rint(grey.sum(axis=(1, 2), keepdims=True) * share)
        gain = 1 / (xp.abs(grey).sum(axis=(1, 2), keepdims=True)[:, None] * share + 2)
        raw = xp.zeros((len(grey), self.CHANNELS, self.size, self.size), np.uint8)

        def store(first: int, values: Array) -> None:
            raw[:, first : first + values.shape[1], self.inner, self.inner] = xp.clip(values, 0, 255).astype(np.uint8)

        store(0, 128 + 48 * gain * self._filtered("grey", grey))
        x, y = self._filtered("gradient", grey).swapaxes(0, 1)
        diagonal = xp.minimum(xp.abs(x), xp.abs(y)) * xp.sign(x * y) * 2**0.5
        bins = xp.stack([xp.abs(x) - xp.abs(y), diagonal, xp.abs(y) - xp.abs(x), -diagonal], axis=1)
        store(1, xp.sqrt(xp.maximum(bins, 0)) * (200 * xp.sqrt(gain)))
        for scale in range(GABOR_SCALES):
            squares = self._filtered(f"gabor{scale}", grey) ** 2
            store(
                1 + HOG_BINS + scale * GABOR_ANGLES,
                xp.sqrt(xp.sqrt(squares[:, :GABOR_ANGLES] + squares[:, GABOR_ANGLES:])) * (220 * xp.sqrt(gain)),
            )
        planes = xp.zeros((len(grey), self.count, self.size, self.size), np.uint8)
        for index, radius in enumerate(self.settings.box_radii):
            self.backend.box_means(raw, 0, self.CHANNELS, radius, planes, index * self.CHANNELS)
        return planes


class ShapePlanes(Planes):
    """For an aligned face: gradients, colour, and where each pixel lies against the points' hull."""

    lift = SHAPE_LIFT
    CHANNELS = constants.GRADIENT_PLANES + constants.FACE_PLANES
    BOXED = np.arange(constants.MAGNITUDE_PLANE, constants.GRADIENT_PLANES + 4)  # Magnitude, lumas and colours.

    def __init__(self, backend: Backend, settings: ForestInference) -> None:
        super().__init__(backend, settings)
        self.channels = np.concatenate([np.arange(self.CHANNELS), *[self.BOXED] * len(settings.box_radii)])
        self.radii = np.concatenate([np.zeros(self.CHANNELS, int), np.repeat(settings.box_radii, len(self.BOXED))])
        sides = np.exp(2j * np.pi * np.arange(constants.HULL_SIDES) / constants.HULL_SIDES)
        normals = np.rint(as_pairs(sides) * (1 << constants.HULL_BITS))
        self.normals, self.projector = backend.upload(normals.astype(np.int32)), backend.upload(normals)

    def __call__(self, faces: FaceBatch) -> Array:
        backend, xp, crops = self.backend, self.xp, self.cropper(faces.views, faces.similarities, 3)
        planes = backend.gradient_planes(crops, self.count, self.margin)
        points = as_pairs(self.cells.to_pixels(to_face(faces.similarities, present(faces.points))))
        hulls = whole_numbers((self.projector @ points.swapaxes(1, 2)).max(axis=2), np.int32, xp)
        backend.face_planes(crops, self.normals, hulls, planes)
        for index, radius in enumerate(self.settings.box_radii):
            to = self.CHANNELS + index * len(self.BOXED)
            backend.box_means(planes, int(self.BOXED[0]), len(self.BOXED), radius, planes, to)
        return planes


def make_planes(backend: Backend, settings: ForestInference) -> Planes:
    return (GaborPlanes if settings.planes == "gabor" else ShapePlanes)(backend, settings)
