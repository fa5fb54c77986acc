"""Comparing labelled shapes, whatever their place, size and roll.

A shape is (L,) complex x + iy, NaN where a point has no position. Distances are in radii: a shape's
radius is the root mean square distance of its points from their centre.
"""

from collections.abc import Sequence

import numpy as np

from gpuforest.core.arrays import as_complex
from gpuforest.io.datasets.samples import Sample

_ENOUGH_FOR_A_MEAN = 2000


def shapes_of(samples: Sequence[Sample]) -> np.ndarray:
    return as_complex(np.array([sample.points for sample in samples]))


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    """`np.nanmean`, without its warning where there is nothing to average."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, keepdims=True) / (~np.isnan(values)).sum(axis, np.float32, keepdims=True)


def root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean(np.abs(values) ** 2, -1))[..., 0]


def laid_over(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The shapes moved, turned and scaled onto `target`, by the points that both have.

    The scale matches the radii. A least-squares scale would shrink a shuffled shape to a dot.
    """
    missing = 0 * shapes * target
    centre, target_centre = _mean(shapes + missing, -1), _mean(target + missing, -1)
    source, goal = shapes + missing - centre, target + missing - target_centre
    turn = np.exp(1j * np.angle(_mean(goal * source.conj(), -1)))
    with np.errstate(invalid="ignore", divide="ignore"):
        scale = (root_mean_square(goal) / root_mean_square(source))[..., None]
        return (shapes - centre) * scale * turn + target_centre


def mean_shape(shapes: np.ndarray) -> np.ndarray:
    """(L,) centred, of radius 1, and with about the faces' usual roll."""
    shapes = shapes[:: len(shapes) // _ENOUGH_FOR_A_MEAN + 1]
    mean = _mean(_standardised(shapes), 0)[0]
    for _ in range(3):
        mean = _standardised(_mean(laid_over(shapes, mean), 0)[0])
    return mean


def _standardised(shapes: np.ndarray) -> np.ndarray:
    centred = shapes - _mean(shapes, -1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return centred / root_mean_square(centred)[..., None]


def misfit(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each point's distance from its place in `target`."""
    return np.abs(laid_over(shapes, target) - target)


def mirror_fits(mean: np.ndarray, mirror: Sequence[int], faces: int) -> bool:
    """Whether the table turns the mean of this many faces into its own mirror image."""
    # Heads turn both ways, so the mean of many is symmetric, while that of a few need not be.
    tolerance = 0.15 + 1 / np.sqrt(faces)
    distances = misfit(mean.conj()[list(mirror)], mean)
    return not (distances > tolerance).any() and not np.isnan(distances).all()


def levelled(shape: np.ndarray, mirror: Sequence[int], left: int) -> np.ndarray:
    """The shape rolled so that the lines between its mirror pairs run along x, with the point `left` at the left.

    Those lines stay parallel however the head turns, while the face's symmetry does not last.
    """
    across = shape[list(mirror)] - shape
    level = shape * np.exp(-0.5j * np.angle(np.nansum(across**2)))
    return -level if level[left].real > level[mirror[left]].real else level
