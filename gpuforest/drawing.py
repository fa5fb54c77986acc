"""Overlays: a tint on the visible face, green dots for visible points and red crosses for hidden ones."""

import cv2
import numpy as np

from gpuforest.core.schemes import IBUG68
from gpuforest.faces import Faces
from gpuforest.faces.pose import rotation_matrices
from gpuforest.io.images import as_image

VISIBLE, HIDDEN, TINT = (60, 255, 110), (255, 50, 50), (0, 140, 255)
AXES = ((255, 40, 40), (40, 220, 40), (70, 130, 255))
_HALO, _LABEL = (0, 0, 0), (255, 255, 255)
_TINT_STRENGTH = 0.3
_MARK_PER_FACE_SIZE = 1 / 75
_AXIS_PER_MARK = 45
_SHIFT = 4  # OpenCV draws at positions with this many bits of fraction.
_FAR = 2**20  # Positions are kept within this, so that they fit OpenCV's integers.


def draw_faces(image: np.ndarray, faces: Faces, axes: bool = False) -> np.ndarray:
    """An RGB copy of `image` with all of `faces` drawn on it. Marks grow with the face.

    axes: also draw each head's pose from its nose, if it has one: red across the face, green down it, blue out of it.
    """
    canvas = np.array(as_image(image), order="C")
    faces = faces.to_host()
    if faces.crop_masks is not None:
        for row in range(len(faces)):
            _tint(canvas, *faces.mask_window(row))
    angles = faces.head_pose if axes else None
    for row, points in enumerate(np.clip(faces.points, -_FAR, _FAR)):
        radius = max(1.0, float(np.ptp(points, axis=0).max()) * _MARK_PER_FACE_SIZE)
        hidden = np.zeros(len(points), bool) if faces.visibility is None else faces.visibility[row] < 0.5
        _dots(canvas, points[~hidden], radius)
        _crosses(canvas, points[hidden], radius)
        if angles is not None:
            _axes(canvas, points, rotation_matrices(angles[row, None])[0], radius)
        if faces.track_ids is not None:
            _label(canvas, f"#{faces.track_ids[row]}", points.min(axis=0), radius)
    return canvas


def _fixed(values: np.ndarray | float) -> np.ndarray:
    return np.rint(np.multiply(values, 1 << _SHIFT)).astype(np.int32)


def _tint(canvas: np.ndarray, window: tuple[slice, slice], mask: np.ndarray) -> None:
    if not mask.size:
        return
    weights = mask * np.float32(_TINT_STRENGTH / 255)
    tint = cv2.merge([np.full_like(mask, value) for value in TINT])
    canvas[window] = cv2.blendLinear(canvas[window], tint, 1 - weights, weights)


def _dots(canvas: np.ndarray, points: np.ndarray, radius: float) -> None:
    # On a small face a halo would hide more than it shows.
    layers = [(_HALO, radius * 1.3), (VISIBLE, radius * 0.9)] if radius >= 1.5 else [(VISIBLE, radius * 0.6)]
    for colour, size in layers:
        fixed_size = int(_fixed(size))
        for centre in _fixed(points).tolist():
            cv2.circle(canvas, centre, fixed_size, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def _crosses(canvas: np.ndarray, points: np.ndarray, radius: float) -> None:
    arms = 1.2 * radius * np.array([[[-1, -1], [1, 1]], [[-1, 1], [1, -1]]])
    strokes = list(_fixed(points[:, None, None] + arms).reshape(-1, 2, 2))
    width = max(1, min(round(radius * 0.5), 1000))
    layers = [(_HALO, width + max(1, round(width * 0.8)))] if radius >= 2.5 else []
    for colour, thickness in [*layers, (HIDDEN, width)]:
        cv2.polylines(canvas, strokes, False, colour, thickness, cv2.LINE_AA, _SHIFT)


def _axes(canvas: np.ndarray, points: np.ndarray, rotation: np.ndarray, radius: float) -> None:
    nose, length = points[IBUG68.names.index("nose_tip")], _AXIS_PER_MARK * radius
    directions, width = (rotation * [1, 1, -1]).T, max(2, min(round(radius), 1000))
    for axis in np.argsort(-directions[:, 2]):  # The furthest first.
        ends = _fixed(np.array([nose, nose + length * directions[axis, :2]])).tolist()
        for colour, thickness in ((_HALO, width + 2), (AXES[axis], width)):
            cv2.line(canvas, ends[0], ends[1], colour, thickness, cv2.LINE_AA, _SHIFT)


def _label(canvas: np.ndarray, text: str, corner: np.ndarray, radius: float) -> None:
    scale = min(max(0.4, radius * 0.3), 20)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    pad = max(2, height // 5)
    x, y = max(int(corner[0]), pad), max(int(corner[1] - 4 * radius) - pad, height + pad)
    cv2.rectangle(canvas, (x - pad, y - height - pad), (x + width + pad, y + pad), _HALO, cv2.FILLED)
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, _LABEL, 1, cv2.LINE_AA)
