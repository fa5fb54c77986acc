"""Learning how the detector's boxes relate to those that a model was trained on."""

import numpy as np

from gpuforest.detect import bundled_detector
from gpuforest.io.inputs import DEFAULT_MIN_SIZE, HostImages
from gpuforest.model import SAME_BOX, Model
from gpuforest.training.job import Job

FACES, FEWEST_FOUND = 100, 5


def detection_box(job: Job, start: Model | None) -> tuple[float, float, float]:
    """The median scale and shift, in box sizes, from a detected box to the face's own. `start` lends its detector."""
    first = [face for face in job.corpus.training if face.source == job.corpus.training[0].source]
    faces = first[:: len(first) // FACES + 1]
    images = HostImages(job.backend, [face.image for face in faces])
    detector = start.face_detector if start else bundled_detector(job.backend)
    detected = detector(images, DEFAULT_MIN_SIZE, "upright")
    found, own = detected.similarities, np.array([face.box for face in faces])[detected.image_index]
    scales, shifts = np.abs(own[:, 0] / found[:, 0]), (own[:, 1] - found[:, 1]) / found[:, 0]
    same_face = np.abs(shifts) < 0.4
    if same_face.sum() < FEWEST_FOUND:
        return SAME_BOX
    scale, x, y = np.median(np.c_[scales, shifts.real, shifts.imag][same_face], axis=0).round(3).tolist()
    return scale, x, y
