"""The data sets of the bundled models, and what each is believed in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gpuforest.core.geometry import to_face
from gpuforest.core.schemes import IBUG68
from gpuforest.io.datasets import read_boxed_faces
from gpuforest.training.corpus import BoxedFaces, Corpus, TrainingSample

GUESS_WEIGHT = 0.1  # Of a position from the shape prior, which only keeps an unlabelled point from straying.
# MERL-RAV calls these hidden under a beard. Here a beard is face.
BEARD_POINTS = (*range(2, 15), *IBUG68.regions["mouth"])
# It also leaves out half of a profile's lips. Only the far corner is out of sight.
MIDDLE_LIPS = (50, 51, 52, 56, 57, 58, 61, 62, 63, 65, 66, 67)
# Model-labelled: FairFace's training photos in which a teacher took a beard for a cover.
FULL_BEARDS = frozenset(
    """
    68 149 174 328 474 654 1040 1380 1536 1660 1703 2008 2074 2451 3017 3201 3437 3467 3488 3975 4199 4433 4926 5036
    5451 6442 6560 6619 6645 6910 7000 7166 8074 8206 8698 8801 8910 9811 9845 10101 10223 10403 10998 11830
    """.split()  # noqa: SIM905
)
COARSE_WEIGHT, PROFILE_WEIGHT = 0.8, 0.5
BEARD_EMPHASIS = 10
USUAL_DEVIATION = 0.05  # Of a point from the mean shape, in face units.


@dataclass(frozen=True)
class Source:
    """share: of the faces that are drawn for their points. in_box: as in `BoxedFaces`, for a set without points."""

    folder: str
    share: float
    mask_weight: float = 1.0
    omits_turned_away: bool = False
    in_box: tuple[complex, complex] | None = None


# The sets without points come last, as they do in a corpus.
SOURCES = (
    Source("300w", 0.42),
    Source("merlrav", 0.12, omits_turned_away=True),
    Source("cofw", 0.12),
    Source("lfw", 0.04, mask_weight=0.6),  # Its masks are coarse.
    Source("scenes", 0.0),
    Source("celeba", 0.12, in_box=(0.87, 0.14j)),
    Source("fairface", 0.18, in_box=(1.125, 0j)),
)


def has_full_beard(face: TrainingSample) -> bool:
    return SOURCES[face.source].folder == "fairface" and face.name.partition(".")[0] in FULL_BEARDS


def labelled_files(data: Path) -> list[Path]:
    return [data / source.folder / "train.json" for source in SOURCES if not source.in_box]


def boxed_faces(data: Path) -> list[BoxedFaces]:
    return [
        BoxedFaces(read_boxed_faces(data / source.folder / "train.json"), source.in_box)
        for source in SOURCES
        if source.in_box
    ]


def _amend(corpus: Corpus, amended: Callable[[TrainingSample], TrainingSample]) -> Corpus:
    return replace(corpus, training=[*map(amended, corpus.training)], validation=[*map(amended, corpus.validation)])


def as_believed(corpus: Corpus) -> Corpus:
    """Each mask has its set's weight, and a point that was left out because the head hides it is flagged hidden."""

    def amended(face: TrainingSample) -> TrainingSample:
        source, weights, flags = SOURCES[face.source], face.label_weights, face.flags
        if source.omits_turned_away:
            unknown = np.isin(np.arange(len(flags)), MIDDLE_LIPS) & (weights == 0)
            weights, flags = np.maximum(weights, GUESS_WEIGHT), np.maximum(flags, 0)
            if unknown.any():
                flags = np.where(unknown, face.flags[list(IBUG68.mirror or ())], flags)
        return replace(face, label_weights=weights, flags=flags, mask_weight=source.mask_weight)

    return _amend(corpus, amended)


def with_coarse_masks(corpus: Corpus) -> Corpus:
    """Coarse masks weigh more: people's, and a teacher's of profiles, without which a cheek passes for a hand.

    The forest's mask is too small for their edges to do it much harm.
    """

    def amended(face: TrainingSample) -> TrainingSample:
        least = (PROFILE_WEIGHT if SOURCES[face.source].in_box else 0) if face.guessed_mask else COARSE_WEIGHT
        return replace(face, mask_weight=max(face.mask_weight, least))

    return _amend(corpus, amended)


def without_beard_flags(corpus: Corpus) -> Corpus:
    """Until there are masks to tell a beard from a hand, a flag that may mark either is dropped."""

    def amended(face: TrainingSample) -> TrainingSample:
        doubtful = np.isin(np.arange(len(face.flags)), BEARD_POINTS) & (face.flags == 0) & (face.label_weights == 1)
        return replace(face, flags=np.where(doubtful, np.float32(-1), face.flags))

    return _amend(corpus, amended)


def balanced(corpus: Corpus) -> Corpus:
    """Each set that has points is drawn for its share, whatever its size. Within it, rare faces are drawn more."""

    def rarity(face: TrainingSample) -> float:
        if face.label_weights.min() < 1:  # A guessed shape is unusual most often because it is wrong.
            return BEARD_EMPHASIS if has_full_beard(face) else 1
        return float(np.abs(to_face(face.similarity[None], face.points) - corpus.mean_shape).mean()) / USUAL_DEVIATION

    corpus = _amend(corpus, lambda face: replace(face, emphasis=rarity(face)))
    totals = np.bincount([face.source for face in corpus.training], corpus.by_points())
    shares = [source.share / total if total else 0.0 for source, total in zip(SOURCES, totals, strict=False)]
    return replace(
        corpus, training=[replace(face, emphasis=face.emphasis * shares[face.source]) for face in corpus.training]
    )
