"""Model-labelled points, masks and visibility for the training faces, where their data sets give none."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from gpuforest.backend import get_backend
from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import Crop, affine_matrices, similarity_boxes, similarity_fitter, to_face, to_image
from gpuforest.core.progress import progress
from gpuforest.model import Model
from gpuforest.training.augmentation import compose, inside_jaw
from gpuforest.training.corpus import Corpus, TrainingSample
from gpuforest.training.eyelids import eyes_of, is_shut
from gpuforest.training.job import Arrays, similarities_of, spans

logger = logging.getLogger(__name__)

CHUNK = 256
ZOOMS = (1.0, 0.95, 1.03)  # One pass for each. The first only finds the face, and the last gives the mask.
POINT_WEIGHT, MASK_WEIGHT = 0.7, 0.5
DOUBT = 0.028  # A label's weight is halved where two views' points lie this far apart, in face units.
PROFILE, PROFILE_BELIEF = 0.27, 0.4  # The nose lies this share of the face's width off its middle, at about 45 degrees.
SURELY, PROFILE_MOUTH = 0.8, 0.95
MIDLINE = 0.08  # A profile still shows the points this far beyond the middle of the face, in face units.
NARROW_EYE, NARROW_BELIEF = 0.22, 0.05  # Height over width. A teacher draws shut eyes about this far open.
MODEL_CROP, MODEL_ZOOMS = Crop(176, 100, 0.1), (1.0, 1.0)  # A whole model makes its own crops, and needs room.
TO_RGB = np.array([[1, 1, 1], [-0.5, -0.5, 1.5], [1.5, -0.5, -0.5]], np.float32)  # From luma and chromas about 0.
MASK_STEP = 17  # Masks keep 16 levels, which makes them far smaller on disk.


class Opinion(NamedTuple):
    """shapes: (F, L) complex64 in face units. doubts: (F,) twice the mean distance of each view from them.

    visibility: (F, L) float32 probabilities. masks: (F, S, S) uint8, 255 on visible face.
    """

    shapes: np.ndarray
    doubts: np.ndarray
    visibility: np.ndarray
    masks: np.ndarray


def consensus(plain: Sequence[Sequence[Any]], mirrored: Sequence[Sequence[Any]], mirror: list[int]) -> Opinion:
    """The mean of views of faces and of their mirror images. Each view is shapes, visibility and masks from 0 to 1."""
    restored = [(-shapes[:, mirror].conj(), seen[:, mirror], masks[..., ::-1]) for shapes, seen, masks in mirrored]
    shapes, visibility, masks = (np.array(part) for part in zip(*plain, *restored, strict=True))
    doubts = 2 * np.abs(shapes - shapes.mean(0)).mean((0, 2))
    return Opinion(shapes.mean(0), doubts, visibility.mean(0), (255 * masks.mean(0)).astype(np.uint8))


def _key(face: TrainingSample) -> str:
    return f"{face.source} {face.name}"


def make_labels(
    corpus: Corpus, crop: Crop, opinion_of: Callable[[np.ndarray], Opinion], zooms: Sequence[float] = ZOOMS
) -> Arrays:
    """A row for each face. Positions are in the units of its box, so they hold at any `data.face_size`."""
    cpu, fitter, faces = get_backend("cpu"), similarity_fitter(corpus.mean_shape), corpus.training + corpus.validation

    def crops_of(some: Sequence[TrainingSample], transforms: np.ndarray) -> np.ndarray:
        whole = np.array([[0, 0, face.image.shape[1] - 1, face.image.shape[0] - 1] for face in some])
        views = cpu.view_images([face.image for face in some], whole)
        parts = cpu.map(
            lambda span: cpu.crop(views[span], transforms[span], crop.size, crop.size, 3), spans(len(some), 16)
        )
        return np.concatenate(parts)

    def label(some: Sequence[TrainingSample]) -> Arrays:
        similarities, boxes, opinions, points = similarities_of(some), np.array([face.box for face in some]), [], []
        for zoom in zooms:
            views = compose(similarities, np.array([[zoom, 0]], np.complex64))
            transforms = views @ crop.matrix()
            opinions.append(opinion_of(crops_of(some, transforms)))
            points.append(to_image(views, opinions[-1].shapes))
            similarities = points[-1] @ fitter
        return {
            "keys": np.array([_key(face) for face in some]),
            "points": to_face(boxes, np.mean(points[1:], axis=0)),
            "doubts": np.mean([opinion.doubts for opinion in opinions[1:]], axis=0),
            "visibility": np.mean([opinion.visibility for opinion in opinions[1:]], axis=0).astype(np.float16),
            "masks": np.rint(opinions[-1].masks / np.float32(MASK_STEP)).astype(np.uint8),
            "mask_transforms": (transforms - boxes * np.array([0, 1], np.complex64)) / boxes[:, :1],
        }

    parts = [label(faces[span]) for span in progress(spans(len(faces), CHUNK), "Labelling")]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def labels_by(models: Sequence[Model], corpus: Corpus) -> Arrays:
    """As `make_labels`, with finished models for teachers. Several err in different ways, so their mean errs less."""
    if not all(model.has_masks and model.scheme.names == corpus.scheme.names for model in models):
        raise InputError(f"a teacher must give masks, and the points of {corpus.scheme.name}")
    crop, mirror = MODEL_CROP, list(corpus.scheme.mirror or ())

    def opinion(crops: np.ndarray) -> Opinion:
        colours = (crops.transpose(0, 2, 3, 1) - np.array([0, 128, 128], np.float32)) @ TO_RGB
        images, boxes = np.clip(colours, 0, 255).astype(np.uint8), np.tile([crop.face, crop.centre], (len(crops), 1))

        def view(model: Model, pictures: np.ndarray) -> tuple[Any, ...]:
            faces = model.predict(pictures, similarity_boxes(boxes)[:, None])
            return (
                crop.to_units(as_complex(faces.points)),
                faces.visibility,
                np.array([*map(faces.mask, range(len(faces)))]),
            )

        plain, mirrored = ([view(model, each) for model in models] for each in (images, images[:, :, ::-1]))
        return consensus(plain, mirrored, mirror)

    return make_labels(corpus, crop, opinion, MODEL_ZOOMS)


def _with_guess(face: TrainingSample, mask: np.ndarray, weight: float) -> TrainingSample:
    return replace(face, mask=mask, mask_weight=weight, guessed_mask=True)


def with_labels(
    corpus: Corpus, labels: Arrays, beard_points: Sequence[int], bearded: Callable[[TrainingSample], bool]
) -> Corpus:
    """People's points, masks and flags stay, but for points in another scheme and flags that may mark a beard.

    A student learns its teacher's faults, so the teacher is not believed where it is most often wrong: on profiles,
    on narrow eyes, and on the lower face of those who are `bearded`.
    """
    rows, fitter = {key: row for row, key in enumerate(labels["keys"].tolist())}, similarity_fitter(corpus.mean_shape)
    jaw, nose, mouth = (list(corpus.scheme.regions.get(name, ())) for name in ("jaw", "nose", "mouth"))
    under_beard, errors = np.isin(np.arange(len(corpus.scheme)), beard_points), defaultdict(list)
    eyes, sides = eyes_of(corpus.scheme), corpus.mean_shape.real
    lips = np.isin(np.arange(len(corpus.scheme)), mouth)

    def labelled(face: TrainingSample, held_out: bool) -> TrainingSample:
        if (row := rows.get(_key(face))) is None:
            raise InputError(f"the labels were made for other data: they lack {face.name}")
        guessed, given = to_image(face.box[None], labels["points"][row])[0], face.label_weights == 1
        points, visibility = np.where(given, face.points, guessed), labels["visibility"][row]
        similarity = points @ fitter
        if held_out and given.any():
            errors[face.source].append(np.abs(guessed - points)[given].mean() / abs(similarity[0]))
        across = (points / similarity[0]).real
        turn = (across[nose].mean() - (across.min() + across.max()) / 2) / np.ptp(across)
        turned, near_side = abs(turn) > PROFILE, sides * np.sign(turn) < MIDLINE
        belief = (PROFILE_BELIEF if turned else 1) / (1 + (labels["doubts"][row] / DOUBT) ** 4)
        weights = np.full(len(points), POINT_WEIGHT * belief)
        for eye in eyes:
            weights[eye] *= NARROW_BELIEF if is_shut(points[eye], similarity[0], NARROW_EYE) else 1
        # People who flag points do not tell a beard from a hand, and the teacher may not either.
        may_be_beard = face.flags.max() >= 0 and visibility[mouth].mean() < SURELY
        if face.mask is None:
            matrix = affine_matrices(compose(face.box[None], labels["mask_transforms"][row, None]))[0]
            mask = cv2.warpAffine(labels["masks"][row] * np.uint8(MASK_STEP), matrix, face.image.shape[1::-1])
            if bearded(face):
                lower = points[under_beard & (near_side | ~turned)]
                cv2.fillConvexPoly(mask, cv2.convexHull(as_pairs(lower).round().astype(np.int32)), 255)
                visibility = np.where(under_beard, 1, visibility)
            doubted = may_be_beard or ((turned or labels["doubts"][row] > DOUBT) and face.flags.max() < 0)
            face = _with_guess(face, mask, 0 if doubted else MASK_WEIGHT * belief)
        assert face.mask is not None
        on_face = _read(face.mask, inside_jaw(points[None], similarity[None], jaw)[0])
        flagged = (face.flags >= 0) & ~((face.flags == 0) & given & under_beard & ((on_face > SURELY) | may_be_beard))
        inferred = np.minimum(on_face, visibility) if face.guessed_mask else on_face
        if not face.mask_weight:  # Few mouths are covered, whatever the teacher makes of a profile.
            inferred = np.where(lips & near_side & turned, PROFILE_MOUTH, -1)
        return replace(
            face,
            points=points,
            label_weights=np.where(given, 1, weights).astype(np.float32),
            flags=np.where(flagged, face.flags, inferred).astype(np.float32),
            similarity=similarity,
        )

    training = [labelled(face, False) for face in corpus.training]
    validation = [labelled(face, True) for face in corpus.validation]
    for source, found in errors.items():
        logger.info(
            "On data set %d's held-out faces, the teacher errs by %.2f%% of the face", source + 1, 100 * np.mean(found)
        )
    return replace(corpus, training=training, validation=validation)


def with_masks_of(model: Model, corpus: Corpus) -> Corpus:
    """Faces without a mask get the model's."""

    def masked(faces: list[TrainingSample]) -> list[TrainingSample]:
        bare = [face for face in faces if face.mask is None]
        boxes = similarity_boxes(np.array([face.box for face in bare], np.complex64).reshape(-1, 2))
        found = model.stream([face.image for face in bare], boxes[:, None])
        masks = {face: cv2.convertScaleAbs(own.mask(0), alpha=255) for face, own in zip(bare, found, strict=True)}
        return [_with_guess(face, masks[face], MASK_WEIGHT) if face in masks else face for face in faces]

    return replace(corpus, training=masked(corpus.training), validation=masked(corpus.validation))


def _read(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(L,) from 0 to 1."""
    across, down = (part.astype(np.float32)[None] for part in (points.real, points.imag))
    return cv2.remap(mask, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0] / np.float32(255)
