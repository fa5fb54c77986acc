"""What the trainer of each stage works with."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.io.atomic import atomic_write
from gpuforest.stages.base import Stage
from gpuforest.training.augmentation import Augmenter
from gpuforest.training.corpus import Corpus, TrainingSample, draw
from gpuforest.training.descent import Learner

Arrays = dict[str, np.ndarray]


@dataclass
class Job:
    """`stages` are those trained so far, `start` is the stage being adapted, and `folder` holds checkpoints.

    onward: `start` learnt from data like this, so it is trained on at nearly the full rate, not adapted with care.
    """

    backend: Backend
    corpus: Corpus
    augmenter: Augmenter
    seed: int
    folder: Path
    face_size: int
    stages: list[Stage] = field(default_factory=list)
    start: Stage | None = None
    onward: bool = False

    def random(self, *keys: str | int) -> np.random.Generator:
        """A stream of its own for each piece of work, so that a resumed run draws what an unbroken one does."""
        numbers = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys]
        return np.random.default_rng([self.seed, len(numbers), *numbers])

    def draw(self, count: int, probabilities: np.ndarray, random: np.random.Generator) -> list[TrainingSample]:
        return draw(self.corpus.training, count, probabilities, random)

    def learner(self, name: str) -> Learner:
        return Learner(self.backend, self.random(name), self.start.weights() if self.start else None)

    def checking_faces(self) -> list[TrainingSample]:
        """The validation slice, or some training faces when nothing was held out."""
        return self.corpus.validation or self.corpus.training[:: len(self.corpus.training) // 300 + 1]

    @property
    def checking_name(self) -> str:
        """What to call a figure on the `checking_faces`."""
        return "validation" if self.corpus.validation else "training"

    def view(self, images: np.ndarray) -> Views:
        """Views of a host stack of (N, H, W, 3) pictures, or of (N, H, W) grey ones."""
        xp, (count, height, width) = self.backend.xp, images.shape[:3]
        stack = self.backend.upload(images)
        if stack.ndim == 3:
            stack = xp.broadcast_to(stack[..., None], (*stack.shape, 3))
        whole = self.backend.upload(np.tile(np.array([0, 0, width - 1, height - 1], np.int64), (count, 1)))
        return self.backend.view_stack(stack, xp.arange(count, dtype=np.int64), whole)

    def save(self, name: str, arrays: Arrays) -> Arrays:
        write_arrays(self.folder / f"{name}.npz", arrays)
        return arrays

    def saved(self, name: str) -> Arrays | None:
        path = self.folder / f"{name}.npz"
        return read_arrays(path) if path.exists() else None


def write_arrays(path: Path, arrays: Arrays, compress: bool = False) -> None:
    with atomic_write(path) as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def similarities_of(faces: Sequence[TrainingSample]) -> np.ndarray:
    return np.array([face.similarity for face in faces])


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
