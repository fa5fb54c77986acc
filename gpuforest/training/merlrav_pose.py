"""Learning head pose from MERL-RAV's angles, for the models that have learnt from its photos already.

The 3D face cannot show how real models fail on profiles, nor where the makers of these angles call a head level.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex
from gpuforest.core.progress import progress
from gpuforest.faces.pose import rotation_matrices
from gpuforest.io.images import read_image
from gpuforest.io.text import read_json
from gpuforest.model import Model
from gpuforest.training.job import write_arrays
from gpuforest.training.pose_network import train_pose_network
from gpuforest.training.posed_faces import Face3d, half_mirrored, posed_faces

ROUNDS = 6
DRAWN_SHARE = 0.3  # Of the examples, which come from the 3D face. They keep the poses that the photos lack.
FACE_SIZES = (24, 90)
BOX_SHIFT, BOX_GROWTH, BOX_SCALE = 0.06, 0.08, 0.08


def train_merlrav_pose(labels: Path, source: Path, models: Sequence[Model], output: Path) -> None:
    """labels: a COCO file whose faces have a `head_pose`. source: the 3D face."""
    face, random = Face3d.read(source), np.random.default_rng(0)
    points, angles = fitted_faces(labels, models, random)
    drawn_points, drawn_rotations = posed_faces(face, round(len(points) * DRAWN_SHARE / (1 - DRAWN_SHARE)), random)
    examples = half_mirrored(np.r_[points, drawn_points], np.r_[rotation_matrices(angles), drawn_rotations], random)
    write_arrays(output, train_pose_network(face, *examples, random))


def fitted_faces(labels: Path, models: Sequence[Model], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(N, 68) complex points and (N, 3) angles. The models know these photos, so they are shown spoilt copies."""
    coco = read_json(labels)
    files = {image["id"]: labels.parent / image["file_name"] for image in coco["images"]}
    faces = [face for face in coco["annotations"] if "head_pose" in face]
    photos = [read_image(files[face["image_id"]]) for face in faces]
    corners, sides = np.split(np.array([face["bbox"] for face in faces]), 2, axis=1)
    points = []
    for model in progress([*models] * ROUNDS, "Fitting"):
        centres = corners + sides * random.normal(0.5, BOX_SHIFT, sides.shape)
        halves = sides / 2 * random.lognormal(BOX_GROWTH, BOX_SCALE, sides.shape)
        images = [_spoilt(photo, side.max(), random) for photo, side in zip(photos, sides, strict=True)]
        points.append(as_complex(model.predict(images, np.c_[centres - halves, centres + halves][:, None]).points))
    return np.concatenate(points), np.tile([face["head_pose"] for face in faces], (len(points), 1))


def _spoilt(photo: np.ndarray, face_size: float, random: np.random.Generator) -> np.ndarray:
    scale = min(np.exp(random.uniform(*np.log(FACE_SIZES))) / face_size, 1)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    tones = 255 * np.linspace(0, 1, 256)[:, None] ** (random.lognormal(0, 0.3) * random.lognormal(0, 0.1, 3))
    return cv2.resize(cv2.LUT(small, tones.astype(np.uint8)[None]), photo.shape[1::-1])
