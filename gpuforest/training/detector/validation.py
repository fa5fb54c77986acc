"""The held-out pictures on which a detector is calibrated and scored, and which of its detections are right."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.core.arrays import as_pairs, to_host
from gpuforest.core.geometry import similarity_boxes, to_image
from gpuforest.detect import Candidates, Detector
from gpuforest.detect.pyramid import Pyramid
from gpuforest.io.inputs import DEFAULT_MIN_SIZE
from gpuforest.model import Model
from gpuforest.training.detector.data import DetectorData, Photo
from gpuforest.training.detector.portraits import covered_photo
from gpuforest.training.detector.scenes import in_regions
from gpuforest.training.job import Job
from gpuforest.video.tracks import overlaps

logger = logging.getLogger(__name__)

# The crowds are stored at a little over half their size, so these stand for 32 and 16 px.
CROWD_MIN_SIZES = (18, 9)
LEAST_OVERLAP = 0.35
BYSTANDER = 0.8  # In face widths. Anything further from a portrait's face may be another person, who has no label.
TURNED_EVERY = 3
MARGINS = (0, 80)  # Pixels about a covered portrait: a close-up, and a face across a desk.


@dataclass(frozen=True)
class HeldOutSet:
    """complete: whether all faces are labelled or ignored."""

    name: str
    photos: list[Photo]
    min_size: float
    complete: bool = True

    def pyramid(self, detector: Detector) -> Pyramid:
        return Pyramid.of(detector.backend, [photo.image for photo in self.photos])

    def wanted(self, photo: Photo) -> np.ndarray:
        """Which of its faces must be found."""
        return (np.abs(photo.faces[:, 0]) >= self.min_size) | (not self.complete)

    def fit_scores(self, model: Model, found: Candidates) -> np.ndarray:
        points = as_pairs(to_image(found.similarities, model.stages[0].mean_shape))
        each = [points[found.image_index == image] for image in range(len(self.photos))]
        return to_host(model.refine([photo.image for photo in self.photos], each).scores)

    def outcomes(self, found: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Which are hits, and which false alarms. The rest are ignored. Each image's come from the surest down."""
        hits, false = np.zeros((2, len(found)), bool)
        for image, photo in enumerate(self.photos):
            rows, wanted = np.flatnonzero(found.image_index == image), self.wanted(photo)
            own = found.similarities[rows]
            corners = (similarity_boxes(each).reshape(-1, 2, 2) for each in (own, photo.faces[wanted]))
            for on_face in (overlaps(*corners) > LEAST_OVERLAP).T:
                hits[rows[on_face & ~hits[rows]][:1]] = True
            if self.complete:
                ignored = in_regions(own, np.r_[photo.ignored, similarity_boxes(photo.faces[~wanted])])
            else:
                ignored = np.abs(own[:, 1] - photo.faces[0, 1]) > BYSTANDER * abs(photo.faces[0, 0])
            false[rows] = ~hits[rows] & ~ignored
        return hits, false


def held_out_sets(job: Job, data: DetectorData) -> list[HeldOutSet]:
    """Whole photos are few, and so their mirror images count too."""
    photos, random = [*data.photos, *map(mirrored, data.photos)], job.random("detector-validation")
    crowds, scenes = ([photo for photo in photos if bool(len(photo.faces)) == side] for side in (True, False))
    alone = [face for face in data.faces if not face.crowded]
    plain = [Photo(face.image, face.similarity[None]) for face in alone]
    portraits = {
        "portraits": plain,
        "turned portraits": [turned(photo, 1 + number % 3) for number, photo in enumerate(plain[::TURNED_EVERY])],
        "covered portraits": [
            covered_photo(job, face, margin, random) for face in alone if not face.tight for margin in MARGINS
        ],
    }
    sets = [HeldOutSet(f"crowds from {size} px", crowds, size) for size in CROWD_MIN_SIZES]
    sets += [HeldOutSet("scenes", scenes, DEFAULT_MIN_SIZE)]
    sets += [HeldOutSet(name, own, DEFAULT_MIN_SIZE, complete=False) for name, own in portraits.items()]
    return [each for each in sets if each.photos]


def mirrored(photo: Photo) -> Photo:
    last = photo.image.shape[1] - 1
    faces = photo.faces.conj() * np.array([1, -1], np.complex64) + np.array([0, last], np.complex64)
    return Photo(
        photo.image[:, ::-1].copy(), faces, photo.ignored[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [last, 0, last, 0]
    )


def turned(photo: Photo, turns: int) -> Photo:
    """Anticlockwise. It must have no ignored regions."""
    for _ in range(turns):
        faces = photo.faces * np.complex64(-1j) + np.array([0, 1j * (photo.image.shape[1] - 1)], np.complex64)
        photo = replace(photo, image=np.rot90(photo.image).copy(), faces=faces)
    return photo


def log_validation(detector: Detector, model: Model, sets: Sequence[HeldOutSet]) -> None:
    """The figures of `model.predict` with this detector."""
    for held in sets:
        found = detector.find(held.pyramid(detector), held.min_size)
        hits, false = held.outcomes(found[detector.confirmed(found, held.fit_scores(model, found))])
        faces = sum(held.wanted(photo).sum() for photo in held.photos)
        counts = hits.sum(), faces, false.sum(), len(held.photos)
        logger.info("Held-out %s: %d of %d faces found, and %d false alarms in %d photos", held.name, *counts)
