"""The field's usual figures, as plain functions of arrays. Errors and rates are percentages."""

from statistics import harmonic_mean

import cv2
import numpy as np

FAILURE_LIMIT = 10.0
EDGE_TOLERANCE = 0.015  # Of the face size.


def point_errors(points: np.ndarray, truth: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(F, L) distances, in % of each face's unit, between two (F, L, 2) arrays.

    NaN where the true point or a usable unit is missing. A NaN prediction is infinitely wrong.
    """
    distances = np.linalg.norm(points.astype(np.float64) - truth, axis=2)
    distances[np.isnan(distances) & ~np.isnan(truth).any(axis=2)] = np.inf
    return 100 * distances / np.where(units > 0, units, np.nan)[:, None]


def face_errors(errors: np.ndarray) -> np.ndarray:
    """(F,) means of (F, L) point errors; NaN for a face that has none."""
    counts = np.count_nonzero(~np.isnan(errors), axis=1)
    return np.nansum(errors, axis=1) / np.where(counts, counts, np.nan)


def failure_rate(errors: np.ndarray, limit: float = FAILURE_LIMIT) -> float:
    return 100 * float(np.mean(errors > limit))


def error_auc(errors: np.ndarray, limit: float = FAILURE_LIMIT) -> float:
    """The exact area under the cumulative error curve up to `limit`, in % of the most possible."""
    return 100 * float(np.mean(1 - np.minimum(errors, limit) / limit))


def _counts_by_threshold(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each distinct score, from the highest down. Ties stay together."""
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(scores[order]) < 0, True))
    true = np.cumsum(positive[order])[ends]
    return true, ends + 1 - true


def precision_recall_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and recall at each distinct score. High scores stand for positives; there must be one."""
    true, false = _counts_by_threshold(scores, positive)
    return 100 * (true / (true + false)), 100 * (true / true[-1])


def recall_at_precision(scores: np.ndarray, positive: np.ndarray, precision: float = 80) -> float:
    precisions, recalls = precision_recall_curve(scores, positive)
    return float(recalls[precisions >= precision].max(initial=0))


def precision_and_recall(called: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    right = int(np.count_nonzero(called & positive))
    return 100 * right / max(int(called.sum()), 1), 100 * right / max(int(positive.sum()), 1)


def roc_auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The probability that a positive outscores a negative, with ties as half. NaN without both kinds."""
    if positive.all() or not positive.any():
        return float("nan")
    true, false = (np.append(0, counts / counts[-1]) for counts in _counts_by_threshold(scores, positive))
    return 100 * float(np.trapezoid(true, false))


def calibration_error(probabilities: np.ndarray, positive: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between probability and frequency, in equal bins."""
    places = np.clip(probabilities * bins, 0, bins - 1).astype(np.intp)
    gaps = np.bincount(places, probabilities.astype(np.float64) - positive)
    return 100 * float(np.abs(gaps).sum()) / len(probabilities)


def mask_iou(guess: np.ndarray, truth: np.ndarray) -> float:
    """Intersection over union of two bool masks. Two empty masks agree fully."""
    union = int(np.count_nonzero(guess | truth))
    return 100 * int(np.count_nonzero(guess & truth)) / union if union else 100.0


def boundary_f1(guess: np.ndarray, truth: np.ndarray, tolerance: float) -> float:
    """F1 of two bool masks' outlines. A pixel of one is matched if the other passes within `tolerance` pixels."""
    x, y, width, height = cv2.boundingRect((guess | truth).astype(np.uint8))
    window = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    masks = [mask[window].astype(np.uint8) for mask in (guess, truth)]
    guessed, actual = (mask > cv2.erode(mask, np.ones((3, 3), np.uint8)) for mask in masks)
    if not (guessed.any() and actual.any()):
        return 100.0 * np.array_equal(guess, truth)

    def share_matched(outline: np.ndarray, other: np.ndarray) -> float:
        distances = cv2.distanceTransform(np.logical_not(other).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        return float(np.mean(distances[outline] <= tolerance))

    return 100 * harmonic_mean([share_matched(guessed, actual), share_matched(actual, guessed)])


def confusion(guess: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(2, 2) pixel counts of two bool masks, indexed by truth and then guess. Tables of many faces add up."""
    both, guessed, actual = (np.count_nonzero(mask) for mask in (guess & truth, guess, truth))
    return np.array([[truth.size - guessed - actual + both, guessed - both], [actual - both, both]])


def accuracies(counts: np.ndarray) -> tuple[float, float]:
    """From a `confusion` table, the share of right pixels, and the mean of each class's share."""
    right, totals = np.diag(counts), counts.sum(axis=1)
    return 100 * float(right.sum() / totals.sum()), 100 * float(np.mean(right[totals > 0] / totals[totals > 0]))
