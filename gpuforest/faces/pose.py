"""Head pose from 68 points.

Axes run x right, y down and z away from the camera, and a head's rotation is Rx(-pitch) Ry(yaw) Rz(roll). A small
network reads the points, freed of their place, size and roll, and gives two of the head's own axes.
"""

from collections.abc import Container
from functools import lru_cache
from typing import Any

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.arrays import Array
from gpuforest.core.face3d import FACE3D
from gpuforest.core.parts import layout_of
from gpuforest.core.schemes import IBUG68, Scheme

NETWORKS = {"face3d": FACE3D, "merlrav": FACE3D.with_name("merlrav_pose.npz")}
PREFIX = "pose/"
# In profile, pitch and roll turn the head about one axis, and the least noise would swing both. This damps that.
GIMBAL_DAMPING = 0.15
_TINY = 1e-30


def has_head_pose(scheme: Scheme) -> bool:
    return layout_of(scheme) is IBUG68


def pose_network_for(data: Container[str]) -> str:
    """For a model that learnt from these data sets. MERL-RAV's network is better, but passes its terms to no other."""
    return "merlrav" if "merlrav" in data else "face3d"


def head_pose(points: Array, network: str, backend: Backend) -> Array:
    """(F, 3) float32 yaw, pitch and roll in degrees, from (F, 68) complex64 points.

    Sums are in float64, so that a face's angles do not depend on its batch.
    """
    xp, weights = backend.xp, _weights(network, backend)
    shapes, steps = upright(points, weights["fitter"])
    # The first layer has two halves, which read the face and its mirror image. The last takes their mean.
    hidden = xp.maximum(shapes @ weights["first.weight"] + weights["first.bias"], 0)
    hidden = hidden.reshape(-1, len(weights["second.bias"]))
    hidden = xp.maximum(hidden @ weights["second.weight"] + weights["second.bias"], 0)
    axes = hidden.reshape(-1, len(weights["axes.weight"])) @ weights["axes.weight"] + weights["axes.bias"]
    in_plane = axes.view(np.complex128)[:, :2] * (steps / xp.abs(steps))
    return _angles(in_plane[:, 0], axes[:, 4], in_plane[:, 1], axes[:, 5], xp)


def upright(points: Array, fitter: Array) -> tuple[Array, Array]:
    """(F, 2 L) float64 x, y in face units, and the (F, 1) steps of the similarities that take them back."""
    similarities = points @ fitter
    steps = similarities[:, :1] + _TINY
    return ((points - similarities[:, 1:]) / steps).view(np.float64), steps


def _angles(down: Array, down_z: Array, back: Array, back_z: Array, xp: Any) -> Array:
    """From the head's y and z axes, each as x + iy and z. Neither need be of length 1."""
    yaw = xp.arctan2(back.real, xp.hypot(back.imag, back_z))
    pitch = xp.arctan2(back.imag, xp.hypot(back_z, GIMBAL_DAMPING * back.real**2))
    # Roll is how far the y axis is still turned, once the pitch and the yaw are undone.
    level = (down_z + 1j * down.imag) * xp.exp(-1j * pitch)
    roll = xp.arctan2(xp.sin(yaw) * level.real - xp.cos(yaw) * down.real, level.imag)
    return (xp.stack([yaw, pitch, roll], axis=1) * (180 / np.pi)).astype(np.float32)


@lru_cache(16)
def _weights(network: str, backend: Backend) -> dict[str, Array]:
    with np.load(NETWORKS[network]) as file:
        stored = {name.removeprefix(PREFIX): file[name] for name in file if name.startswith(PREFIX)}
    return {name: backend.upload(array.astype(np.result_type(array, np.float64))) for name, array in stored.items()}


def rotation_matrices(head_pose: np.ndarray) -> np.ndarray:
    """(F, 3, 3) from (F, 3) angles in degrees. The columns are the head's x, y and z axes."""
    yaw, pitch, roll = np.radians(head_pose, dtype=np.float64).T
    return _about(0, -pitch) @ _about(1, yaw) @ _about(2, roll)


def _about(axis: int, angles: np.ndarray) -> np.ndarray:
    matrices, first, second = np.tile(np.eye(3), (len(angles), 1, 1)), (axis + 1) % 3, (axis + 2) % 3
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angles)
    matrices[:, second, first], matrices[:, first, second] = np.sin(angles), -np.sin(angles)
    return matrices
