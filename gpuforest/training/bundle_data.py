"""The data sets of the bundled models, and what each is believed in."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpuforest.core.schemes import IBUG68
from gpuforest.io.datasets import read_boxed_faces
from gpuforest.training.corpus import BoxedFaces, Corpus, TrainingSample

GUESS_WEIGHT = 0.1  # Of a position from the shape prior, which only keeps an unlabelled point from straying.
# MERL-RAV calls these hidden under a beard. Here a beard is face.
BEARD_POINTS = (*range(2, 15), *IBUG68.regions["mouth"])


@dataclass(frozen=True)
class Source:
    """share: of the faces that are drawn for their points. in_box: as in `BoxedFaces`, for a set without points."""

    folder: str
    share: float
    mask_weight: float = 1.0
    omits_turned_away: bool = False
    often_covered: bool = False
    in_box: tuple[complex, complex] | None = None


# The sets without points come last, as they do in a corpus.
SOURCES = (
    Source("300w", 0.38),
    Source("merlrav", 0.11, omits_turned_away=True),
    Source("cofw", 0.13, often_covered=True),
    Source("lfw", 0.04, mask_weight=0.3),  # Its masks are coarse.
    Source("scenes", 0.0),
    Source("celeba", 0.15, in_box=(0.87, 0.14j)),
    Source("fairface", 0.19, in_box=(1.125, 0j)),
)


OFTEN_COVERED = {number for number, source in enumerate(SOURCES) if source.often_covered}


def labelled_files(data: Path) -> list[Path]:
    return [data / source.folder / "train.json" for source in SOURCES if not source.in_box]


def boxed_faces(data: Path) -> list[BoxedFaces]:
    return [
        BoxedFaces(read_boxed_faces(data / source.folder / "train.json"), source.in_box)
        for source in SOURCES
        if source.in_box
    ]


def as_believed(corpus: Corpus) -> Corpus:
    """Each mask has its set's weight, and a point that was left out because the head hides it is flagged hidden."""

    def amended(face: TrainingSample) -> TrainingSample:
        source, weights, flags = SOURCES[face.source], face.label_weights, face.flags
        if source.omits_turned_away:
            weights, flags = np.maximum(weights, GUESS_WEIGHT), np.maximum(flags, 0)
        return replace(face, label_weights=weights, flags=flags, mask_weight=source.mask_weight)

    return replace(corpus, training=[*map(amended, corpus.training)], validation=[*map(amended, corpus.validation)])


def without_beard_flags(corpus: Corpus) -> Corpus:
    """Until there are masks to tell a beard from a hand, a flag that may mark either is dropped."""

    def amended(face: TrainingSample) -> TrainingSample:
        doubtful = np.isin(np.arange(len(face.flags)), BEARD_POINTS) & (face.flags == 0) & (face.label_weights == 1)
        return replace(face, flags=np.where(doubtful, np.float32(-1), face.flags))

    return replace(corpus, training=[*map(amended, corpus.training)], validation=[*map(amended, corpus.validation)])


def balanced(corpus: Corpus) -> Corpus:
    """Each set that has points is drawn for its share, whatever its size."""
    totals = np.bincount([face.source for face in corpus.training], corpus.by_points())
    emphases = [source.share / total if total else 0.0 for source, total in zip(SOURCES, totals, strict=False)]
    return replace(corpus, training=[replace(face, emphasis=emphases[face.source]) for face in corpus.training])
