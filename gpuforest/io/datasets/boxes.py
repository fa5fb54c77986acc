"""Boxes for faces that were labelled without one."""

from dataclasses import replace

import numpy as np

from gpuforest.core.schemes import COFW29, LFW10, Scheme
from gpuforest.io.datasets.samples import Sample

# These points stop short of the face's edge. A square from brow to chin and cheek to cheek is this
# many times the longer side of their bounds, and its centre is lower by this share of that side.
_SQUARES = {COFW29.names: (1.0, 0.0), LFW10.names: (1.5, 0.08)}
_THINNEST = 0.5


def box_from_points(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(4,) x0, y0, x1, y1 for (L, 2) points, of which at least one has a position."""
    low, high = _bounds(points).reshape(2, 2)
    centre, longer = (low + high) / 2, (high - low).max()
    size = np.maximum(high - low, _THINNEST * longer)
    if square := _SQUARES.get(scheme.names):
        size[:] = square[0] * longer
        centre[1] += square[1] * longer
    return np.concatenate([centre - size / 2, centre + size / 2])


def _bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([np.fmin.reduce(points), np.fmax.reduce(points)])


def with_boxes(samples: list[Sample], scheme: Scheme) -> list[Sample]:
    # CVAT exports a skeleton's bounds as its box, which says no more than the points do.
    only_bounds = scheme.names in _SQUARES and all(
        np.allclose(sample.box, _bounds(sample.points), atol=0.02) for sample in samples
    )
    return [
        replace(sample, box=box_from_points(sample.points, scheme))
        if only_bounds or np.isnan(sample.box).any() or not sample.box.any()
        else sample
        for sample in samples
    ]
