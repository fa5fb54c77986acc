"""What is remembered of each face in a video, and which of them a new fit continues."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.video.appearance import SAME_HEAD, SIMILAR_HEAD
from gpuforest.video.flow import Flow, face_size
from gpuforest.video.steadying import Steady

SAME_PLACE = 0.3  # An overlap.
LONGEST_JUMP, LARGEST_GROWTH = 4, 2  # In a frame: face sizes, and a ratio of sizes.
JUMP_COST = 0.03  # Of likeness, for each face size. It settles which of two alike faces went where.


@dataclass(eq=False)
class Track:
    """missed: the frames since it was last seen. gone: whether something else was in its place by the next frame."""

    id: int
    steady: Steady
    look: np.ndarray
    missed: int = 0
    gone: bool = False
    flow: Flow | None = None

    def to_json(self) -> list[Any]:
        arrays = {name: array_to_json(array) for name, array in vars(self.steady).items()}
        return [self.id, arrays, array_to_json(self.look), self.missed, self.gone]

    @classmethod
    def from_json(cls, values: list[Any]) -> "Track":
        number, arrays, look, *counts = values
        steady = Steady(**{name: array_from_json(text) for name, text in arrays.items()})
        return cls(number, steady, array_from_json(look), *counts)


def array_to_json(array: np.ndarray | None) -> str | None:
    if array is None:
        return None
    np.save(file := io.BytesIO(), array)
    return base64.b64encode(file.getvalue()).decode()


def array_from_json(text: str | None) -> Any:
    return None if text is None else np.load(io.BytesIO(base64.b64decode(text)))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(A, B) intersection over union of the bounds of (A, L, 2) and (B, L, 2) points."""
    low, high = first.min(axis=1)[:, None], first.max(axis=1)[:, None]
    other_low, other_high = second.min(axis=1), second.max(axis=1)
    shared = np.maximum(np.minimum(high, other_high) - np.maximum(low, other_low), 0).prod(axis=2)
    return shared / np.maximum((high - low).prod(axis=2) + (other_high - other_low).prod(axis=1) - shared, 1e-6)


def best_pairs(merits: np.ndarray) -> list[tuple[int, int]]:
    """Rows and columns of positive merit, the best first, with none used twice."""
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in sorted(np.argwhere(merits > 0).tolist(), key=lambda at: -merits[*at]):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())


def resumed(lost: Sequence[Track], points: np.ndarray, looks: np.ndarray) -> list[tuple[int, int]]:
    """Which lost tracks go on as which faces, of (F, L, 2) points and (F, N) looks.

    A face that looks the same may have moved far. One that was hidden for a while may come back changed, but
    only in its old place.
    """
    last = np.stack([track.steady.points for track in lost])
    likeness = np.stack([track.look for track in lost]) @ looks.T
    before, now = (np.array([face_size(each) for each in faces]) for faces in (last, points))
    jumps = np.linalg.norm(last.mean(axis=1)[:, None] - points.mean(axis=1), axis=2) / before[:, None]
    missed, gone = np.array([(track.missed, track.gone) for track in lost]).T[..., None]
    in_reach = (jumps < LONGEST_JUMP * (missed + 1)) & (np.abs(np.log(now / before[:, None])) < np.log(LARGEST_GROWTH))
    in_place = overlaps(last, points) > SAME_PLACE
    stayed = in_place & (gone == 0) & ((missed == 0) | (likeness > SIMILAR_HEAD))
    return best_pairs((stayed | (in_reach & (likeness > SAME_HEAD))) * np.exp(likeness - JUMP_COST * jumps))
