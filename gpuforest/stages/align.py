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
from gpuforest.core.arrays import Array, as_pairs, present
from gpuforest.core.geometry import Crop, rounded_product, spread_points, square_grid, to_face, to_image
from gpuforest.core.settings import ExampleSettings, Section, between
from gpuforest.nets.inference import Forward, load_exact_network
from gpuforest.nets.layers import InferenceLayers, point_network
from gpuforest.stages.base import Cropper, DataSize, FaceBatch, Stage

FIT_FACE_SIZE, FIT_POINTS = 44, 32  # What the scores read, where they do not share the last round's reading.
FIT_POINT_WIDTH, FIT_WIDTH = 8, 96
SHAPE_GAIN = 8.0  # Brings a point's distance from the mean shape to about 1.
STEP_PIXELS = 2.0  # An output of 1 moves a point this far in the round's crop.


@dataclass(kw_only=True)
class AlignInference(Section):
    face_sizes: list[int] = between(12, 256)
    points_read: list[int] = between(3, 10_000)
    point_width: int = between(1, 256)
    width: int = between(8, 4096)
    share_planes: bool = False
    visibility: bool = False

    def check(self) -> None:
        if not 0 < len(self.face_sizes) == len(self.points_read) <= 32:
            self.refuse("face_sizes and points_read need one entry for each of 1 to 32 rounds")

    def crops_anew(self, number: int) -> bool:
        """Whether this round cuts planes of its own."""
        return not (self.share_planes and number and self.face_sizes[number] == self.face_sizes[number - 1])


@dataclass(kw_only=True)
class AlignSettings(ExampleSettings, AlignInference):
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    starts: int = between(1, 100)
    pools: int = between(1, 32)
    epochs: float = between(0.01, 1000)


@dataclass(frozen=True)
class AlignExtras:
    """visibility: (F, L) log-odds, by the shape and the gradients at the points. No mask can show a turned head."""

    visibility: Array


class Reading(NamedTuple):
    """features: (F, P, 72) whole numbers to 255. shape: (F, 2 L), the points' offsets from the mean shape."""

    features: Array
    shape: Array


class Reader:
    """Crops faces upright at one size, and reads a 3x3 grid of orientations at some of their points."""

    def __init__(self, backend: Backend, mean_shape: np.ndarray, face_size: int, points_read: int) -> None:
        self.backend, upload = backend, backend.upload
        extent = 2 * max(np.abs(mean_shape.real).max(), np.abs(mean_shape.imag).max()) + 0.15
        self.crop = Crop(2 * min(round(extent * face_size / 2) + 7, 512), face_size)
        self.cropper, cells = Cropper(backend, self.crop), self.crop.shrunk(2)
        self.chosen = upload(spread_points(mean_shape, points_read)) if points_read < len(mean_shape) else None
        self.grid = upload(as_pairs(square_grid(3, 2)).astype(np.int32))
        # One product and one sum give both the points' cells and their offsets from the mean shape.
        self.gains = upload(np.array([cells.face, SHAPE_GAIN], np.complex128).reshape(2, 1, 1))
        self.origins = upload(np.stack([np.full(len(mean_shape), cells.centre), -SHAPE_GAIN * mean_shape])[:, None])
        self.step = upload(np.array([STEP_PIXELS / face_size], np.complex128))

    def planes(self, views: Views, similarities: Array) -> Array:
        return self.backend.gradient_planes(self.cropper(views, similarities, 1))

    def read(self, planes: Array, units: Array) -> Reading:
        """units: (F, L) points, in the face units of the similarities that the planes were cut by."""
        both = (self.gains * units + self.origins).astype(np.complex64)
        positions = both[0] if self.chosen is None else both[0].take(self.chosen, axis=1)
        return Reading(self.backend.gather(planes, ORIENTATIONS, positions, self.grid), both[1].view(np.float32))


class Estimate(NamedTuple):
    """(F, 2) similarities that the last planes were cut by, and (F, L) points in their face units. Both complex128."""

    similarities: Array
    units: Array

    def points(self) -> Array:
        return to_image(self.similarities, self.units)

    def upright(self, fitter: Array) -> "Estimate":
        """The same points, in the similarities that fit them."""
        points = self.points()
        similarities = points @ fitter
        return Estimate(similarities, to_face(similarities, points))


def round_network(ops: InferenceLayers, settings: AlignInference, number: int, reading: Reading) -> Array:
    """(F, 2 L) steps for the points."""
    widths = (settings.point_width, settings.width, reading.shape.shape[1])
    return point_network(ops, f"round{number}", reading.features, reading.shape, *widths)


def fit_network(ops: InferenceLayers, settings: AlignInference, reading: Reading) -> Array:
    """(F, 2) log-odds that there is a face, and that the points fit it if so. With `visibility`, L more follow."""
    outputs = 2 + settings.visibility * reading.shape.shape[1] // 2
    return point_network(ops, "fit", reading.features, reading.shape, FIT_POINT_WIDTH, FIT_WIDTH, outputs)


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
        settings = self.settings
        sizes = zip(settings.face_sizes, settings.points_read, strict=True)
        self.readers = [Reader(self.backend, self.mean_shape, *size) for size in sizes]
        self.fit_reader = Reader(self.backend, self.mean_shape, FIT_FACE_SIZE, FIT_POINTS)
        self.first_units = self.backend.upload(self.mean_shape.astype(np.complex128))
        self.rounds = [
            self._network(f"round{number}", partial(round_network, settings=settings, number=number))
            for number in range(len(self.readers))
        ]
        self.fit = self._network("fit", partial(fit_network, settings=settings))

    def _network(self, name: str, network: Callable[..., Array]) -> Forward:
        own = {key: array for key, array in self.arrays.items() if key.startswith(f"{name}.")}
        return load_exact_network(self.backend, own, lambda ops: lambda *read: [network(ops, reading=Reading(*read))])

    def apply(self, faces: FaceBatch) -> None:
        (logits,) = self.fit(*self.fit_points(faces))
        faces.fit_logits = logits[:, :2]
        if self.settings.visibility:
            faces.offer(AlignExtras(logits[:, 2:]))

    def fit_points(self, faces: FaceBatch) -> Reading:
        """Run all rounds. Gives the reading that the points' fit is scored by."""
        estimate, reading = self.run_rounds(faces.views, faces.similarities, len(self.readers))
        points = estimate.points()
        faces.points, faces.similarities = points.astype(np.complex64), rounded_product(points, self.fitter)
        if self.settings.share_planes:
            return present(reading)
        planes = self.fit_reader.planes(faces.views, faces.similarities)
        return self.fit_reader.read(planes, to_face(faces.similarities, faces.points))

    def run_rounds(self, views: Views, starts: Array, count: int) -> tuple[Estimate, Reading | None]:
        """The estimate after the first rounds from (F, 2) similarities, and what the last of those read."""
        units = self.xp.broadcast_to(self.first_units, (len(starts), len(self.first_units)))
        estimate, reading = Estimate(starts.astype(np.complex128), units), None
        for number, reader in enumerate(self.readers[:count]):
            if self.settings.crops_anew(number):
                estimate = estimate.upright(self.fitter) if number else estimate
                planes = reader.planes(views, estimate.similarities)
            reading = reader.read(planes, estimate.units)
            (steps,) = self.rounds[number](*reading)
            estimate = Estimate(estimate.similarities, estimate.units + steps.view(np.complex64) * reader.step)
        return estimate, reading
