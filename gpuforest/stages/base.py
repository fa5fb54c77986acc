"""What every stage takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.core.arrays import Array
from gpuforest.core.errors import ModelFileError
from gpuforest.core.geometry import similarity_fitter
from gpuforest.core.schemes import Scheme
from gpuforest.core.settings import Section
from gpuforest.nets.inference import Builder, Forward, load_network
from gpuforest.nets.layers import InferenceLayers
from gpuforest.nets.weights import dequantise


@dataclass
class Mask:
    """(F, S, S) probabilities of visible face (float32, or uint8 to 255), and their (F, 2) transforms."""

    values: Array
    transforms: Array


@dataclass
class FaceBatch:
    """Faces on their way through the stages. Each stage fills in or improves some fields.

    similarities: (F, 2) complex64, of the points once there are any, and of the boxes before.
    points: (F, L) complex64 in the source image.
    fit_logits: (F, 2) log-odds that there is a face, and that the points fit it if so.
    movement: (F, L) how far GlomFace moved each point, in face units.
    planes: (F, P, S, S) uint8 that the forest read, in the transform of `mask`.
    vote_mass: (F, L, 2) float32 weight of the forest's votes near each point, before and after the mask's gate.
    trunk_mask, trunk_visibility: GlomFace's own opinions, both in log-odds.
    """

    views: Views
    similarities: Array
    points: Array = None
    fit_logits: Array = None
    movement: Array = None
    visibility: Array = None
    mask: Mask | None = None
    planes: Array = None
    vote_mass: Array = None
    trunk_mask: Mask | None = None
    trunk_visibility: Array = None


class Stage(ABC):
    """A step of a model. It is built from plain host arrays, which are all that a model file keeps of it."""

    kind: ClassVar[str]
    settings_type: ClassVar[type[Section]]
    face_bytes: int
    """About how much memory one face needs here, from which the size of a chunk follows."""

    def __init__(self, settings: Any, arrays: Mapping[str, np.ndarray], scheme: Scheme, backend: Backend) -> None:
        self.settings, self.arrays, self.scheme, self.backend = settings, dict(arrays), scheme, backend
        self.xp = backend.xp
        self.mean_shape = self.checked("mean_shape", np.complex64, (len(scheme),))
        if not 0.01 < np.abs(self.mean_shape - self.mean_shape.mean()).max() < 100:
            raise ModelFileError(f"{self.kind}.mean_shape is not of a face's size")
        self.fitter = backend.upload(similarity_fitter(self.mean_shape))
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Check the arrays, and put what `apply` needs on the device."""

    @abstractmethod
    def apply(self, faces: FaceBatch) -> None: ...

    def move(self, faces: FaceBatch, points: Array) -> None:
        faces.points, faces.similarities = points, points @ self.fitter

    def weights(self) -> dict[str, Array]:
        """The networks' weights, as float32 on the device."""
        return {name: self.backend.upload(array) for name, array in dequantise(self.arrays).items()}

    def network(self, build: Builder) -> Forward:
        return load_network(self.backend, self.arrays, build)

    def checked(
        self, name: str, dtype: type, shape: tuple[int | None, ...], limits: tuple[float, float] | None = None
    ) -> np.ndarray:
        """A stored array, which must have this type, this shape (None is any length) and values within limits."""
        array = self.arrays.get(name)
        if array is None:
            raise ModelFileError(f"its {self.kind} stage has no array {name!r}")
        fits = array.ndim == len(shape) and all(
            want in (None, got) for want, got in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise ModelFileError(
                f"{self.kind}.{name} is {array.dtype} {array.shape}; expected {np.dtype(dtype)} {shape}"
            )
        if limits and array.size and not limits[0] <= array.min() <= array.max() <= limits[1]:
            raise ModelFileError(
                f"{self.kind}.{name} runs from {array.min()} to {array.max()}; expected {limits[0]} to {limits[1]}"
            )
        return array


class CalibratedStage(Stage):
    """A stage whose convolutions can run in 8 bits, once training has measured the ranges of their outputs."""

    eight_bit = True

    @abstractmethod
    def crops(self, faces: FaceBatch) -> Array:
        """The network's input."""

    @abstractmethod
    def build(self, ops: InferenceLayers) -> Forward: ...


def sigmoid(logits: Array, xp: Any) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * logits)
