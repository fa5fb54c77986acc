"""What was learnt from a 3D face alone, and so comes with no research-only terms: see training/face3d.py."""

from functools import cache
from pathlib import Path

import numpy as np

from gpuforest.core.parts import anchor_rows, anchors, traces_jaw
from gpuforest.core.schemes import Scheme

FACE3D = Path(__file__).parents[1] / "pretrained" / "face3d.npz"


@cache
def _outline_weights() -> np.ndarray:
    with np.load(FACE3D) as stored:
        return stored["outline"]


def with_outline(scheme: Scheme, points: np.ndarray) -> np.ndarray:
    """(F, L) complex64 points, followed by the likeliest jaw and brows where the scheme has ANCHORS but no jaw."""
    if traces_jaw(scheme) or (rows := anchor_rows(scheme)) is None:
        return points
    outline = anchors(points.astype(np.complex128), rows) @ _outline_weights()
    return np.concatenate([points, outline.astype(np.complex64)], axis=1)
