"""What the detector learns from: single faces with their surroundings, and whole photos whose faces are known."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from gpuforest.core.arrays import present, to_host
from gpuforest.core.geometry import box_similarities, to_image
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid, whole_windows
from gpuforest.detect.verifiers import Verifier
from gpuforest.io.datasets import Background, read_boxed_faces, read_dataset
from gpuforest.io.images import read_image
from gpuforest.stages.align import Align
from gpuforest.stages.base import FaceBatch
from gpuforest.training.augmentation import compose
from gpuforest.training.bundle_data import SOURCES
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Job, spans

CROWDS, FREE = "wider", "free"  # Folders: whole photos with every face boxed, and photos whose people are ignored.
SHARES = {"300w": 0.12, "merlrav": 0.15, "cofw": 0.1, "lfw": 0.04, "celeba": 0.03, "fairface": 0.29, CROWDS: 0.27}
IN_CROWD_BOX = np.array([[0.9, 0.08j]], np.complex64)  # From face units to those of a box from forehead to chin.
HELD_OUT = 8  # One whole photo in this many is kept for validation.
KEPT_FACE, KEPT_SPAN = 56, 2.8  # Pixels, and faces of surroundings.
SMALLEST_FACE = 11  # Pixels. A smaller one would teach the detector to find blobs.
TIGHT_PHOTO = 1.6  # In faces.
PROFILE_WEIGHT = 4
SURE_FIT = 0.7
HARD_WEIGHT, HARD_SCORE, HARD_SPREAD = 4, 5.0, 1.5  # What a face gains as its log-odds fall past this score.


@dataclass(frozen=True)
class Face:
    """points: (L,), and similarity: (2,), in the pixels of `image`. If not `posed`, they come from a box alone.

    crowded: whether other faces are likely near it.
    """

    image: np.ndarray
    points: np.ndarray
    similarity: np.ndarray
    posed: bool
    source: str

    @property
    def crowded(self) -> bool:
        return self.source == CROWDS

    @property
    def tight(self) -> bool:
        """Whether its photo shows little around it."""
        return min(self.image.shape[:2]) < TIGHT_PHOTO * abs(self.similarity[0])


@dataclass(frozen=True)
class Photo:
    """faces: the (K, 2) similarities of all its faces, but for those within the (J, 4) `ignored` boxes."""

    image: np.ndarray
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.complex64))
    ignored: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.float32))


@dataclass(frozen=True)
class DetectorData:
    """`probabilities` are those of drawing each face."""

    faces: list[Face]
    probabilities: np.ndarray
    photos: list[Photo]


def load_data(job: Job, align: Align, folder: Path) -> tuple[DetectorData, DetectorData]:
    """For training and for validation: the job's corpus, and the whole photos in the data's `folder`."""
    boxes = defaultdict(list)
    for sample in read_boxed_faces(folder / CROWDS / "train.json"):
        boxes[sample.image].append(sample.box)
    photos = [
        Photo(read_image(path), compose(box_similarities(np.array(own)), IN_CROWD_BOX)) for path, own in boxes.items()
    ]
    backgrounds: list[Background] = job.corpus.backgrounds + read_dataset(folder / FREE / "train.json").backgrounds
    photos += [Photo(read_image(each.image), ignored=each.ignore) for each in backgrounds]

    def side(samples: Sequence[TrainingSample], photos: list[Photo]) -> DetectorData:
        faces = [
            Face(each.image, each.points, each.similarity, bool(each.label_weights.any()), SOURCES[each.source].folder)
            for each in samples
        ]
        faces += [
            Face(photo.image, to_image(similarity[None], job.corpus.mean_shape)[0], similarity, False, CROWDS)
            for photo in photos
            for similarity in photo.faces
            if abs(similarity[0]) >= SMALLEST_FACE
        ]
        faces = [_cut(face) for span in spans(len(faces), 64) for face in _posed(job, align, faces[span])]
        return DetectorData(faces, _probabilities(faces, job.corpus.mean_shape, SHARES), photos)

    training = [photo for number, photo in enumerate(photos, 1) if number % HELD_OUT]
    return side(job.corpus.training, training), side(job.checking_faces(), photos[HELD_OUT - 1 :: HELD_OUT] or photos)


def with_hard_faces_first(data: DetectorData, verifiers: Sequence[Verifier]) -> DetectorData:
    """Faces that the networks doubt as they were photographed, most of them profiles, are drawn more often."""
    pyramid = Pyramid.of(verifiers[0].backend, [face.image for face in data.faces])
    similarities = np.array([face.similarity for face in data.faces], np.complex64)
    found = Candidates(np.arange(len(pyramid)), similarities, np.zeros(len(pyramid), np.float32))
    for verifier in verifiers:
        found = verifier(pyramid, found)
    weights = data.probabilities * (1 + HARD_WEIGHT / (1 + np.exp((found.scores - HARD_SCORE) / HARD_SPREAD)))
    return replace(data, probabilities=weights / weights.sum())


def _posed(job: Job, align: Align, faces: list[Face]) -> list[Face]:
    """Faces that have a box alone take the points of `align`, where it is sure and stays near the box."""
    if all(face.posed for face in faces):
        return faces
    backend, images = job.backend, [face.image for face in faces]
    views = backend.view_images(images, whole_windows([image.shape[:2] for image in images]))
    batch = FaceBatch(views, backend.upload(np.array([face.similarity for face in faces], np.complex64)))
    align.apply(batch)
    sure = to_host(backend.sigmoid(present(batch.fit_logits))).prod(axis=1) > SURE_FIT

    def fitted(face: Face, points: np.ndarray, similarity: np.ndarray, is_sure: bool) -> Face:
        size = abs(face.similarity[0])
        near = abs(similarity[1] - face.similarity[1]) < 0.3 * size and 0.7 < abs(similarity[0]) / size < 1.3
        taken = is_sure and near and not face.posed
        return replace(face, points=points, similarity=similarity, posed=True) if taken else face

    return list(map(fitted, faces, to_host(batch.points), to_host(batch.similarities), sure))


def _cut(face: Face) -> Face:
    size, centre = abs(face.similarity[0]), np.array([face.similarity[1].real, face.similarity[1].imag])
    limits = np.array(face.image.shape[1::-1])
    x0, y0 = corner = np.clip(centre - KEPT_SPAN / 2 * size, 0, limits - 1).astype(int)
    x1, y1 = np.clip(centre + KEPT_SPAN / 2 * size + 1, corner + 1, limits).astype(int)
    scale = max(min(KEPT_FACE / size, 1.0), 1 / min(x1 - x0, y1 - y0))
    image = cv2.resize(face.image[y0:y1, x0:x1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    moved = np.array([[scale, (0.5 + 0.5j - complex(x0, y0)) * scale - (0.5 + 0.5j)]], np.complex64)
    return replace(
        face, image=image, points=to_image(moved, face.points)[0], similarity=compose(moved, face.similarity[None])[0]
    )


def _probabilities(faces: Sequence[Face], mean_shape: np.ndarray, shares: Mapping[str, float]) -> np.ndarray:
    """Each set has its share. Within it, turned faces are rare and so weigh more, and tiny ones less."""
    oddness = np.array([np.abs((f.points - f.similarity[1]) / f.similarity[0] - mean_shape).mean() for f in faces])
    posed = np.array([face.posed for face in faces])
    # The faces that `align` was not sure of are the hard ones.
    weights = np.where(posed, np.clip((oddness / np.median(oddness[posed])) ** 1.2, 1, PROFILE_WEIGHT), 2.0)
    weights *= np.minimum([abs(face.similarity[0]) / (2.5 * SMALLEST_FACE) for face in faces], 1) ** 1.5
    sources = np.array([face.source for face in faces])
    for source in set(sources):
        weights[sources == source] *= shares[source] / weights[sources == source].sum()
    return weights / weights.sum()
