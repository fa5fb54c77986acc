"""The faces of several data sets, cut out of their photos and brought into one point scheme."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import box_similarities, similarity_fitter, to_image
from gpuforest.core.progress import progress
from gpuforest.core.schemes import Scheme
from gpuforest.core.settings import DataSettings
from gpuforest.io.datasets import Background, Dataset, Sample
from gpuforest.io.images import read_image
from gpuforest.training.eyelids import eyes_of, is_shut
from gpuforest.training.shapes import ShapePrior, mean_shape

logger = logging.getLogger(__name__)

SAMPLE_SPAN = 2.2  # Faces of surroundings that are kept.
FOREIGN_WEIGHT = 0.5  # Other schemes place a point of the same name a little differently.
FEWEST_POINTS = 3
BLINK_EMPHASIS = 4


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """One face with its surroundings. Positions are complex64 pixels of `image`.

    points: (L,), with the likeliest position where there is no label.
    label_weights: (L,) float32 weight of each position; 0 where there is no label.
    flags: (L,) float32: 1 flagged visible, 0 flagged hidden, -1 not flagged. A model's flags lie between 0 and 1.
    similarity, box: (2,) similarities of the points and of the data set's box.
    mask: (H, W) uint8, 255 on visible face.
    source: the index of its data set in the run. name: its photo and box, which tell it from that set's other faces.
    mask_weight: how far its mask is believed, up to 1. emphasis: how much more often than others it is drawn.
    guessed_mask: a model made the mask.
    """

    image: np.ndarray
    mask: np.ndarray | None
    points: np.ndarray
    label_weights: np.ndarray
    flags: np.ndarray
    similarity: np.ndarray
    box: np.ndarray
    source: int
    name: str = ""
    mask_weight: float = 1.0
    emphasis: float = 1.0
    guessed_mask: bool = False


@dataclass(frozen=True)
class BoxedFaces:
    """Faces without points, and the usual (2,) similarity from their face units to those of their boxes."""

    samples: list[Sample]
    in_box: tuple[complex, complex]


@dataclass(frozen=True)
class Corpus:
    """`training` and `validation` faces; `held_out` is the latter as their data sets give them."""

    scheme: Scheme
    mean_shape: np.ndarray
    training: list[TrainingSample]
    validation: list[TrainingSample]
    held_out: list[Dataset]
    backgrounds: list[Background]

    def digest(self) -> str:
        """Changes when the training faces do, so that a checkpoint is never resumed on other data."""
        digest = hashlib.sha256(repr((self.scheme, [photo.image.name for photo in self.backgrounds])).encode())
        for face in self.training + self.validation:
            for array in (face.image, face.mask, face.points, face.label_weights, face.flags, face.box):
                digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()

    def by_points(self) -> np.ndarray:
        """The probability of drawing each training face, where points are to be learnt."""
        return self._point_probabilities

    @cached_property
    def _point_probabilities(self) -> np.ndarray:
        eyes = eyes_of(self.scheme)

        def weight(face: TrainingSample) -> float:
            blinks = bool(eyes) and all(is_shut(face.points[eye], face.similarity[0]) for eye in eyes)
            return face.label_weights.mean(dtype=np.float64) ** 0.5 * face.emphasis * (BLINK_EMPHASIS if blinks else 1)

        weights = np.array([weight(face) for face in self.training])
        return weights / weights.sum()

    def by_labels(self, flags: bool = False) -> np.ndarray:
        return label_probabilities(self.training, flags)


def label_probabilities(faces: Sequence[TrainingSample], flags: bool = False) -> np.ndarray:
    """Probabilities that give each data set's masked (or flagged) faces a share by their weight; even if none are."""
    labelled = np.array([face.mask is not None or (flags and face.flags.max() >= 0) for face in faces])
    if not labelled.any():
        return np.full(len(labelled), 1 / len(labelled))
    sources = np.array([face.source for face in faces])
    weights = labelled / np.maximum(np.bincount(sources, labelled), 1)[sources]
    weights *= [face.mask_weight**2 for face in faces]
    return weights / weights.sum()


