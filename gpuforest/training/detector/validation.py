"""What a detector finds in the held-out faces and photos: the figures by which its thresholds are chosen."""

import logging

import numpy as np

from gpuforest.detect import Detector
from gpuforest.detect.pyramid import Pyramid
from gpuforest.training.detector.data import DetectorData
from gpuforest.training.detector.scenes import Scenes, near

logger = logging.getLogger(__name__)

MIN_SIZE = 18  # The training photos are about half the size of those that users have.
LOG_ODDS = (1, 2, 3, 4)


def log_validation(detector: Detector, held_out: DetectorData) -> None:
    scenes = Scenes(Pyramid.of(detector.backend, [photo.image for photo in held_out.photos]), held_out.photos)
    in_photos = detector.find(scenes.pyramid, MIN_SIZE, "upright")
    alone = [face for face in held_out.faces if not face.crowded]
    in_portraits = detector.find(Pyramid.of(detector.backend, [face.image for face in alone]), MIN_SIZE, "upright")
    kinds = {
        "in whole photos": (in_photos, [photo.faces for photo in held_out.photos]),
        "alone": (in_portraits, [face.similarity[None] for face in alone]),
    }
    for least in LOG_ODDS:
        recalls = []
        for kind, (found, truths) in kinds.items():
            sure = found[found.scores > least]
            hits = np.hstack(
                [
                    near(sure.similarities[sure.image_index == image], faces[np.abs(faces[:, 0]) >= MIN_SIZE]).any(
                        axis=0
                    )
                    for image, faces in enumerate(truths)
                ]
            )
            recalls.append(f"{100 * hits.sum() / max(len(hits), 1):.1f}% of the faces {kind}")
        false = len(scenes.false_alarms(in_photos[in_photos.scores > least]))
        logger.info(
            "Log-odds over %d: %s; %d false alarms in %d photos", least, ", ".join(recalls), false, len(scenes.photos)
        )
