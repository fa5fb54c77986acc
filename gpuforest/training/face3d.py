"""Learning head pose, and a face's outline from five points. The one file that is read is a 3D face."""

from pathlib import Path

import numpy as np

from gpuforest.core.arrays import present
from gpuforest.core.parts import anchor_rows, anchors
from gpuforest.core.schemes import IBUG68
from gpuforest.training.job import write_arrays
from gpuforest.training.pose_network import train_pose_network
from gpuforest.training.posed_faces import Face3d, half_mirrored, posed_faces

FACES = 150_000
JAW_AND_BROWS = slice(0, 27)
OUTLINE_YAW = 50  # Faces that are turned further are rare, and would bend the fit for the rest.
NOSE_DOUBT = 0.7  # In centimetres: a scheme's nose may be its tip or its base.


def train_face3d(source: Path, output: Path, faces: int = FACES) -> None:
    """From ICT-FaceKit's 68 points, the arrays that `core.face3d` loads."""
    face, random = Face3d.read(source), np.random.default_rng(0)
    points, rotations = half_mirrored(*posed_faces(face, faces, random), random)
    network = train_pose_network(face, points, rotations, random)
    outline = _outline(points[np.abs(rotations[:, 0, 2]) < np.sin(np.radians(OUTLINE_YAW))], random)
    write_arrays(output, network | {"outline": outline})


def _outline(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(5, 27) complex128 from the anchors to the jaw and brows. Each column adds up to 1, so it moves with them."""
    five = anchors(points, present(anchor_rows(IBUG68)))
    five[:, 2] += 1j * random.normal(0, NOSE_DOUBT, len(five))
    weights = np.linalg.lstsq(five[:, 1:] - five[:, :1], points[:, JAW_AND_BROWS] - five[:, :1])[0]
    return np.r_[1 - weights.sum(axis=0, keepdims=True), weights]
