"""The data sets of the default detector. Most are for research only."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import present, to_host
from gpuforest.core.geometry import box_similarities, to_image
from gpuforest.detect.pyramid import whole_windows
from gpuforest.io.datasets import Background, read_boxed_faces, read_dataset
from gpuforest.io.images import read_image
from gpuforest.stages.align import Align
from gpuforest.stages.base import FaceBatch
from gpuforest.training.augmentation import compose
from gpuforest.training.bundle_data import SOURCES
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.detector.data import CROWDS, SMALLEST_FACE, DetectorData, Face, Photo
from gpuforest.training.job import Job, spans

FREE = "free"  # The folder of photos whose people are ignored.
SHARES = {"300w": 0.12, "merlrav": 0.15, "cofw": 0.1, "lfw": 0.04, "celeba": 0.03, "fairface": 0.29, CROWDS: 0.27}
IN_CROWD_BOX = np.array([[0.9, 0.08j]], np.complex64)  # From face units to those of a box from forehead to chin.
HELD_OUT = 8  # One whole photo in this many is kept for validation.
SURE_FIT = 0.7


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
        posed = (face for span in spans(len(faces), 64) for face in _posed(job, align, faces[span]))
        return DetectorData.of(posed, photos, job.corpus.mean_shape, SHARES)

    training = [photo for number, photo in enumerate(photos, 1) if number % HELD_OUT]
    return side(job.corpus.training, training), side(job.checking_faces(), photos[HELD_OUT - 1 :: HELD_OUT] or photos)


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
