"""The statistics of labelled shapes: their mean, and what is likely for points without a label."""

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import similarity_fitter, to_face
from gpuforest.core.parts import anchor_rows, traces_jaw
from gpuforest.core.schemes import Scheme

LABEL_NOISE = 0.015  # In face units.
FACE_AREA = 0.62  # Of a face's outline from brows to chin, in face units.
LONGEST_OUTLINE_GAP = 0.4  # In widths of the points.


def mean_shape(points: np.ndarray, boxes: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(L,) complex64 in face units, from (F, L) points (NaN where missing) and the similarities of their boxes."""
    if never := [scheme.names[index] for index in np.flatnonzero(np.isnan(points).all(axis=0))]:
        raise InputError(f"no training face has a position for {', '.join(never[:5])}")
    mean = np.nanmean(to_face(boxes, points), axis=0)
    if scheme.mirror:
        mean = (mean - mean[list(scheme.mirror)].conj()) / 2
    return mean.astype(np.complex64)


class ShapePrior:
    """A Gaussian over shapes, which fills in the points that a face's labels leave out."""

    def __init__(self, mean: np.ndarray, points: np.ndarray) -> None:
        self.mean = mean
        known = (~np.isnan(points)).sum(axis=1)
        fullest = points[known >= max(np.median(known), 2)][:3000]
        deviations = np.nan_to_num([self._in_units(shape)[1] - mean for shape in fullest]).astype(np.complex64)
        # A similarity fitted to a few points is itself uncertain.
        similarities = 0.1 * np.array([mean, 1j * mean, np.ones_like(mean), 1j * np.ones_like(mean)])
        shapes, similarities = (
            as_pairs(rows).reshape(len(rows), -1).astype(np.float64) for rows in (deviations, similarities)
        )
        self.covariance = shapes.T @ shapes / len(shapes) + similarities.T @ similarities

    def _in_units(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = ~np.isnan(points)
        similarity = points[known] @ similarity_fitter(self.mean[known])
        return similarity, (points - similarity[1]) / similarity[0]

    def complete(self, points: np.ndarray) -> np.ndarray:
        """(L,) points, with each NaN replaced by its likeliest position."""
        missing = np.isnan(points)
        if not missing.any():
            return points
        similarity, units = self._in_units(points)
        seen = np.repeat(~missing, 2)
        observed = self.covariance[np.ix_(seen, seen)] + LABEL_NOISE**2 * np.eye(seen.sum())
        deviation = self.covariance[:, seen] @ np.linalg.solve(observed, as_pairs(units - self.mean).ravel()[seen])
        return np.where(
            missing, (self.mean + as_complex(deviation.reshape(-1, 2))) * similarity[0] + similarity[1], points
        )


def outline_growth(mean: np.ndarray) -> float:
    """How much a scheme's hull must grow to cover a face. It is 1 for schemes that trace the jaw."""
    area = cv2.contourArea(cv2.convexHull(as_pairs(mean)))
    return float(np.clip(np.sqrt(FACE_AREA / max(area, 1e-6)), 1, 1.7))


def shows_outline(scheme: Scheme, mean: np.ndarray) -> bool:
    """Whether a face's points say where it ends: by their names, or by running closely round its sides and chin."""
    if traces_jaw(scheme) or anchor_rows(scheme):
        return True
    hull = as_complex(cv2.convexHull(as_pairs(mean))[:, 0])
    ends = np.stack([hull, np.roll(hull, 1)])
    below_brows = ends.imag.max(axis=0) > mean.imag.min() + np.ptp(mean.imag) / 3
    return bool((np.abs(ends[0] - ends[1])[below_brows] < LONGEST_OUTLINE_GAP * np.ptp(mean.real)).all())


def draw_outline(points: np.ndarray, size: int, growth: float = 1, forehead: complex = 0) -> np.ndarray:
    """(size, size) uint8: 255 within the points' hull, grown about its centre and drawn out by `forehead`."""
    centre = points.mean()
    spread = (points - centre) * growth
    corners = as_pairs(centre + np.concatenate([spread, 0.85 * spread + forehead]))
    outline = np.zeros((size, size), np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(np.rint(corners * 16).astype(np.int32)), 255, shift=4)
    return outline
