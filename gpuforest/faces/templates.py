"""Where the crops that recognisers and generators expect lie on a face."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.parts import ANCHORS, anchor_rows, anchors, centre
from gpuforest.core.schemes import Indices, Scheme

LARGEST_CROP = 4096
ARCFACE_SIZE = 112
# InsightFace's places for the ANCHORS, in a crop of that size.
ARCFACE = np.array([38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j])
_TINY = 1e-30


def _arcface(five: Array, size: int, xp: Any) -> tuple[Array, Array]:
    """The least-squares similarity is the one from the face to the template, as InsightFace fits it."""
    places = ARCFACE * size / ARCFACE_SIZE
    middle, every = centre(five, (0, 1, 2, 3, 4)), range(len(places))
    offsets = five - middle[:, None]
    overlap = sum(offsets[:, row].conj() * complex(places[row] - places.mean()) for row in every)
    step = len(places) * centre(xp.abs(offsets) ** 2, tuple(every)) / (overlap + _TINY)
    return step, middle - step * complex(places.mean())


def _ffhq(five: Array, size: int, xp: Any) -> tuple[Array, Array]:
    """Karras et al. level the square by both the line of the eyes and the line from them to the mouth."""
    eyes, across = centre(five, (0, 1)), five[:, 1] - five[:, 0]
    down = centre(five, (3, 4)) - eyes
    direction, half_side = across - 1j * down, xp.maximum(2 * xp.abs(across), 1.8 * xp.abs(down))
    step = direction / (xp.abs(direction) + _TINY) * half_side * (2 / size)
    return step, eyes + 0.1 * down - step * ((size - 1) / 2 * (1 + 1j))


class Template(NamedTuple):
    """size: its authors' own. mirrored: whether they fill what lies outside the image with its reflection, or black.

    fit: from (F, 5) anchors and a size, the steps and origins that take the crop's pixels to the image's.
    """

    size: int
    mirrored: bool
    fit: Callable[[Array, int, Any], tuple[Array, Array]]

    def transforms(self, scheme: Scheme, points: Array, xp: Any = np) -> Array:
        """(F, 2) complex128, for (F, L) points."""
        five = anchors(points.astype(np.complex128), required_anchors(scheme), xp)
        return xp.stack(self.fit(five, self.size, xp), axis=1)


def required_anchors(scheme: Scheme) -> tuple[Indices, ...]:
    if (rows := anchor_rows(scheme)) is None:
        raise InputError(f"aligned crops need points named {', '.join(ANCHORS)}; scheme {scheme.name!r} lacks some")
    return rows


TEMPLATES = {"arcface": Template(ARCFACE_SIZE, False, _arcface), "ffhq": Template(1024, True, _ffhq)}


def template_named(name: str, size: int | None = None) -> Template:
    if not isinstance(name, str) or name not in TEMPLATES:
        raise InputError(f"the template must be {' or '.join(map(repr, TEMPLATES))}, not {name!r}")
    if size is not None and not (isinstance(size, Integral) and 1 <= size <= LARGEST_CROP):
        raise InputError(f"a crop's size must be a whole number from 1 to {LARGEST_CROP}, not {size!r}")
    return TEMPLATES[name] if size is None else TEMPLATES[name]._replace(size=int(size))


def inverted(similarities: Array, xp: Any = np) -> Array:
    step = 1 / (similarities[:, 0] + _TINY)
    return xp.stack([step, -step * similarities[:, 1]], axis=1)
