"""Which of a scheme's points are the eyes, nose and mouth, for the tools that work on any scheme."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.schemes import COFW29, IBUG68, WFLW98, Indices, Scheme

ANCHORS = ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right")
FEWEST_JAW_POINTS = 5
_FILLER_WORDS = {"corner", "center", "centre", "tip", "of", "the"}
_SYNONYMS = {"l": "left", "r": "right", "pupil": "eye"}
# For each eye: its two corners, and the points of its upper and its lower lid.
_LIDS = {
    IBUG68.name: (((36,), (39,), (37, 38), (40, 41)), ((42,), (45,), (43, 44), (46, 47))),
    WFLW98.name: (((60,), (64,), (61, 62, 63), (65, 66, 67)), ((68,), (72,), (69, 70, 71), (73, 74, 75))),
    COFW29.name: (((8,), (10,), (12,), (13,)), ((11,), (9,), (14,), (15,))),
}
_LIPS = ("mouth_left", "mouth_right", "upper_lip_bottom", "lower_lip_top")


def layout_of(scheme: Scheme) -> Scheme:
    """The built-in scheme whose points these are, whatever their names; else the scheme itself."""
    for known in (IBUG68, WFLW98, COFW29):
        if scheme.names == known.names or scheme.mirror == known.mirror:
            return known
    return scheme


def traces_jaw(scheme: Scheme) -> bool:
    return len(layout_of(scheme).regions.get("jaw", ())) >= FEWEST_JAW_POINTS


def anchor_rows(scheme: Scheme) -> tuple[Indices, ...] | None:
    """For each of ANCHORS, the points whose mean it is. None unless the scheme's names say where all five are."""
    scheme = layout_of(scheme)
    return _anchor_rows(scheme.names, tuple((name, tuple(rows)) for name, rows in scheme.regions.items()))


@lru_cache
def _anchor_rows(names: tuple[str, ...], regions: tuple[tuple[str, Indices], ...]) -> tuple[Indices, ...] | None:
    named = {_words(name): rows for name, rows in regions} | {_words(name): (row,) for row, name in enumerate(names)}
    for side in ("left", "right"):
        outer, inner = (named.get(_words(f"{side} eye {end}"), ()) for end in ("outer", "inner"))
        named.setdefault(_words(f"{side} eye"), outer + inner if outer and inner else ())
    rows = tuple(named.get(_words(name), ()) for name in ANCHORS)
    return rows if all(rows) else None


def _words(name: str) -> frozenset[str]:
    """The same for `mouth_left`, `leftMouthCorner` and `L mouth`."""
    words = (word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name))
    return frozenset(_SYNONYMS.get(word, word) for word in words) - _FILLER_WORDS


def anchors(points: Array, rows: tuple[Indices, ...], xp: Any = np) -> Array:
    """(F, 5) complex ANCHORS of (F, L) points. Left is the image's, even if the scheme means the person's."""
    found = xp.stack([centre(points, some) for some in rows], axis=1)
    lefts, rights = found[:, 0::3], found[:, 1::3]
    down = found[:, 3:4] + found[:, 4:] - found[:, :1] - found[:, 1:2]
    across = rights - lefts
    swap = across * ((down * across.conj()).imag < 0)
    lefts += swap
    rights -= swap
    return found


def centre(values: Array, rows: Indices) -> Array:
    """(F,) means of some columns, added in an order that does not depend on F."""
    return sum((values[:, row] for row in rows[1:]), values[:, rows[0]]) / len(rows)


def opening_rows(scheme: Scheme) -> dict[str, tuple[Indices, ...]]:
    """For each eye and the mouth, if the scheme traces it: the points of its two ends, its top and its bottom."""
    scheme = layout_of(scheme)
    built_in = scheme in (IBUG68, WFLW98, COFW29)
    openings: dict[str, tuple[Indices, ...]] = dict(zip(ANCHORS, _LIDS[scheme.name], strict=False)) if built_in else {}
    if set(_LIPS) <= set(scheme.names):
        openings["mouth"] = tuple((scheme.names.index(name),) for name in _LIPS)
    return openings
