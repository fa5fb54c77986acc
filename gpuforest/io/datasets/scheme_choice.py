"""Which scheme a file's points are in, and in what order."""

import logging
import re
from dataclasses import replace

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import BUILT_IN, IBUG68, Indices, Scheme
from gpuforest.io.datasets.shapes import levelled, mean_shape, mirror_fits, misfit, root_mean_square

_log = logging.getLogger(__name__)

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
# Rough proportions of any face, in halves of the distance between the outer eye corners.
_FACE = {
    "left_eye_outer": -1,
    "left_eye_inner": -0.4,
    "right_eye_inner": 0.4,
    "right_eye_outer": 1,
    "mouth_left": -0.6 + 1.5j,
    "mouth_right": 0.6 + 1.5j,
    "upper_lip_top": 1.35j,
    "lower_lip_bottom": 1.8j,
}


def point_numbers(names: tuple[str, ...]) -> list[int] | None:
    """The numbers in names such as `7` or `pt_7`. None if the names say more than a number."""
    matches = [re.fullmatch(r"(.*\D)?(\d{1,9})", name) for name in names]
    found = [match for match in matches if match]
    if len(found) < len(names) or len({match[1] for match in found}) > 1:
        return None
    return [int(match[2]) for match in found]


def is_anonymous(scheme: Scheme) -> bool:
    """Whether nothing is known of the points but their order."""
    return point_numbers(scheme.names) is not None


def order_for(scheme: Scheme, names: tuple[str, ...]) -> list[int]:
    """For each point of the scheme, its place in the file: by name if the file has them all, else in turn."""
    places = {name: place for place, name in enumerate(names)}
    if places.keys() >= set(scheme.names):
        return [places[name] for name in scheme.names]
    if len(names) != len(scheme):
        raise InputError(f"its faces have {len(names)} points, but scheme {scheme.name!r} has {len(scheme)}")
    if point_numbers(names) is None:
        for place, name in enumerate(scheme.names):
            if places.get(name, place) != place:
                lacking = next(name for name in scheme.names if name not in places)
                raise InputError(f"it orders its points unlike scheme {scheme.name!r}, and lacks {lacking!r}")
    return _counting_order(names)


def _counting_order(names: tuple[str, ...]) -> list[int]:
    return np.argsort(point_numbers(names) or range(len(names)), kind="stable").tolist()


def infer_scheme(
    names: tuple[str, ...], mirror: Indices | None, shapes: np.ndarray, source: str
) -> tuple[Scheme, list[int]]:
    """The scheme of the (F, L) shapes, and each of its points' place in the file."""
    for known in BUILT_IN.values():
        if set(known.names) == set(names):
            return known, order_for(known, names)
    count, numbers, order = len(names), point_numbers(names), _counting_order(names)
    scheme = Scheme(f"custom{count}", names, mirror)
    mean = mean_shape(shapes[:, order])
    if numbers is None:
        return (scheme if mirror else _mirrored_by_names(scheme, mean, len(shapes), source)), order

    if mirror:
        mirror = tuple(np.argsort(order)[np.array(mirror)[order]].tolist())
    for known in BUILT_IN.values():
        if len(known) == count and mirror in (None, known.mirror):
            if _has_layout(known, mean, len(shapes)) or is_turned_face(known, mean):
                return known, order
            message = "%s: the %d points do not lie like those of %s; if they are, pass --scheme %s"
            _log.warning(message, source, count, known.name, known.name)
    # Data sets are joined by the names they share, so bare numbers would join unrelated points.
    first = min(numbers) if min(numbers) == 1 else 0
    return Scheme(scheme.name, tuple(f"{scheme.name}_{numbers[i] - first}" for i in order), mirror), order


def _has_layout(scheme: Scheme, mean: np.ndarray, faces: int) -> bool:
    """The mirror table must fit, and the eyes and mouth must be where the unit and regions expect them."""
    features = mean[[scheme.names.index(name) for name in _FACE]]
    distances = misfit(features, np.array(list(_FACE.values())))
    in_place = not (distances > 0.25 + 0.5 / np.sqrt(faces)).any() and not np.isnan(distances).all()
    return in_place and scheme.mirror is not None and mirror_fits(mean, scheme.mirror, faces)


def is_turned_face(scheme: Scheme, shape: np.ndarray) -> bool:
    """Whether the points lie as the scheme's do on a head that may be turned aside, as all of a small set's can be."""
    if scheme.mirror is None or not set(_FACE) <= set(scheme.names):
        return False
    places = [scheme.names.index(name) for name in _FACE]
    level = levelled(shape, scheme.mirror, places[0])
    eyes, corners, lips = np.split(level[places], [4, 6])
    # The points of an outline slide along it as the head turns, so its pairs are less level.
    tolerance = 0.25 if len(scheme) >= len(IBUG68) else 0.15
    return bool(
        root_mean_square((level[list(scheme.mirror)] - level).imag) < tolerance
        and np.diff(eyes.real).min() > -0.05
        and np.ptp(eyes.imag) < 0.3
        and corners[0].real < corners[1].real
        and eyes.imag.max() + 0.3 < min(corners.imag.min(), lips[0].imag)
        and lips[0].imag < lips[1].imag
    )


def _mirrored_by_names(scheme: Scheme, mean: np.ndarray, faces: int, source: str) -> Scheme:
    words = [
        tuple(map(str.lower, re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^A-Za-z]", name))) for name in scheme.names
    ]
    places = {name: place for place, name in enumerate(words)}
    table = tuple(places.get(tuple(_OTHER_SIDE.get(word, word) for word in name), -1) for name in words)
    if table == tuple(range(len(scheme))):
        return scheme
    # Names can mislead: `left_eye_1` need not mirror `right_eye_1`, nor `jaw_1` lie on the midline.
    if sorted(table) == list(range(len(scheme))) and mirror_fits(mean, table, faces):
        return replace(scheme, mirror=table)
    _log.warning("%s: left and right in the points' names give no mirror table; give one with --scheme", source)
    return scheme
