"""Steadying one face's results without lag.

Optical flow, which is quiet, carries the last frame's results along with the head. The model, which is noisy, then
only corrects them: a little where they differ by its usual noise, and fully where they differ by more.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from gpuforest.core.arrays import present
from gpuforest.faces import Faces
from gpuforest.video.flow import face_size, moved

STEADY_GAIN = 0.12  # The share of a small correction that is taken in one frame.
REAL_CHANGE = 4.5  # A correction this many times the usual is a blink, a word or a hand, and is taken whole.
NOISE_GAIN = 0.15
POINT_NOISE = (0.002, 0.007)  # The least and the most that is taken for usual, in face sizes.
VISIBILITY_NOISE = (0.03, 0.08)
REAL_MASK_CHANGE = 0.3 * 255  # Of the mean over a square of MASK_BOX of the mask's side.
MASK_BOX = 1 / 16
_MASK_GAINS = np.minimum(STEADY_GAIN + (np.arange(256) / REAL_MASK_CHANGE) ** 4, 1).astype(np.float32)


@dataclass(frozen=True)
class Steady:
    """What is believed of a face. The last four are None if the model has no masks.

    point_noise, visibility_noise: (L,) usual sizes of the corrections. mask: (S, S) uint8, with its (2, 3) matrix.
    """

    points: np.ndarray
    point_noise: np.ndarray
    visibility: np.ndarray | None = None
    visibility_noise: np.ndarray | None = None
    mask: np.ndarray | None = None
    mask_matrix: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Faces) -> "Steady":
        usual = np.ones(fit.points.shape[1], np.float32)
        points, point_noise = fit.points[0].copy(), usual * 2 * POINT_NOISE[0]
        if fit.visibility is None:
            return cls(points, point_noise)
        visibility, mask, matrix = (
            present(rows)[0].copy() for rows in (fit.visibility, fit.crop_masks, fit.mask_matrices)
        )
        return cls(points, point_noise, visibility, usual * VISIBILITY_NOISE[1], mask, matrix)

    def carried(self, motion: np.ndarray) -> "Steady":
        matrix = None if self.mask_matrix is None else _after(self.mask_matrix, motion)
        return replace(self, points=moved(self.points, motion), mask_matrix=matrix)

    def corrected(self, fit: Faces) -> "Steady":
        gaps = fit.points[0] - self.points
        gains, point_noise = _gains(np.hypot(*gaps.T) / face_size(self.points), self.point_noise, POINT_NOISE)
        points = self.points + gains[:, None] * gaps
        if fit.visibility is None:
            return Steady(points, point_noise)
        changes = fit.visibility[0] - present(self.visibility)
        shares, noise = _gains(np.abs(changes), present(self.visibility_noise), VISIBILITY_NOISE)
        # The mask's crop wanders with the fit, so it too follows the flow, and the new mask is brought into it.
        old, new, mask = present(self.mask_matrix), present(fit.mask_matrices)[0], present(fit.crop_masks)[0]
        matrix, flags = old + gains.mean() * (new - old), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        mask = cv2.warpAffine(mask, _after(matrix, cv2.invertAffineTransform(new)), mask.shape, flags=flags)
        visibility = present(self.visibility) + shares * changes
        return Steady(points, point_noise, visibility, noise, _blended(present(self.mask), mask), matrix)

    def shown(self, fit: Faces, track_id: int) -> Faces:
        """The fit, with these results in place of its own."""
        shift = (self.points - fit.points[0]).sum(axis=0) / len(self.points)
        own: dict[str, Any] = {"points": self.points, "boxes": (fit.boxes.reshape(2, 2) + shift).ravel()}
        if self.visibility is not None:
            inside = ((self.points >= -0.5) & (self.points <= fit.image_sizes[0, ::-1] - 0.5)).all(axis=1)
            own |= {"visibility": self.visibility * inside, "crop_masks": self.mask, "mask_matrices": self.mask_matrix}
        rows: dict[str, Any] = {name: values[None].copy() for name, values in own.items()}
        return replace(fit, track_ids=np.array([track_id]), **rows)


def _gains(gaps: np.ndarray, usual: np.ndarray, limits: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The share of each gap to close, and the usual gaps from now on."""
    gains = np.minimum(STEADY_GAIN + (gaps / (REAL_CHANGE * usual)) ** 4, 1)
    return gains, (usual + NOISE_GAIN * (np.minimum(gaps, 2 * usual) - usual)).clip(*limits)


def _after(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    joined = second[:, :2] @ first
    joined[:, 2] += second[:, 2]
    return joined.astype(np.float32)


def _blended(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    side = int(MASK_BOX * len(now)) | 1
    gains = cv2.LUT(cv2.blur(cv2.absdiff(now, before), (side, side)), _MASK_GAINS)
    return cv2.blendLinear(now, before, gains, 1 - gains)
