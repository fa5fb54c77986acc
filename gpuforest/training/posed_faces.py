"""A 3D face in random shapes and poses, with its 68 points where people and models would put them in a photo.

Those are not where the 3D points project. The far jaw slides to the silhouette, points behind the nose are guessed,
each data set has its own idea of where a point lies, and a model turns a profile less far than it is.
Lengths are in centimetres, and the axes are those of `faces.pose`.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuforest.core.schemes import IBUG68
from gpuforest.faces.pose import rotation_matrices

MIRROR = list(IBUG68.mirror or ())
JAW, FAR_JAW, CHIN, NOSE_BRIDGE = slice(0, 17), slice(0, 8), 8, 27
FLIP = np.array([-1, 1, 1], np.float32)

LARGEST_YAW, USUAL_YAW = 88, 25
USUAL_PITCH, LARGE_PITCH, LARGE_PITCH_SHARE = 8, 25, 0.15
IDENTITY_SPREAD = 0.8  # Label noise stands for the rest.
EXPRESSION_SHARE = 0.15  # Of the expressions, which show at once.
NEAREST_CAMERA = 130
HABIT = 0.5  # How far labellers differ on where a point lies.
EAR_DEPTH = 1.8  # The same for the jaw's ends, which they put nearer the ears than the 3D face has them.
LEAST_GUESSED_YAW = 50
MOST_UNDERTURN = 0.36  # The share of a full profile's yaw that a model may miss.
NOISE, SMOOTH_NOISE, SMOOTH_REACH = 0.22, 0.07, 2.5


class Face3d(NamedTuple):
    """mean: (68, 3) about 0. identity, expression: (K, 68, 3) offsets, with unit normal weights and from 0 to 1."""

    mean: np.ndarray
    identity: np.ndarray
    expression: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Face3d":
        """From a file whose y runs up, and whose z runs toward the camera."""
        with np.load(path) as stored:
            mean, identity, expression = (stored[name] * -FLIP for name in cls._fields)
        return cls(mean - mean.mean(axis=0), identity, expression)


def posed_faces(face: Face3d, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(N, 68) complex points and the heads' (N, 3, 3) rotations. Every nose points to the image's left, or ahead."""
    shapes = _as_labelled(_shapes(face, count, random), face.mean, random)
    usual = np.minimum(np.abs(random.normal(0, USUAL_YAW, count)), LARGEST_YAW)
    yaw = np.where(random.random(count) < 0.45, usual, random.uniform(0, LARGEST_YAW, count))
    nod = random.normal(0, np.where(random.random(count) < LARGE_PITCH_SHARE, LARGE_PITCH, USUAL_PITCH))
    camera_height, zeros = random.normal(0, USUAL_PITCH, count), np.zeros(count)
    neck = rotation_matrices(np.c_[zeros, nod, random.normal(0, 6, count)])

    def turned(angles: np.ndarray) -> np.ndarray:
        return (rotation_matrices(np.c_[angles, camera_height, zeros]) @ neck).astype(np.float32)

    shown_yaw = yaw * (1 - MOST_UNDERTURN * random.random(count) * (yaw / 90) ** 2)
    shown = turned(shown_yaw)
    shapes[:, FAR_JAW] = _on_silhouette(shapes, shown, random)
    seen = shapes @ shown.mT

    # What the nose hides is put where it would be on a head that is turned less.
    far = np.flatnonzero((face.mean[:, 0] < 0) & (np.arange(len(IBUG68)) >= JAW.stop))
    midline = shapes[:, far] * (FLIP > 0)
    midline[..., 2] = (midline[..., 2] + np.minimum(midline[..., 2], shapes[:, NOSE_BRIDGE, None, 2])) / 2
    guessed = turned(np.minimum(shown_yaw, random.uniform(LEAST_GUESSED_YAW, 90, count)))
    seen[:, far] = midline @ shown.mT + (shapes[:, far] - midline) @ guessed.mT

    points = (seen[..., 0] + 1j * seen[..., 1]) / (1 + seen[..., 2] * random.random((count, 1)) / NEAREST_CAMERA)
    return points + _errors(face.mean, shown_yaw, random), turned(yaw)


def half_mirrored(
    points: np.ndarray, rotations: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    mirrored = random.random(len(points)) < 0.5
    return (
        np.where(mirrored[:, None], -points[:, MIRROR].conj(), points),
        np.where(mirrored[:, None, None], rotations * FLIP * FLIP[:, None], rotations),
    )


def _shapes(face: Face3d, count: int, random: np.random.Generator) -> np.ndarray:
    identity = IDENTITY_SPREAD * random.standard_normal((count, len(face.identity)), np.float32)
    strength, chance = random.random((2, count, len(face.expression)), np.float32)
    expression = strength**2 * (chance < EXPRESSION_SHARE)
    return face.mean + np.tensordot(identity, face.identity, 1) + np.tensordot(expression, face.expression, 1)


def _as_labelled(shapes: np.ndarray, mean: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A labeller's habits are the same on both sides of the face."""
    offsets = HABIT * random.standard_normal(shapes.shape, np.float32)
    outward = mean[JAW, :1] / mean[JAW, 0].max()
    depth, slide = random.standard_normal((2, len(shapes), 1, 1), np.float32)
    offsets[:, JAW, 2:] += EAR_DEPTH * (0.5 + depth) * outward**2
    offsets[:, JAW] += 0.2 * slide * outward * np.gradient(mean[JAW], axis=0)
    return shapes + (offsets + offsets[:, MIRROR] * FLIP) / 2


def _on_silhouette(shapes: np.ndarray, rotations: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(N, 8, 3): for each point of the far jaw, the place on the cheek before it that lies furthest out as seen."""
    count, jaw = len(shapes), shapes[:, FAR_JAW, None]
    front = shapes[:, CHIN, 2] + random.normal(0, 0.5, count)
    # The cheek is a quarter of a superellipse, from the jaw to the midline.
    along, fullness = np.linspace(0, np.pi / 2, 7), random.uniform(0.6, 1, (count, 1, 1))
    cheek = np.repeat(jaw, len(along), axis=2)
    cheek[..., 0] *= np.cos(along) ** fullness
    cheek[..., 2] += (front[:, None, None] - jaw[..., 2]) * np.sin(along) ** fullness
    # The direction across the image that is square to the head's long axis, in the head's own frame.
    across = rotations[:, 0] * rotations[:, 1, 1:2] - rotations[:, 1] * rotations[:, 0, 1:2]
    outermost = np.einsum("njki,ni->njk", cheek, across).argmin(axis=2)
    slid = np.take_along_axis(cheek, outermost[..., None, None], axis=2) - jaw
    # Some labels slide only part of the way, and 3D labels not at all.
    return (jaw + np.minimum(random.uniform(0, 4, (count, 1, 1, 1)), 1) * slid)[:, :, 0]


def _errors(mean: np.ndarray, yaw: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(N, 68) complex. They are larger on the jaw and on the far side, and partly shared between neighbours."""
    own, shared = random.standard_normal((2, len(yaw), len(mean), 2), np.float32).view(np.complex64)[..., 0]
    nearness = np.exp(-np.square(mean[:, None] - mean).sum(axis=2) / (2 * SMOOTH_REACH**2))
    errors = NOISE * own + SMOOTH_NOISE * shared @ (nearness / np.linalg.norm(nearness, axis=0))
    errors[:, JAW] *= 2
    hidden = np.sin(np.radians(yaw[:, None])) ** 2 * np.clip(-mean[:, 0] / 3, 0, 1)
    return errors * (1 + 2 * hidden) * random.lognormal(0, 0.5, (len(yaw), 1))
