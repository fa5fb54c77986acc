"""Places where a face may be, and the removal of those that show the same face twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.backend.cpu.compiling import kernel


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

    def distinct(
        self, apart: float, ratio: float = np.inf, sure: float = np.inf, by_roll: bool = False
    ) -> "Candidates":
        return self if len(self) < 2 else self[self.distinct_rows(apart, ratio, sure, by_roll)]

    def distinct_rows(
        self, apart: float, ratio: float = np.inf, sure: float = np.inf, by_roll: bool = False
    ) -> np.ndarray:
        """By image, from the surest down, but for those within `apart`, in sizes of the larger, of one that is kept.

        Sizes that differ by over `ratio` never clash, nor with `by_roll` do rolls that differ by over 45 degrees.
        A score over `sure` is always kept.
        """
        rows = np.lexsort((-self.scores, self.image_index))
        return rows[
            _unbeaten(self.image_index[rows], self.similarities[rows], self.scores[rows] > sure, apart, ratio, by_roll)
        ]


@kernel
def _unbeaten(
    groups: np.ndarray, similarities: np.ndarray, sure: np.ndarray, apart: float, ratio: float, by_roll: bool
) -> np.ndarray:
    """The greedy choice. The larger of two finds the smaller, among those whose x is near its own."""
    kept = np.ones(len(groups), np.bool_)
    steps, centres, sizes, start = similarities[:, 0], similarities[:, 1], np.abs(similarities[:, 0]), 0
    while start < len(groups):
        end = np.searchsorted(groups, groups[start], side="right")
        by_x = start + np.argsort(centres[start:end].real)
        xs = centres[by_x].real.copy()
        for own in range(start, end):
            radius, x = apart * sizes[own], centres[own].real
            near = by_x[np.searchsorted(xs, x - radius) : np.searchsorted(xs, x + radius, side="right")]
            for surer in (True, False):
                for other in near:
                    if not kept[own]:
                        break
                    fits = other != own and (other < own) == surer and sizes[own] / ratio <= sizes[other] <= sizes[own]
                    turn = steps[own] * steps[other].conjugate()
                    if (
                        fits
                        and not (by_roll and turn.real < abs(turn.imag))
                        and kept[other]
                        and abs(centres[own] - centres[other]) < radius
                    ):
                        kept[max(own, other)] = sure[max(own, other)]
        start = end
    return kept
