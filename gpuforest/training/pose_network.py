"""Training the network of `faces.pose`."""

import numpy as np

from gpuforest.backend import get_backend
from gpuforest.core.arrays import Array
from gpuforest.core.geometry import similarity_fitter
from gpuforest.faces.pose import PREFIX, upright
from gpuforest.training.descent import Learner, descend
from gpuforest.training.job import Arrays
from gpuforest.training.posed_faces import MIRROR, Face3d

EPOCHS, BATCH, RATE, WIDTH = 6, 512, 0.01, 64
INPUT_GAIN = 5.0
MIRRORED_AXES = np.array([-1, 1, -1, 1, 1, 1])


def train_pose_network(face: Face3d, points: np.ndarray, rotations: np.ndarray, random: np.random.Generator) -> Arrays:
    """From (N, 68) complex points and their heads' (N, 3, 3) rotations.

    Its outputs are x and y of the head's y axis, the same of its z axis, and then the z of each.
    """
    mean = face.mean[:, 0] + 1j * face.mean[:, 1]
    mean /= np.sqrt(np.mean(np.abs(mean) ** 2))
    fitter = similarity_fitter(mean)
    shapes, steps = upright(points, fitter.astype(np.complex128))
    usual = np.c_[mean.real, mean.imag].ravel()
    features = ((shapes - usual) * INPUT_GAIN).astype(np.float32)
    in_plane = (rotations[:, 0, 1:] + 1j * rotations[:, 1, 1:]) * (np.abs(steps) / steps)
    axes = np.c_[in_plane.view(np.float64), rotations[:, 2, 1:]].astype(np.float32)
    learner = Learner(get_backend("cpu"), random)

    def gradient_of(rows: Array) -> Array:
        """Of the error's length, and not its square: a point far off must not pull the angles."""
        hidden = learner.dense("first", features[rows], WIDTH, relu=True)
        errors = learner.dense("axes", learner.dense("second", hidden, WIDTH, relu=True), 6, gain=0.1) - axes[rows]
        return errors / np.sqrt(np.square(errors).sum(axis=1, keepdims=True) + 1e-4) / len(rows)

    descend(learner, gradient_of, len(features), EPOCHS, BATCH, "Head pose", RATE)
    weights = dict(learner.weights)
    weights["first.weight"] = weights["first.weight"] * INPUT_GAIN
    weights["first.bias"] = weights["first.bias"] - usual @ weights["first.weight"]
    stored = {name: array.astype(np.float32) for name, array in _symmetric(weights).items()} | {"fitter": fitter}
    return {PREFIX + name: array for name, array in stored.items()}


def _symmetric(weights: Arrays) -> Arrays:
    """The weights with which one pass gives the mean of the answers for a face and for its mirror image."""
    first, last = weights["first.weight"], weights["axes.weight"]
    reads_mirror = (first.reshape(-1, 2, WIDTH)[MIRROR] * [[-1], [1]]).reshape(first.shape)
    return weights | {
        "first.weight": np.c_[first, reads_mirror],
        "first.bias": np.tile(weights["first.bias"], 2),
        "axes.weight": np.r_[last, last * MIRRORED_AXES] / 2,
        "axes.bias": weights["axes.bias"] * (MIRRORED_AXES > 0),
    }
