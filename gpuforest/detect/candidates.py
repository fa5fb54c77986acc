"""Places where a face may be, and the removal of those that show the same face twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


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
        return cls(
            np.concatenate([np.empty(0, np.int64), *(part.image_index for part in parts)]),
            np.concatenate([np.empty((0, 2), np.complex64), *(part.similarities for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.scores for part in parts)]),
        )

    def ranked(self) -> "Candidates":
        """By image, and then from the surest down."""
        return self[np.lexsort((-self.scores, self.image_index))]

    def distinct(self, apart: float, ratio: float = np.inf, sure: float = np.inf) -> "Candidates":
        """Ranked, without those that lie within `apart`, in sizes of the larger, of a surer one that is kept.

        Sizes that differ by over `ratio` never clash, and a score over `sure` is always kept.
        """
        ranked = self.ranked()
        if len(ranked) < 2:
            return ranked
        sizes = np.abs(ranked.similarities[:, 0])
        larger, other = _near_pairs(ranked.image_index, ranked.similarities[:, 1], apart * sizes)
        clash = (larger != other) & (sizes[larger] >= sizes[other]) & (sizes[larger] / ratio <= sizes[other])
        clash &= ranked.scores[np.maximum(larger, other)] <= sure
        surer, weaker = np.minimum(larger, other)[clash], np.maximum(larger, other)[clash]
        # Each pass settles one more link of every chain, and so this ends where the greedy choice does.
        kept = np.ones(len(ranked), bool)
        while True:
            unbeaten = np.ones(len(ranked), bool)
            unbeaten[weaker[kept[surer]]] = False
            if (unbeaten == kept).all():
                return ranked[kept]
            kept = unbeaten


def _runs(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers of these ranges, and before them which range each is from."""
    counts = ends - starts
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (ends - np.cumsum(counts))[owners]


def _near_pairs(groups: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every i, j of one group where j lies within i's radius, found by sorting into bands, not by trying all."""
    band = 2 * np.median(radii)
    x, y = centres.real.astype(np.float64), centres.imag.astype(np.float64)
    tops, own, bottoms = (np.floor((y + side * radii) / band).astype(np.int64) for side in (-1, 0, 1))
    first_bands, band_length = groups * (bottoms.max() - tops.min() + 1), np.ptp(x) + 2 * radii.max() + 1
    keys = (first_bands + own) * band_length + x
    order = np.argsort(keys)
    seekers, bands = _runs(first_bands + tops, first_bands + bottoms + 1)
    middles = bands * band_length + x[seekers]
    searches, places = _runs(*np.searchsorted(keys[order], [middles - radii[seekers], middles + radii[seekers]]))
    first, second = seekers[searches], order[places]
    near = np.abs(centres[first] - centres[second]) < radii[first]
    return first[near], second[near]
