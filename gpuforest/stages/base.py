"""What every stage takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from gpuforest.backend import Backend, Views, get_backend
from gpuforest.core.arrays import Array
from gpuforest.core.errors import ModelFileError
from gpuforest.core.geometry import Crop, rounded_product, similarity_fitter
from gpuforest.core.schemes import Scheme
from gpuforest.core.settings import Section
from gpuforest.nets.inference import Builder, Forward, load_network
from gpuforest.nets.layers import InferenceLayers
from gpuforest.nets.weights import dequantise


class DataSize(NamedTuple):
    """How many faces a run trains on, their points, their width in pixels, and the side of the mask so far."""

    faces: int
    points: int
    face_size: int
    mask_size: int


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
    visibility: (F, L) float32 probabilities.
    fit_logits: (F, 2) log-odds that there is a face, and that the points fit it if so.
    rough_scores: (F,) from 0 to 1, which stand in where no stage gives `fit_logits`.
    """

    views: Views
    similarities: Array
    points: Array | None = None
    visibility: Array | None = None
    mask: Mask | None = None
    fit_logits: Array | None = None
    rough_scores: Array | None = None
    _extras: dict[type, Any] = field(default_factory=dict)

    def offer(self, extra: object) -> None:
        """Leave something else for later stages, in a type that the giver's module defines."""
        self._extras[type(extra)] = extra

    def offered[Extra](self, kind: type[Extra]) -> Extra | None:
        return self._extras.get(kind)


class Cropper:
    """Cuts one view of faces, on a device."""

    def __init__(self, backend: Backend, crop: Crop) -> None:
        self.backend, self.size = backend, crop.size
        self._matrix = backend.upload(crop.matrix().astype(np.complex128))

    def transforms(self, similarities: Array) -> Array:
        """(F, 2) from the crop's pixels to the image's."""
        return rounded_product(similarities, self._matrix)

    def cut(self, views: Views, transforms: Array, channels: int = 3) -> Array:
        """(F, channels, S, S) uint8."""
        return self.backend.crop(views, transforms, self.size, self.size, channels)

    def __call__(self, views: Views, similarities: Array, channels: int = 3) -> Array:
        return self.cut(views, self.transforms(similarities), channels)


class Stage[Inference: Section](ABC):
    """A step of a model. It is built from settings and plain host arrays, which are all that a file keeps of it.

    Its trainer is `train_KIND` in `gpuforest/training/KIND.py`.
    """

    kind: ClassVar[str]
    inference_type: ClassVar[type[Section]]
    """The settings that a model file keeps. One that is added needs a default under which older files act as before."""
    settings_type: ClassVar[type[Section]]
    """Those and the settings of training: the stage's section in `conf/`."""
    adjustable: ClassVar[tuple[str, ...]] = ()
    """The settings of inference that a run may change when it goes on from this stage's arrays."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Fields of `FaceBatch` that must be filled, and kinds of stage that must have run."""
    reads: ClassVar[tuple[str, ...]] = ()
    """Kinds of stage whose extras it reads if they have run, and which so change the shapes of its arrays."""
    learns_from: ClassVar[tuple[str, ...]] = ("points",)
    """The labels that can improve it: "points", "masks" or "flags"."""

    face_bytes: int
    """About how much memory one face needs here, from which the size of a chunk follows."""
    preset: str | None = None
    """The preset for a run that goes on from this stage, if the default one would not suit."""

    def __init__(self, settings: Inference, arrays: Mapping[str, np.ndarray], scheme: Scheme, backend: Backend) -> None:
        kept = {setting.name: getattr(settings, setting.name) for setting in fields(self.inference_type)}
        self.settings = cast(Inference, self.inference_type(**kept))
        self.arrays, self.scheme, self.backend, self.xp = dict(arrays), scheme, backend, backend.xp
        self.mean_shape = self.checked("mean_shape", np.complex64, (len(scheme),))
        if not 0.01 < np.abs(self.mean_shape - self.mean_shape.mean()).max() < 100:
            raise ModelFileError(f"{self.kind}.mean_shape is not of a face's size")
        with backend.active():
            self.fitter = backend.upload(similarity_fitter(self.mean_shape).astype(np.complex128))
            self.prepare()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self.settings, self.arrays, self.scheme, self.backend.name)

    @classmethod
    @abstractmethod
    def gives(cls, settings: Inference) -> tuple[str, ...]:
        """Which of "points", "mask" and "visibility" it fills in."""

    @classmethod
    def mask_size(cls, settings: Inference) -> int:
        """The side of the mask that it makes, or 0 if it makes none of its own."""
        return 0

    @classmethod
    def fault(cls, settings: Inference, known: Set[str]) -> str | None:
        """Why it cannot run when only these fields are filled and these stages have run, if it cannot."""
        missing = [name for name in cls.needs if name not in known]
        return f"{cls.kind} needs {' and '.join(missing)} before it" if missing else None

    @classmethod
    @abstractmethod
    def training_bytes(cls, settings: Any, data: DataSize) -> float:
        """About how much memory its trainer needs, besides the faces."""

    @abstractmethod
    def prepare(self) -> None:
        """Check the arrays, and put what `apply` needs on the device."""

    @abstractmethod
    def apply(self, faces: FaceBatch) -> None: ...

    def move(self, faces: FaceBatch, points: Array) -> None:
        faces.points, faces.similarities = points, rounded_product(points, self.fitter)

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


def _rebuilt(kind: type[Stage], settings: Section, arrays: Any, scheme: Scheme, device: str) -> Stage:
    return kind(settings, arrays, scheme, get_backend(device))


class CalibratedStage[Inference: Section](Stage[Inference]):
    """A stage whose convolutions can run in 8 bits, once training has measured the ranges of their outputs."""

    eight_bit = True
    cropper: Cropper
    """Gives the network's input."""

    @abstractmethod
    def build(self, ops: InferenceLayers) -> Forward: ...


def soft_logits(probabilities: Array, xp: Any) -> Array:
    """Log-odds that stay finite at 0 and 1."""
    return xp.log((probabilities + 0.01) / (1.01 - probabilities))
