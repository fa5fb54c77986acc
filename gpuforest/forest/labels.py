"""Structured labels: from patches of a mask to two classes that a split can be scored on."""

from typing import Any

import numpy as np

from gpuforest.core.arrays import Array

POWER_STEPS = 3


def code_reads(random: np.random.Generator, nodes: int, side: int, pairs: int, bits: int) -> np.ndarray:
    """(nodes, pairs + bits, 2, 3) reads of a stack of a mask and a plane of zeros.

    A pair asks whether two pixels differ, which cannot tell all face from no face. A raw bit can.
    """
    reads = random.integers(-(side // 2), side - side // 2, (nodes, pairs + bits, 2, 3), dtype=np.int8)
    reads[..., 0] = 0
    reads[:, pairs:, 1] = (1, 0, 0)
    return reads


def codes_of(differences: Array) -> Array:
    return abs(differences) > 127


def two_classes(codes: Array, valid: Array, start: Array, xp: Any) -> Array:
    """(N, S) bool: the sign of each sample's first principal component among its node's (N, S, B) codes.

    Power iteration from the (B,) vector `start` stands in for PCA: it is a few products, and it never fails.
    """
    weights = valid[..., None].astype(np.float32)
    centred = codes.astype(np.float32)
    centred -= (weights.swapaxes(1, 2) @ centred) / weights.sum(axis=1, keepdims=True)
    scores = centred @ start[:, None]
    for _ in range(POWER_STEPS):
        direction = centred.swapaxes(1, 2) @ (scores * weights)
        scores = centred @ (direction / (xp.abs(direction).max(axis=1, keepdims=True) + 1e-6))
    return scores[..., 0] > 0
