"""Point schemes: what the points are called, how they mirror, and how errors are measured."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError

Indices = tuple[int, ...]


@dataclass(frozen=True)
class Scheme:
    """A layout of points. Left and right are as seen in the image.

    names: one for each point. Data sets in different schemes are joined by the names they share.
    mirror: for each point, the point that it becomes in a mirrored image.
    regions: named sets of points, summarised by `Faces.regions`.
    unit: two sets of points whose centres are one unit of error apart.
    hierarchy: groups of parts of points, for GlomFace. Without it they are clustered from the data.
    """

    name: str
    names: tuple[str, ...]
    mirror: Indices | None = None
    regions: Mapping[str, Indices] = field(default_factory=dict)
    unit: tuple[Indices, Indices] | None = None
    unit_name: str = "face size"
    hierarchy: tuple[tuple[Indices, ...], ...] | None = None

    def __post_init__(self) -> None:
        every = list(range(len(self)))
        if len(self) < 3:
            raise InputError(f"scheme {self.name!r} has {len(self)} points; at least 3 are needed")
        if len(set(self.names)) < len(self):
            raise InputError(f"scheme {self.name!r} gives two points the same name")
        if self.mirror is not None and (sorted(self.mirror) != every or [self.mirror[i] for i in self.mirror] != every):
            raise InputError(f"scheme {self.name!r}: the mirror table must swap its {len(self)} points in pairs")
        named = [(f"region {name!r}", points) for name, points in self.regions.items()]
        for what, points in named + [("the unit of error", points) for points in self.unit or ()]:
            if not points or not set(points) <= set(every):
                raise InputError(f"scheme {self.name!r}: {what} must list points from 0 to {len(self) - 1}")
        if self.hierarchy is not None:
            parts = [part for group in self.hierarchy for part in group]
            if not all(self.hierarchy) or not all(parts) or sorted(i for part in parts for i in part) != every:
                raise InputError(f"scheme {self.name!r}: the hierarchy must hold each point exactly once")

    def __len__(self) -> int:
        return len(self.names)

    def unit_lengths(self, points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """(F,) units of error for (F, L, 2) points and (F, 4) boxes; NaN where a needed point is NaN."""
        if self.unit is None:
            return np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))
        left, right = (points[:, list(side)].mean(axis=1) for side in self.unit)
        return np.linalg.norm(left - right, axis=1)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Scheme":
        regions = {name: tuple(points) for name, points in fields.get("regions", {}).items()}
        values: dict[str, Any] = {name: _tuples(value) for name, value in fields.items()}
        values["regions"] = regions
        return cls(**values)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def _span(first: int, last: int) -> Indices:
    return tuple(range(first, last + 1))


def _mirror(count: int, pairs: Iterable[tuple[int, int]]) -> Indices:
    table = list(range(count))
    for a, b in pairs:
        table[a], table[b] = b, a
    return tuple(table)


def _folded(first: int, last: int) -> list[tuple[int, int]]:
    """Pairs of a run of points that crosses the face from one side to the other."""
    return [(first + i, last - i) for i in range((last - first + 1) // 2)]


_SHARED_NAMES = (
    *("left_eye_outer", "left_eye_inner", "right_eye_inner", "right_eye_outer"),
    *("mouth_left", "mouth_right", "upper_lip_top", "lower_lip_bottom"),
    *("upper_lip_bottom", "lower_lip_top", "chin", "nose_tip", "nose_base"),
    *("left_brow_outer", "left_brow_inner", "right_brow_inner", "right_brow_outer"),
)


def _names(scheme: str, count: int, shared: Indices) -> tuple[str, ...]:
    """`shared` gives the index of each of `_SHARED_NAMES`, as far as the scheme has them."""
    known = dict(zip(shared, _SHARED_NAMES, strict=False))
    return tuple(known.get(index, f"{scheme}_{index}") for index in range(count))


def _regions(*points: Indices) -> dict[str, Indices]:
    return dict(zip(("left_eye", "right_eye", "nose", "mouth", "jaw"), points, strict=False))


IBUG68 = Scheme(
    name="ibug68",
    names=_names("ibug", 68, (36, 39, 42, 45, 48, 54, 51, 57, 62, 66, 8, 30, 33, 17, 21, 22, 26)),
    mirror=_mirror(
        68,
        [
            pair
            for run in ((0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67))
            for pair in _folded(*run)
        ]
        + [(36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46)],
    ),
    regions=_regions(_span(36, 41), _span(42, 47), _span(27, 35), _span(48, 67), _span(0, 16)),
    unit=((36,), (45,)),
    unit_name="outer eye corner distance",
    hierarchy=((_span(0, 8), _span(9, 16)), (_span(17, 26), _span(36, 47)), (_span(27, 35), _span(48, 67))),
)
WFLW98 = Scheme(
    name="wflw98",
    names=_names("wflw", 98, (60, 64, 68, 72, 76, 82, 79, 85, 90, 94, 16, 54, 57)),
    mirror=_mirror(
        98,
        [
            pair
            for run in ((0, 32), (55, 59), (76, 82), (83, 87), (88, 92), (93, 95), (96, 97))
            for pair in _folded(*run)
        ]
        + [(33, 46), (34, 45), (35, 44), (36, 43), (37, 42), (38, 50), (39, 49), (40, 48), (41, 47)]
        + [(60, 72), (61, 71), (62, 70), (63, 69), (64, 68), (65, 75), (66, 74), (67, 73)],
    ),
    regions=_regions((*_span(60, 67), 96), (*_span(68, 75), 97), _span(51, 59), _span(76, 95), _span(0, 32)),
    unit=((60,), (72,)),
    unit_name="outer eye corner distance",
    hierarchy=(
        (_span(0, 16), _span(17, 32)),
        (_span(33, 50), (96, *_span(60, 75), 97)),
        (_span(51, 59), _span(76, 95)),
    ),
)
COFW29 = Scheme(
    name="cofw29",
    names=_names("cofw", 29, (8, 10, 11, 9, 22, 23, 24, 27, 25, 26, 28, 20, 21, 0, 2, 3, 1)),
    mirror=(
        1,
        0,
        3,
        2,
        6,
        7,
        4,
        5,
        9,
        8,
        11,
        10,
        14,
        15,
        12,
        13,
        17,
        16,
        19,
        18,
        20,
        21,
        23,
        22,
        *_span(24, 28),
    ),
    regions=_regions((8, 10, 12, 13, 16), (9, 11, 14, 15, 17), _span(18, 21), _span(22, 27), (28,)),
    unit=((16,), (17,)),
    unit_name="pupil distance",
    hierarchy=(
        ((0, 2, 4, 5), (8, 10, 12, 13, 16)),
        ((1, 3, 6, 7), (9, 11, 14, 15, 17)),
        (_span(18, 21), _span(22, 28)),
    ),
)
LFW10 = Scheme(
    name="lfw10",
    names=_names("lfw", 10, (0, 1, 6, 7, 2, 3, 5, 4)),
    mirror=(7, 6, 3, 2, 4, 5, 1, 0, 9, 8),
    regions=_regions((0, 1), (6, 7), (8, 9), _span(2, 5)),
    unit=((0, 1), (6, 7)),
    unit_name="eye centre distance",
)
BUILT_IN = {scheme.name: scheme for scheme in (IBUG68, WFLW98, COFW29, LFW10)}
