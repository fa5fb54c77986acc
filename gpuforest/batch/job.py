"""What a run of `gpuforest predict` is to do, and what passes between it and its workers."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gpuforest.batch.inputs import Input
from gpuforest.batch.output import Tally
from gpuforest.core.schemes import Scheme

if TYPE_CHECKING:
    from gpuforest.model import Model


@dataclass(frozen=True)
class Job:
    """`base` is the folder from which relative paths start, as a worker's own may be another."""

    output: Path
    boxes: Path | None = None
    cropped: bool = False
    masks: bool = False
    overlays: bool = False
    formats: tuple[str, ...] = ()
    min_size: int = 32
    detect_every: int = 10
    smooth: bool = True
    base: Path = field(default_factory=Path.cwd)


@dataclass(frozen=True)
class ModelFacts:
    """What the process that writes the results needs to know of a model that may be loaded elsewhere."""

    fingerprint: str
    scheme: Scheme
    has_masks: bool
    batch_size: int
    device: str

    @classmethod
    def of(cls, model: "Model") -> "ModelFacts":
        return cls(model.fingerprint, model.scheme, model.has_masks, model.batch_size, model.backend.describe())


@dataclass(frozen=True)
class Done:
    """A finished chunk. A video's `lines` can outgrow memory, so they come as a scratch file."""

    digest: str
    lines: bytes | Path
    tally: Tally
    errors: list[str]


class Engine(Protocol):
    """Where the chunks of a job are worked on: threads here, or a cluster."""

    @property
    def facts(self) -> ModelFacts: ...

    def run(self, job: Job, chunks: Iterable[list[Input]]) -> Generator[Done, None, None]:
        """Each chunk's result, in order."""
