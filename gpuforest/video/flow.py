"""How a head moved from one frame to the next."""

import cv2
import numpy as np

FACE_PIXELS = 64
MOST_ANCHORS, FEWEST_ANCHORS = 24, 4
STILL = np.eye(2, 3)


class Flow:
    """A small grey copy of one face, from which to find it in the next frame."""

    def __init__(self, image: np.ndarray, points: np.ndarray, visibility: np.ndarray | None) -> None:
        size, limits, self._shape = face_size(points), image.shape[1::-1], image.shape
        self._step = max(1, int(size / FACE_PIXELS))
        self._corner = np.clip(points.min(axis=0) - size / 2, 0, limits).astype(int)
        self._extent = (np.clip(points.max(axis=0) + size / 2, 0, limits).astype(int) - self._corner) // self._step
        # A hand in front of the face has a motion of its own.
        anchors = points if visibility is None else points[visibility >= 0.5]
        anchors = anchors[:: len(anchors) // MOST_ANCHORS + 1]
        self._anchors = ((anchors - self._corner + 0.5) / self._step - 0.5).astype(np.float32)
        self._before = self._patch(image) if len(anchors) >= FEWEST_ANCHORS and self._extent.min() >= 16 else None

    def motion(self, image: np.ndarray) -> np.ndarray:
        """(2, 3), from the last frame's pixels to this one's. It is STILL where the motion cannot be seen."""
        if self._before is None or image.shape != self._shape:
            return STILL
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            self._before, self._patch(image), self._anchors, self._anchors.copy(), winSize=(15, 15), maxLevel=3
        )
        seen = status.ravel() == 1
        if seen.sum() < FEWEST_ANCHORS:
            return STILL
        motion, _ = cv2.estimateAffinePartial2D(self._anchors[seen], moved[seen], method=cv2.LMEDS)
        if motion is None or not 0.7 < np.hypot(*motion[0, :2]) < 1.4:
            return STILL
        origin = self._corner + (self._step - 1) / 2
        motion[:, 2] = self._step * motion[:, 2] + origin - motion[:, :2] @ origin
        return motion

    def _patch(self, image: np.ndarray) -> np.ndarray:
        (x0, y0), (x1, y1) = self._corner, self._corner + self._extent * self._step
        grey = cv2.cvtColor(image[y0:y1, x0:x1], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, self._extent.tolist(), interpolation=cv2.INTER_AREA)


def moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(N, 2) float32 points, taken through a (2, 3) matrix."""
    return (points @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


def face_size(points: np.ndarray) -> float:
    return max(float(np.ptp(points, axis=0).max()), 1.0)
