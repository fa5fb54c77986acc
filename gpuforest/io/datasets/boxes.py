"""Boxes for faces that were labelled without one."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.face3d import with_outline
from gpuforest.core.parts import anchor_rows, traces_jaw
from gpuforest.core.schemes import COFW29, LFW10, Scheme
from gpuforest.io.datasets.samples import Dataset, Sample
from gpuforest.io.datasets.shapes import laid_over, mean_shape, shapes_of

# These points stop short of the face's edge. A square from brow to chin and cheek to cheek is this
# many times the longer side of their bounds, and its centre is lower by this share of that side.
_SQUARES = {COFW29.names: (1.0, 0.0), LFW10.names: (1.5, 0.08)}
_THINNEST = 0.5
_FILLS_BOX = 0.85


class Trained(Protocol):
    @property
    def scheme(self) -> Scheme: ...
    @property
    def mean_shape(self) -> np.ndarray: ...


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


def has_only_bounds(dataset: Dataset) -> bool:
    """Whether no box says more than its points do of where the face ends."""
    scheme = dataset.scheme
    if scheme is None or scheme.names in _SQUARES or not dataset.samples:
        return False
    return all(
        np.abs(sample.box - _bounds(sample.points)).max() < 0.02
        or np.abs(sample.box - box_from_points(sample.points, scheme)).max() < 0.02
        for sample in dataset.samples
    )


def with_face_boxes(dataset: Dataset, model: Trained | None = None) -> Dataset:
    """Bounds of just the eyes, nose and mouth become boxes from brow to chin, since a model sees little past its box.

    They stay as they are for a `model` that has learnt these points in such bounds.
    """
    scheme = dataset.scheme
    if scheme is None or traces_jaw(scheme) or anchor_rows(scheme) is None or not has_only_bounds(dataset):
        return dataset
    if model and model.scheme.names == scheme.names and np.ptp(as_pairs(model.mean_shape), axis=0).max() > _FILLS_BOX:
        return dataset
    shapes = shapes_of(dataset.samples)
    completed = np.where(np.isnan(shapes), laid_over(mean_shape(shapes), shapes), shapes).astype(np.complex64)
    boxes = (box_from_points(points, scheme) for points in as_pairs(with_outline(scheme, completed)))
    samples = [
        replace(sample, box=box) if np.isfinite(box).all() else sample
        for sample, box in zip(dataset.samples, boxes, strict=True)
    ]
    return replace(dataset, samples=samples)
