"""What a job is to do, and what passes between it and its workers."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from operator import add
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gpuforest.batch.files import OwnFile
from gpuforest.batch.inputs import Input
from gpuforest.batch.picture import Product
from gpuforest.core.schemes import Scheme
from gpuforest.io.inputs import DEFAULT_MIN_SIZE
from gpuforest.model import Model


@dataclass(frozen=True)
class Job:
    """`base` is the folder from which relative paths start, as a worker's own may be another."""

    output: Path
    boxes: Path | None = None
    cropped: bool = False
    products: tuple[Product, ...] = ()
    formats: tuple[str, ...] = ()
    min_size: int = DEFAULT_MIN_SIZE
    min_score: float | None = None
    max_faces: int | None = None
    rolls: str = "auto"
    detect_every: int = 10
    smooth: bool = True
    base: Path = field(default_factory=Path.cwd)

    @property
    def folder(self) -> Path:
        return self.base / self.output

    @property
    def detection(self) -> dict[str, Any]:
        """The options for `Model.predict` and for a tracker."""
        return {name: getattr(self, name) for name in ("min_size", "min_score", "max_faces", "rolls")}


@dataclass(frozen=True)
class ModelFacts:
    """What the process that writes the results needs to know of a model that may be loaded elsewhere."""

    fingerprint: str
    scheme: Scheme
    has_masks: bool
    batch_size: int
    device: str

    @classmethod
    def of(cls, model: Model) -> "ModelFacts":
        return cls(model.fingerprint, model.scheme, model.has_masks, model.batch_size, model.backend.describe())


class Tally(NamedTuple):
    inputs: int = 0
    images: int = 0
    frames: int = 0
    faces: int = 0
    failures: int = 0

    def plus(self, other: Iterable[int]) -> "Tally":
        return Tally(*map(add, self, other))


@dataclass(frozen=True)
class Result:
    """All that came of one input. Its files are drafts, and so are a video's `lines`, which can outgrow memory.

    digest: of the input's contents. checkpoints: the name of the folder that holds a video's.
    """

    item: Input
    lines: bytes | Path
    tally: Tally
    files: list[OwnFile] = field(default_factory=list)
    digest: str = ""
    error: str | None = None
    checkpoints: str | None = None


class Engine(Protocol):
    """Where the chunks of a job are worked on: threads here, or a cluster."""

    @property
    def facts(self) -> ModelFacts: ...

    def run(self, job: Job, chunks: Iterable[list[Input]]) -> Generator[list[Result]]:
        """Each chunk's results, in order."""