def draw[Item](faces: Sequence[Item], count: int, probabilities: np.ndarray, random: np.random.Generator) -> list[Item]:
    """Faces in random order, each as often as its probability says, give or take one."""
    marks = (np.arange(count) + random.random()) / count
    order = random.permutation(len(probabilities))
    picks = order[
        np.minimum(np.searchsorted(np.cumsum(probabilities[order]), marks, side="right"), len(probabilities) - 1)
    ]
    return [faces[index] for index in random.permutation(picks)]


def leading_scheme(datasets: Sequence[Dataset]) -> Scheme:
    """The scheme with the most points: the others teach it through the point names that they share."""
    schemes = [dataset.scheme for dataset in datasets if dataset.scheme is not None and dataset.samples]
    if not schemes:
        raise InputError(f"there are no faces with points in {', '.join(str(data.path) for data in datasets)}")
    return max(schemes, key=len)


def load_corpus(
    datasets: Sequence[Dataset],
    scheme: Scheme,
    settings: DataSettings,
    seed: int,
    mean: np.ndarray | None = None,
    boxed: Sequence[BoxedFaces] = (),
) -> Corpus:
    """`mean` is the mean shape of a model that is being adapted; else it comes from the data.

    The `boxed` sets follow the others as sources. The mean shape stands in for their points, with no weight.
    """
    chosen: list[tuple[Sample, int, bool]] = []
    held_out = []
    for source, dataset in enumerate(datasets):
        if dataset.samples:
            training, validation = _split(_translated(dataset, scheme), settings, np.random.default_rng([seed, source]))
            chosen += [(sample, source, False) for sample, _ in training]
            chosen += [(sample, source, True) for sample, _ in validation]
            held_out += [replace(dataset, samples=[given for _, given in validation], backgrounds=[])] * bool(
                validation
            )
    native = [data.scheme is not None and data.scheme.names == scheme.names for data in datasets]
    shown = [(sample, source) for sample, source, held in chosen if not held and (native[source] or not any(native))]
    if not shown:
        raise InputError(f"no face has {FEWEST_POINTS} or more labelled points")
    shapes = as_complex(np.array([sample.points for sample, _ in shown]))
    if mean is None:
        # The first data set gives the convention for boxes. The others' boxes are taken as poorer detections.
        first = np.array([source == shown[0][1] for _, source in shown])
        first |= np.isnan(shapes[first]).all(axis=0).any()
        mean = mean_shape(shapes[first], box_similarities(np.array([sample.box for sample, _ in shown]))[first], scheme)
    prior, fitter = ShapePrior(mean, shapes), similarity_fitter(mean)

    for source, faces in enumerate(boxed, len(datasets)):
        sides = _split([(sample, sample) for sample in faces.samples], settings, np.random.default_rng([seed, source]))
        chosen += [(sample, source, bool(held)) for held, side in enumerate(sides) for sample, _ in side]

    def labels(sample: Sample, source: int) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest points in the photo, and their weights."""
        if source >= len(datasets):
            step, origin = boxed[source - len(datasets)].in_box
            return to_image(box_similarities(sample.box[None]), step * mean + origin)[0], np.zeros(
                len(mean), np.float32
            )
        points = as_complex(sample.points)
        return prior.complete(points), ~np.isnan(points) * np.float32(1 if native[source] else FOREIGN_WEIGHT)

    def cut_photo(faces: list[tuple[Sample, int, bool]]) -> list[tuple[TrainingSample, bool]]:
        photo = read_image(faces[0][0].image)
        return [
            (_cut(photo, sample, source, *labels(sample, source), fitter, settings.face_size), held)
            for sample, source, held in faces
        ]

    photos = [list(faces) for _, faces in groupby(chosen, lambda face: face[0].image)]
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        cut = [face for faces in progress(pool.map(cut_photo, photos), "Loading", len(photos)) for face in faces]
    training_faces, validation_faces = ([face for face, held in cut if held == side] for side in (False, True))
    backgrounds = [photo for dataset in datasets for photo in dataset.backgrounds]
    return Corpus(scheme, mean, training_faces, validation_faces, held_out, backgrounds)


def _translated(dataset: Dataset, scheme: Scheme) -> list[tuple[Sample, Sample]]:
    """Each usable sample with its points in the order of `scheme`, and as it was given."""
    assert dataset.scheme is not None
    places = {name: index for index, name in enumerate(dataset.scheme.names)}
    order = np.array([places.get(name, -1) for name in scheme.names])
    if (order >= 0).sum() < FEWEST_POINTS:
        raise InputError(
            f"{dataset.path} ({len(dataset.scheme)} points) shares fewer than {FEWEST_POINTS} point names with the "
            f"scheme being trained ({scheme.name}, {len(scheme)} points); give matching points the same names, or "
            "with --init accurate set data.own_points=true"
        )
    pairs = []
    for sample in dataset.samples:
        points = np.where(order[:, None] >= 0, sample.points[order], np.float32("nan"))
        if len(np.unique(points[~np.isnan(points[:, 0])], axis=0)) >= FEWEST_POINTS:
            hidden = None if sample.hidden is None else sample.hidden[order]
            pairs.append((replace(sample, points=points, hidden=hidden), sample))
    if skipped := len(dataset.samples) - len(pairs):
        logger.warning("%s: left out %d faces with fewer than %d points", dataset.path, skipped, FEWEST_POINTS)
    return pairs


def _split(
    pairs: list[tuple[Sample, Sample]], settings: DataSettings, random: np.random.Generator
) -> tuple[list[tuple[Sample, Sample]], list[tuple[Sample, Sample]]]:
    """Training and validation faces. A photo is never on both sides, and masked photos get their share."""
    if 0 < settings.max_faces < len(pairs):
        pairs = [pairs[index] for index in np.sort(random.choice(len(pairs), settings.max_faces, replace=False))]
    masked = {sample.image for sample, _ in pairs if sample.read_mask}
    held = set()
    for with_mask in (False, True):
        photos = list(dict.fromkeys(sample.image for sample, _ in pairs if (sample.image in masked) == with_mask))
        # A small group gets up to twice the share, or its figures would be mostly noise.
        count = int(max(settings.validation * len(photos), min(2 * settings.validation * len(photos), 40)))
        held |= {photos[index] for index in random.permutation(len(photos))[: min(count, len(photos) // 2)]}
    training = [
        (replace(sample, read_mask=None) if random.random() < settings.withhold_masks else sample, given)
        for sample, given in pairs
        if sample.image not in held
    ]
    return training, [pair for pair in pairs if pair[0].image in held]


def _cut(
    photo: np.ndarray,
    sample: Sample,
    source: int,
    points: np.ndarray,
    label_weights: np.ndarray,
    fitter: np.ndarray,
    face_size: int,
) -> TrainingSample:
    step, centre = points @ fitter
    reach = SAMPLE_SPAN / 2 * abs(step) * (1 + 1j)
    limits = np.array(photo.shape[1::-1])
    x0, y0 = np.clip([(centre - reach).real, (centre - reach).imag], 0, limits - 1).astype(int)
    x1, y1 = np.clip([(centre + reach).real + 1, (centre + reach).imag + 1], [x0 + 1, y0 + 1], limits).astype(int)
    scale = max(min(face_size / abs(step), 1.0), 1 / min(x1 - x0, y1 - y0))

    def shrink(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    def moved(positions: np.ndarray) -> np.ndarray:
        return ((positions - complex(x0 - 0.5, y0 - 0.5)) * scale - (0.5 + 0.5j)).astype(np.complex64)

    mask = shrink(sample.read_mask(*photo.shape[:2])[y0:y1, x0:x1] * np.uint8(255)) if sample.read_mask else None
    flags = np.where(label_weights > 0, -1 if sample.hidden is None else ~sample.hidden, -1).astype(np.float32)
    box = box_similarities(sample.box[None])[0]
    box = np.array([box[0] * scale, moved(box[1])], np.complex64)
    image, points, name = (
        shrink(photo[y0:y1, x0:x1]),
        moved(points),
        f"{sample.image.name} {sample.box.round().tolist()}",
    )
    return TrainingSample(image, mask, points, label_weights, flags, points @ fitter, box, source, name)
