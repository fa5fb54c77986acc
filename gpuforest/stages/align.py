"""The align stage: rounds of regression from gradient orientations at the current points.

Its sums are exact (see `nets.exact`) and its geometry is in float64, so that all devices agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.backend.constants import ORIENTATIONS
from gpuforest.core.arrays import Array, as_complex, as_pairs, present
from gpuforest.core.geometry import Crop, spread_points, square_grid, to_face, to_image
from gpuforest.core.settings import ExampleSettings, Section, between
from gpuforest.nets.inference import Forward, load_exact_network
from gpuforest.nets.layers import InferenceLayers, point_network
from gpuforest.stages.base import Cropper, DataSize, FaceBatch, Stage

FIT_FACE_SIZE, FIT_POINTS, FIT_WIDTH = 44, 32, 96
SHAPE_GAIN = 8.0  # Brings a point's distance from the mean shape to about 1.
STEP_PIXELS = 2.0  # An output of 1 moves a point this far in the round's crop.


@dataclass(kw_only=True)
class AlignInference(Section):
    face_sizes: list[int] = between(12, 256)
    points_read: list[int] = between(3, 10_000)
    point_width: int = between(1, 256)
    width: int = between(8, 4096)

    def check(self) -> None:
        if not 0 < len(self.face_sizes) == len(self.points_read) <= 32:
            self.refuse("face_sizes and points_read need one entry for each of 1 to 32 rounds")


@dataclass(kw_only=True)
class AlignSettings(ExampleSettings, AlignInference):
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    starts: int = between(1, 100)
    epochs: float = between(0.01, 1000)


class Reading(NamedTuple):
    """features: (F, P, 72) whole numbers to 255. shape: (F, 2 L), the points' offsets from the mean shape."""

    features: Array
    shape: Array


class Reader:
    """Crops faces upright at one size, and reads a 3x3 grid of orientations at some of their points."""

    def __init__(self, backend: Backend, mean_shape: np.ndarray, face_size: int, points_read: int) -> None:
        self.backend = backend
        extent = 2 * max(np.abs(mean_shape.real).max(), np.abs(mean_shape.imag).max()) + 0.15
        self.crop = Crop(2 * min(round(extent * face_size / 2) + 7, 512), face_size)
        self.cells = self.crop.shrunk(2)
        self.cropper, self.mean_shape = Cropper(backend, self.crop), backend.upload(mean_shape)
        self.chosen = backend.upload(spread_points(mean_shape, points_read))
        self.grid = backend.upload(as_pairs(square_grid(3, 2)).astype(np.int32))

    def __call__(self, views: Views, similarities: Array, points: Array) -> Reading:
        backend, units = self.backend, to_face(similarities, points)
        planes = backend.gradient_planes(self.cropper(views, similarities, 1))
        positions = self.cells.to_pixels(units.take(self.chosen, axis=1))
        shape = as_pairs((units - self.mean_shape) * SHAPE_GAIN).reshape(len(similarities), -1)
        return Reading(backend.gather(planes, ORIENTATIONS, positions, self.grid), shape)

    def stepped(self, similarities: Array, points: Array, steps: Array) -> Array:
        """The points after a network's (F, 2 L) steps."""
        return points + as_complex(steps.reshape(len(steps), -1, 2)) * (
            similarities[:, :1] * (STEP_PIXELS / self.crop.face)
        )

    def steps_to(self, similarities: Array, points: Array, targets: Array) -> Array:
        """The (F, L, 2) steps that would take the points to their targets."""
        return as_pairs((targets - points) / (similarities[:, :1] * (STEP_PIXELS / self.crop.face)))


def round_network(ops: InferenceLayers, settings: AlignInference, number: int, reading: Reading) -> Array:
    """(F, 2 L) steps for the points."""
    widths = (settings.point_width, settings.width, reading.shape.shape[1])
    return point_network(ops, f"round{number}", reading.features, reading.shape, *widths)


def fit_network(ops: InferenceLayers, settings: AlignInference, reading: Reading) -> Array:
    """(F, 2) log-odds that there is a face, and that the points fit it if so."""
    return point_network(ops, "fit", reading.features, reading.shape, settings.point_width, FIT_WIDTH, 2)


class Align(Stage[AlignInference]):
    kind = "align"
    inference_type, settings_type = AlignInference, AlignSettings
    face_bytes = 128 << 10

    @classmethod
    def gives(cls, settings: AlignInference) -> tuple[str, ...]:
        return ("points",)

    @classmethod
    def training_bytes(cls, settings: AlignSettings, data: DataSize) -> float:
        image = (2 * min(data.face_size, max(settings.face_sizes))) ** 2
        reading = 72 * min(data.points, max(settings.points_read)) + 80 * data.points
        return settings.example_count(data.faces) * (1.5 * image + settings.starts * reading)

    def prepare(self) -> None:
        sizes = zip(self.settings.face_sizes, self.settings.points_read, strict=True)
        self.readers = [Reader(self.backend, self.mean_shape, *size) for size in sizes]
        self.fit_reader = Reader(self.backend, self.mean_shape, FIT_FACE_SIZE, FIT_POINTS)
        self.rounds = [
            self._network(f"round{number}", partial(round_network, settings=self.settings, number=number))
            for number in range(len(self.readers))
        ]
        self.fit = self._network("fit", partial(fit_network, settings=self.settings))

    def _network(self, name: str, network: Callable[..., Array]) -> Forward:
        own = {key: array for key, array in self.arrays.items() if key.startswith(f"{name}.")}
        return load_exact_network(self.backend, own, lambda ops: lambda *read: [network(ops, reading=Reading(*read))])

    def apply(self, faces: FaceBatch) -> None:
        self.run_rounds(faces, len(self.readers))
        (faces.fit_logits,) = self.fit(*self.fit_reader(faces.views, faces.similarities, present(faces.points)))

    def run_rounds(self, faces: FaceBatch, count: int) -> None:
        similarities = faces.similarities.astype(np.complex128)
        points = to_image(similarities, self.fit_reader.mean_shape)
        for reader, forward in zip(self.readers[:count], self.rounds, strict=False):
            (steps,) = forward(*reader(faces.views, similarities, points))
            points = reader.stepped(similarities, points, steps)
            similarities = points @ self.fitter
        faces.points, faces.similarities = points.astype(np.complex64), similarities.astype(np.complex64)
