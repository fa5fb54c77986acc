"""Places where a face may be, and the removal of those that show the same face twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backend.cpu.compiling import kernel


class Clash(NamedTuple):
    """Two candidates clash if their centres are nearer than `apart`, in widths of the larger. The less sure one goes.

    They do not if their sizes differ by over `ratio`, the loser scores over `spared`, the surer one does not score
    over `winner`, or `by_roll` their rolls differ by over 45 degrees.
    """

    apart: float
    ratio: float = np.inf
    spared: float = np.inf
    winner: float = -np.inf
    by_roll: bool = True


@dataclass(frozen=True)
class Candidates:
    """On the host: (F,) int64 images, (F, 2) complex64 similarities and (F,) float32 log-odds of a face."""

    image_index: np.ndarray
    similarities: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Candidates":
        return Candidates(self.image_index[rows], self.similarities[rows], self.scores[rows])

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([np.empty(0, np.int64), *(part.image_index for part in parts)]),
            np.concatenate([np.empty((0, 2), np.complex64), *(part.similarities for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.scores for part in parts)]),
        )

    def scored(self, scores: np.ndarray) -> "Candidates":
        return Candidates(self.image_index, self.similarities, scores)

    def distinct(self, rows: np.ndarray, *clashes: Clash) -> np.ndarray:
        """These rows by image and from the surest down, less those that lose each kind of clash to one that is kept."""
        if len(rows) < 2:
            return rows
        rows = rows[np.lexsort((-self.scores[rows], self.image_index[rows]))]
        own, kept = self[rows], np.ones(len(rows), bool)
        by_x = np.lexsort((own.similarities[:, 1].real, own.image_index))
        order = by_x, by_x.argsort(), np.abs(own.similarities[:, 0])
        for clash in clashes:
            _suppress(own.image_index, own.similarities, own.scores, *order, *clash, kept)
        return rows[kept]


@kernel
def _suppress(
    images: np.ndarray,
    similarities: np.ndarray,
    scores: np.ndarray,
    by_x: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
    apart: float,
    ratio: float,
    spared: float,
    winner: float,
    by_roll: bool,
    kept: np.ndarray,
) -> None:
    """The greedy choice. The larger of two finds the smaller, by going both ways from its own place in `by_x`."""
    for own in range(len(images)):
        radius = apart * sizes[own]
        for surer in (True, False):
            for way in (-1, 1):
                place = places[own] + way
                while kept[own] and 0 <= place < len(by_x):
                    other, place = by_x[place], place + way
                    shift = similarities[other, 1] - similarities[own, 1]
                    if images[other] != images[own] or way * shift.real >= radius:
                        break
                    turn = similarities[own, 0] * similarities[other, 0].conjugate()
                    if (
                        kept[other]
                        and (other < own) == surer
                        and sizes[own] / ratio <= sizes[other] <= sizes[own]
                        and not (by_roll and turn.real < abs(turn.imag))
                        and scores[min(own, other)] > winner
                        and abs(shift) < radius
                    ):
                        kept[max(own, other)] = scores[max(own, other)] > spared
