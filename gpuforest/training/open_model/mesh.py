"""From MediaPipe's mesh to the 68 points. The mesh traces each part, and the 3D face says where on it a point lies."""

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex, as_pairs

LEFT_JAW = (162, 127, 234, 93, 132, 58, 172, 136, 150, 149, 176, 148)
RIGHT_JAW = (377, 400, 378, 379, 365, 397, 288, 361, 323, 454, 356, 389)
# The points of each curve, its vertices, and the share of its length that lies beyond each end point.
CURVES = (
    (range(17), (*LEFT_JAW, 152, *RIGHT_JAW), 0),
    (range(17, 22), (70, 63, 105, 66, 107), 0),
    (range(22, 27), (336, 296, 334, 293, 300), 0),
    (range(27, 31), (168, 6, 197, 195, 5, 4), 0),
    (range(31, 36), (98, 97, 2, 326, 327), 0.13),
    ((36, 37, 38, 39), (33, 246, 161, 160, 159, 158, 157, 173, 133), 0),
    ((36, 41, 40, 39), (33, 7, 163, 144, 145, 153, 154, 155, 133), 0),
    ((42, 43, 44, 45), (362, 398, 384, 385, 386, 387, 388, 466, 263), 0),
    ((42, 47, 46, 45), (362, 382, 381, 380, 374, 373, 390, 249, 263), 0),
    (range(48, 55), (61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291), 0),
    ((48, 59, 58, 57, 56, 55, 54), (61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291), 0),
    (range(60, 65), (78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308), 0),
    ((60, 67, 66, 65, 64), (78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308), 0),
)
NOSE_TIP, EYE_CORNERS, TEMPLES, MIDLINE = 4, (33, 263), (234, 454), (168, 152)
JAW, FEATURES, OUTER_CORNERS = slice(17), slice(27, 68), [36, 45]  # Of the 68 points.
JAW_SIDES = (list(range(9)), list(range(16, 7, -1)))  # Each down to the chin.
CAMERA_DISTANCE = 17  # In eye distances: about a metre and a half.
NOSE_REACH = 0.6  # Of the eye distance: the nose and the lips, which stand out from the cheeks.


def _lengths(curve: np.ndarray) -> np.ndarray:
    """From 0 to 1 along (K, 2 or 3) places."""
    lengths = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    return lengths / lengths[-1]


def _hull(vertices: np.ndarray) -> np.ndarray:
    return as_complex(cv2.convexHull(np.ascontiguousarray(vertices[:, :2], np.float32))[:, 0])


def outlines(mesh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of two convex polygons that together make the silhouette: the cheeks', and the nose's."""
    reach = NOSE_REACH * np.linalg.norm(np.subtract(*mesh[list(EYE_CORNERS)]))
    near = np.linalg.norm(mesh - mesh[NOSE_TIP], axis=1) < reach
    return _hull(mesh[~near]), _hull(mesh[near])


def yaw_of(mesh: np.ndarray) -> float:
    """In degrees; positive where the side of the face on the image's left is the far one."""
    left, right = mesh[list(TEMPLES)]
    return float(np.degrees(np.arcsin((left - right)[2] / np.linalg.norm(left - right))))


def _on_curves(mesh: np.ndarray, face3d: np.ndarray) -> np.ndarray:
    """(68, 3) from a (468, 3) mesh and the (68, 3) mean of the 3D face."""
    points = np.empty(face3d.shape)
    for own, vertices, spare in CURVES:
        shares, curve = spare + (1 - 2 * spare) * _lengths(face3d[list(own)]), mesh[list(vertices)]
        points[list(own)] = np.transpose([np.interp(shares, _lengths(curve), axis) for axis in curve.T])
    return points


def _head_axes(points: np.ndarray, face3d: np.ndarray) -> np.ndarray:
    """(3, 3): the 3D face's axes among these points. The features give their turn, and the eyes their length."""
    own, usual = (each[FEATURES] - each[FEATURES].mean(axis=0) for each in (points, face3d))
    left, _, right = np.linalg.svd(usual.T @ own)
    seen, whole = (np.linalg.norm(np.subtract(*each[OUTER_CORNERS])) for each in (points, face3d))
    return left @ right * seen / whole


def jaw_offsets(meshes: np.ndarray, face3d: np.ndarray) -> np.ndarray:
    """(17, 3), along the head's axes: from the usual mesh's oval to the 3D face's jaw, with their eyes together.

    The oval runs from the temples, and in front of the ears. The jaw starts lower, and further back.
    """
    wanted = face3d - face3d[OUTER_CORNERS].mean(axis=0)
    distance = CAMERA_DISTANCE * np.linalg.norm(np.subtract(*face3d[OUTER_CORNERS]))
    wanted[:, :2] *= distance / (distance + wanted[:, 2:])  # A mesh is in perspective.
    shapes = (_on_curves(mesh, face3d) for mesh in meshes)
    usual = np.mean(
        [(each - each[OUTER_CORNERS].mean(axis=0)) @ np.linalg.inv(_head_axes(each, face3d)) for each in shapes], axis=0
    )
    return (wanted - usual)[JAW]


def points_of(mesh: np.ndarray, face3d: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """(68,) complex64. offsets: the `jaw_offsets`."""
    solid = _on_curves(mesh, face3d)
    solid[JAW] += offsets @ _head_axes(solid, face3d)
    points = (solid[:, 0] + 1j * solid[:, 1]).astype(np.complex64)
    down = complex(*np.subtract(*mesh[list(MIDLINE[::-1]), :2]))
    outward = np.gradient(face3d[JAW, 0] + 1j * face3d[JAW, 1]) * down
    far = face3d[JAW, 0] * yaw_of(mesh) < 0
    points[JAW] = np.where(far, _slid(points[JAW], outward, outlines(mesh)[0]), points[JAW])
    for side in JAW_SIDES:
        points[side] = _from_eye_level(points[side], *points[OUTER_CORNERS])
    return points


def _from_eye_level(side: np.ndarray, left: complex, right: complex) -> np.ndarray:
    """People label a jaw in the picture: in even steps, from the line through the eyes' corners down to the chin."""
    curve = np.r_[3 * side[0] - 2 * side[1], side]  # Lengthened, for a head that looks up.
    lengths, depths = _lengths(as_pairs(curve)), ((curve - left) / (right - left)).imag
    start = np.interp(0, np.maximum.accumulate(depths), lengths)
    return np.interp(np.linspace(start, 1, len(side)), lengths, curve)


def _slid(points: np.ndarray, ways: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Each point goes its way to a convex polygon's edge. People label the silhouette where a cheek hides the jaw."""
    normals = (np.roll(corners, -1) - corners) * -1j * np.sign(cv2.contourArea(as_pairs(corners), oriented=True))
    room, speed = ((corners - points[:, None]) * normals.conj()).real, (ways[:, None] * normals.conj()).real
    return points + ways * np.divide(room, speed, np.full(room.shape, np.inf), where=speed > 0).min(axis=1).clip(0)
