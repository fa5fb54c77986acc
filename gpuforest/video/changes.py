"""Where a video has changed since it was last searched: only there can a new face be."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

SAMPLES_PER_FACE, MOST_SAMPLES = 4, 240  # Across the smallest face, and along the frame's longer side.
LEAST_CHANGE, CONTRAST_SHARE = 8, 0.3  # A sample has changed by this many levels, or this share of the deviation.
CHANGED_SHARE = 0.3  # Of the samples in a square of the smallest face's size.
MARGIN = 1.5  # In smallest faces.
QUIET_FRAMES = 30  # Where something moved more lately, as hands do, a change is no surprise.
LEAST_COST, MOST_CREDIT = 0.4, 2.0  # In searches of a whole frame.


@dataclass
class Changes:
    """searched: samples of the frame, each as it was when it was last searched. credit: the searches saved up.

    busy: for each sample, the frames that it must yet stay unchanged to count as quiet.
    waited: the frames since the last search. Arrays are replaced and never written to, so copies may share them.
    """

    searched: np.ndarray | None = None
    busy: np.ndarray | None = None
    credit: float = MOST_CREDIT
    waited: int = 0

    def note_search(self, samples: np.ndarray) -> None:
        self.searched, self.waited = samples, 0
        if self.busy is None or self.busy.shape != samples.shape:
            self.busy = np.zeros_like(samples)

    def next_frame(self, earned: float) -> None:
        self.credit, self.waited = min(self.credit + earned, MOST_CREDIT), self.waited + 1

    def region(
        self, samples: np.ndarray, shape: tuple[int, ...], known: np.ndarray, interval: int
    ) -> tuple[slice, slice] | None:
        """The rows and columns of a frame of this shape to search now, if any have changed.

        known: (F, 4) boxes of the faces that are being followed.
        Within `interval` frames of the last search, it takes a change in a quiet place, and credit.
        """
        if self.searched is None or self.busy is None or self.searched.shape != samples.shape:
            self.note_search(samples)
            return slice(0, shape[0]), slice(0, shape[1])
        steps, due = np.divide(shape[1::-1], samples.shape[::-1]), self.waited >= interval
        least = max(LEAST_CHANGE, CONTRAST_SHARE * cv2.meanStdDev(samples)[1].item())
        changed = cv2.threshold(cv2.absdiff(samples, self.searched), least, 255, cv2.THRESH_BINARY)[1]
        for x0, y0, x1, y1 in np.maximum(known / [*steps, *steps] + [0, 0, 1, 1], 0).astype(int).tolist():
            changed[y0:y1, x0:x1] = 0
        dense = cv2.blur(changed, (SAMPLES_PER_FACE, SAMPLES_PER_FACE)) > CHANGED_SHARE * 255
        surprise = np.count_nonzero(dense & (self.busy == 0)) >= SAMPLES_PER_FACE**2
        self.busy = np.maximum(dense * np.uint8(QUIET_FRAMES), self.busy - (self.busy > 0))
        x, y, width, height = cv2.boundingRect(dense.view(np.uint8))
        self.waited = 0 if due else self.waited
        if not width or not (due or surprise):
            return None
        # A part of a face may be as bright as what it came in front of.
        margin = round(MARGIN * SAMPLES_PER_FACE + 0.15 * max(width, height))
        x0, y0, x1, y1 = max(x - margin, 0), max(y - margin, 0), x + width + margin, y + height + margin
        cost = max(samples[y0:y1, x0:x1].size / samples.size, LEAST_COST)
        if not due and cost > self.credit:
            return None
        self.credit, self.waited = self.credit - (0 if due else cost), 0
        self.searched = self.searched.copy()
        self.searched[y0:y1, x0:x1] = samples[y0:y1, x0:x1]
        return slice(int(y0 * steps[1]), int(y1 * steps[1]) + 1), slice(int(x0 * steps[0]), int(x1 * steps[0]) + 1)


def sampled(image: np.ndarray, min_size: float) -> np.ndarray:
    """Means of four green values each. It reads few of the pixels, and so costs little at any size."""
    step = math.ceil(max(min(min_size, 64) / SAMPLES_PER_FACE, max(image.shape[:2]) / MOST_SAMPLES) / 2)
    green = image[::step, ::step, 1].copy()
    return cv2.resize(green, [(side + 1) // 2 for side in green.shape[::-1]], interpolation=cv2.INTER_AREA)
