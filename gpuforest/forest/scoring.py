"""Scoring the candidate splits of many nodes at once (eq. 2, 3 and 5)."""

from typing import Any

import numpy as np

from gpuforest.core.arrays import Array


def _negative_entropy(sums: Array, counts: Array, xp: Any) -> Array:
    """A side's size times minus its entropy, for (N, K, C) sums of targets and (N, C) sizes."""
    return (sums * xp.log(xp.maximum(sums, 1e-3))).sum(axis=1) - sums.sum(axis=1) * xp.log(xp.maximum(counts, 1))


def best_splits(
    differences: Array, thresholds: Array, targets: Array, valid: Array, min_samples: int, xp: Any
) -> tuple[Array, Array, Array]:
    """Each node's best test, its threshold, and the information gain for each sample, in units of the targets.

    differences: (N, S, C) int16, of S samples under C tests. thresholds: (N, T, C) int16.
    targets: (N, S, K) float32 class affiliations. Whole numbers keep the sums exact on every device.
    valid: (N, S) bool; the other samples are padding. The gain is -1 where no split leaves enough samples.
    """
    nodes, samples, tests = differences.shape
    outcomes = (differences[:, :, None] < thresholds[:, None]).reshape(nodes, samples, -1).astype(np.float32)
    weights = valid[..., None].astype(np.float32)
    counted = xp.concatenate([targets * weights, weights], axis=2)
    left = counted.swapaxes(1, 2) @ outcomes
    parent = counted.sum(axis=1)[..., None]
    right = parent - left
    left_score, right_score, parent_score = (
        _negative_entropy(side[:, :-1], side[:, -1], xp) for side in (left, right, parent)
    )
    gains = (left_score + right_score - parent_score) / parent[:, -1]
    gains = xp.where(xp.minimum(left[:, -1], right[:, -1]) >= min_samples, gains, np.float32(-1))
    best, rows = gains.argmax(axis=1), xp.arange(nodes)
    return best % tests, thresholds.reshape(nodes, -1)[rows, best], gains[rows, best]
