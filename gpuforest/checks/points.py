"""Checks of the points against their boxes, and against the other faces."""

from collections.abc import Iterator

import numpy as np

from gpuforest.core.schemes import Scheme
from gpuforest.io.datasets import Dataset, Problem
from gpuforest.io.datasets.scheme_choice import is_turned_face
from gpuforest.io.datasets.shapes import mean_shape, mirror_fits, misfit, root_mean_square, shapes_of

# In shape radii. Faces in profile stay under these, and a random order is about 1.2 from the mean shape.
_SHUFFLED, _STRAY_POINT = 0.6, 1.3
_FEWEST_POINTS_TO_COMPARE = 4
_OFF_THE_FACE = 30  # In median distances from the face's middle, of which a face is about three wide.


def point_problems(dataset: Dataset) -> Iterator[Problem]:
    if dataset.scheme is None or not dataset.samples:
        return
    shapes = shapes_of(dataset.samples)
    boxes = np.array([sample.box for sample in dataset.samples])
    sound = np.ones(len(shapes), bool)
    for rows, message, is_error in _face_faults(shapes, boxes, dataset.scheme):
        yield from (Problem(dataset.samples[row].origin, message, is_error) for row in np.flatnonzero(rows & sound))
        sound &= ~rows
    comparable = np.flatnonzero(sound & (np.count_nonzero(~np.isnan(shapes), axis=1) >= _FEWEST_POINTS_TO_COMPARE))
    if len(comparable):
        for row, message in _shape_faults(shapes[comparable], dataset.scheme):
            origin = str(dataset.path) if row is None else dataset.samples[comparable[row]].origin
            yield Problem(origin, message, is_error=False)


def _face_faults(shapes: np.ndarray, boxes: np.ndarray, scheme: Scheme) -> Iterator[tuple[np.ndarray, str, bool]]:
    """Which faces have each fault, its message, and whether it is an error."""
    x, y = shapes.real, shapes.imag
    placed = np.count_nonzero(~np.isnan(shapes), axis=1)
    spread = np.maximum(*(np.fmax.reduce(axis, 1) - np.fmin.reduce(axis, 1) for axis in (x, y)))
    yield (
        (placed > 1) & (spread <= 1),
        "all points lie within one pixel; they must be in pixels, not 0 to 1",
        True,
    )
    middle = np.nanmedian(x, axis=1, keepdims=True) + 1j * np.nanmedian(y, axis=1, keepdims=True)
    distances = np.abs(shapes - middle)
    reach = np.nanmax(distances, axis=1) / np.maximum(np.nanmedian(distances, axis=1), 1)
    yield (
        reach > max(_OFF_THE_FACE, 5 * np.median(reach)),  # A scheme may have most of its points close together.
        "a point lies ten face widths or more from the rest; mend it, or mark it as missing",
        True,
    )
    x0, y0, x1, y1 = boxes.T[..., None]
    yield ~((x1 > x0) & (y1 > y0))[:, 0], "the box has no area", True
    inside = np.count_nonzero((x >= x0) & (x <= x1) & (y >= y0) & (y <= y1), axis=1)
    yield 4 * inside < placed, "the points lie outside their box; is the box in the wrong format?", False
    if scheme.unit is not None:
        lengths = scheme.unit_lengths(np.stack([x, y], axis=-1), boxes)
        yield lengths == 0, f"the {scheme.unit_name} is zero, so errors cannot be measured in it", False


def _shape_faults(shapes: np.ndarray, scheme: Scheme) -> Iterator[tuple[int | None, str]]:
    """The row of each odd shape, or None for the data as a whole, with a message."""
    mean = mean_shape(shapes)
    distances = np.nan_to_num(misfit(shapes, mean))
    overall = root_mean_square(np.where(np.isnan(shapes), np.nan, distances))
    if np.median(overall) > _SHUFFLED:
        yield None, "the faces share no shape; the order of the points seems to change from face to face"
        return
    if scheme.mirror is not None and not (
        mirror_fits(mean, scheme.mirror, len(shapes)) or is_turned_face(scheme, mean)
    ):
        yield None, f"the mirror table of {scheme.name!r} does not fit the mean face; is the scheme right?"
    worst = distances.max(axis=1)
    odd = (overall > max(_SHUFFLED, 2 * np.median(overall))) | (worst > max(_STRAY_POINT, 3 * np.median(worst)))
    for row in np.flatnonzero(odd).tolist():
        if root_mean_square(misfit(shapes[row].conj(), mean)) < overall[row] / 2:
            yield row, "the points look shuffled: left and right seem to be swapped"
        else:
            point = int(distances[row].argmax())
            yield (
                row,
                f"the points look shuffled: point {point} ({scheme.names[point]}) is far out of place",
            )
