"""Augmented faces as a stage will meet them: from a detector's imperfect box, through the stages before it."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from gpuforest.backend import get_backend
from gpuforest.core.arrays import Array
from gpuforest.core.geometry import Crop, affine_matrices, similarity_boxes
from gpuforest.core.progress import progress
from gpuforest.io.images import read_image
from gpuforest.nets.layers import Tensor
from gpuforest.stages.base import FaceBatch
from gpuforest.training.augmentation import Examples, compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Job, similarities_of, spans

GOOD_FIT = 0.06  # Mean point error in face units: about 10% of the eye distance.
GOOD_START = (0.05, 0.08, 8)  # Deviations of shift, scale and roll.
OWN_BOX_SHARE = 0.4  # A data set's box is far off a profile's middle, as a detector's is.
CHUNK = 64
CHUNKS_AT_ONCE = 16


def canvas(face_size: int) -> Crop:
    """Room for any crop of a face whose box is poor."""
    return Crop(2 * face_size, face_size, 0.05)


def in_chunks[Result](
    job: Job, title: str, count: int, work: Callable[[slice], Result], size: int = CHUNK
) -> list[Result]:
    """`work` on each run of `size` of `count` things, spread over the device."""
    chunks = spans(count, size)
    waves = progress(spans(len(chunks), max(CHUNKS_AT_ONCE, 2 * cv2.getNumberOfCPUs())), title)
    return [result for wave in waves for result in job.backend.map(work, chunks[wave])]


def box_starts(job: Job, similarities: np.ndarray, boxes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(N, 2) similarities to start from: half about the data set's own boxes, half about the ideal ones."""
    augment = job.augmenter.settings
    ideal = np.stack([np.abs(similarities[:, 0]), similarities[:, 1]], axis=1)
    # The data set's boxes scatter already.
    near = compose(boxes, jitter(random, len(similarities), augment.box_shift / 2, augment.box_scale / 2, augment.roll))
    wide = compose(ideal, jitter(random, len(similarities), augment.box_shift, augment.box_scale, augment.roll))
    return np.where(random.random((len(similarities), 1)) < 0.4, near, wide)


def show(
    job: Job, faces: Sequence[TrainingSample], crop: Crop, random: np.random.Generator, plain: bool = False
) -> Examples:
    """Augmented faces, as turned as they were in their photos."""
    similarities = similarities_of(faces)
    views = compose(
        np.stack([np.abs(similarities[:, 0]), similarities[:, 1]], axis=1), jitter(random, len(faces), 0.01, 0.04, 0)
    )
    return job.augmenter.examples(faces, crop, views, random, plain)


def run_stages(job: Job, images: np.ndarray, starts: np.ndarray) -> FaceBatch:
    faces = FaceBatch(job.view(images), job.backend.upload(starts))
    for stage in job.stages:
        stage.apply(faces)
    return faces


def perturbed_start(
    job: Job, faces: Sequence[TrainingSample], random: np.random.Generator, plain: bool = False
) -> tuple[Examples, FaceBatch]:
    """Augment the faces, and run the stages so far on them: from fairly good boxes or, with no stage, their own."""
    examples, augment = show(job, faces, canvas(job.face_size), random, plain), job.augmenter.settings
    if job.stages:
        starts = compose(examples.similarities, jitter(random, len(faces), *GOOD_START))
    else:
        starts = compose(examples.boxes, jitter(random, len(faces), augment.box_shift, augment.box_scale, augment.roll))
    return examples, run_stages(job, examples.images, starts)


def start_as_in_use(
    job: Job, faces: Sequence[TrainingSample], name: str, span: slice, plain_every: int
) -> tuple[Examples, FaceBatch]:
    """A chunk of the faces, for the last stages, which must also judge clean photos and those that fit badly.

    Augmentation leaves hardly a face as clean as most photos are, so one chunk in `plain_every` goes without.
    """
    random, plain = job.random(name, span.start), (span.start // CHUNK + 1) % plain_every == 0
    examples = show(job, faces[span], canvas(job.face_size), random, plain)
    own = random.random((len(examples), 1)) < OWN_BOX_SHARE
    starts = compose(np.where(own, examples.boxes, examples.similarities), jitter(random, len(own), *GOOD_START))
    return examples, run_stages(job, examples.images, starts)


def crop_layers(job: Job, layers: np.ndarray, transforms: Array, size: int) -> Array:
    """(N, size, size) uint8 on the device: the examples' (N, S, S) masks as a stage's crops see them."""
    return job.backend.crop(job.view(layers), transforms, size, size, 1)[:, 0]


def network_crops(images: np.ndarray, shrink: int = 1) -> np.ndarray:
    """(N, S, S, 3) RGB pictures as the crop kernel gives them to a network, `shrink` times smaller. On the host."""
    cpu, (count, size) = get_backend("cpu"), images.shape[:2]
    views = cpu.view_stack(images, np.arange(count), np.tile([0, 0, size - 1, size - 1], (count, 1)))
    transforms = np.tile(np.array([shrink, (shrink - 1) / 2 * (1 + 1j)], np.complex64), (count, 1))
    return cpu.crop(views, transforms, size // shrink, size // shrink, 3)


def fit_targets(points: Array, truth: Array, label_weights: Array, similarities: Array) -> Array:
    """(N,) from 1 for a good fit to 0 for a poor one."""
    errors = (abs(points - truth) * label_weights).sum(axis=1) / label_weights.sum(axis=1) / abs(similarities[:, 0])
    return fit_quality(errors)


def fit_quality(errors: Tensor) -> Tensor:
    """From 1 for a good mean error, in face units, to 0 for a poor one."""
    return ((1.2 * GOOD_FIT - errors) / (0.4 * GOOD_FIT)).clip(0, 1)


def non_faces(job: Job, count: int, face_size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pictures, and similarities in them at which there is no face."""
    crop = canvas(face_size)
    pictures = non_face_pictures(job, count, crop, random)
    return pictures, compose(np.array([[crop.face, crop.centre]], np.complex64), jitter(random, count, 0, 0, 20))


def non_face_pictures(job: Job, count: int, crop: Crop, random: np.random.Generator) -> np.ndarray:
    """(count, S, S, 3) crops of scenes, and of the surroundings and details of faces."""
    transforms, photos = [], []
    scenes = [job.corpus.backgrounds[index] for index in random.permutation(len(job.corpus.backgrounds))[: count // 16]]
    for scene in scenes:
        photo = read_image(scene.image)
        for _ in range(8):
            side = min(photo.shape[:2]) * np.exp(random.uniform(np.log(0.1), np.log(0.7)))
            similarity = np.array([side, complex(*random.random(2) * photo.shape[1::-1])], np.complex64)
            box = similarity_boxes(similarity[None])[0]
            if not ((scene.ignore[:, :2] < box[2:]) & (scene.ignore[:, 2:] > box[:2])).all(axis=1).any():
                transforms.append(similarity)
                photos.append(photo)
    for face in job.draw(count - len(transforms), job.corpus.by_points(), random):
        scale = random.uniform(0.2, 0.8)
        away = random.uniform(0.3 if scale < 0.3 else 0.85, 1.1) * np.exp(2j * np.pi * random.random())
        transforms.append(compose(face.similarity[None], np.array([[scale, away]]))[0])
        photos.append(face.image)
    matrices = affine_matrices(np.array(transforms, np.complex64) @ crop.matrix())
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pictures = [
        cv2.warpAffine(photo, matrix, (crop.size, crop.size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for photo, matrix in zip(photos, matrices, strict=True)
    ]
    return np.array(pictures)
