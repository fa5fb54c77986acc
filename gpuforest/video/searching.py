"""When and where to search a video for faces that are not being followed."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuforest.faces import Faces
from gpuforest.faces.predictor import Predictor
from gpuforest.io.inputs import DEFAULT_MIN_SIZE
from gpuforest.video.changes import Changes, sampled
from gpuforest.video.tracks import SAME_PLACE, overlaps

SEARCHES_PER_INTERVAL = 0.4  # The credit, in whole frames, for searches that are not due.
WHOLE_EVERY = 3  # Intervals between searches of the whole frame, for a face that was missed and keeps still.
BLANKED = 0.8  # Of a followed face's box, so that a search of its surroundings does not fit it again.

type Search = Callable[[], Faces | None]


@dataclass(frozen=True)
class Searcher:
    """It keeps no state, so a search may be planned early and run on any thread.

    interval: the most frames between searches. detection: `predict`'s options.
    """

    model: Predictor
    interval: int
    max_faces: int | None
    detection: Mapping[str, Any]

    @property
    def has_own_detector(self) -> bool:
        return self.detection.get("detector") is not None

    def plan(
        self, changes: Changes, number: int, image: np.ndarray, known: np.ndarray
    ) -> tuple[Changes, Search | None]:
        """The changes after this frame, and its search if it needs one. known: (F, 4) boxes of the followed faces."""
        # A user's detector is given nothing but whole frames, which it may expect.
        if number % (self.interval if self.has_own_detector else WHOLE_EVERY * self.interval) == 0:
            return self.plan_whole(changes, image, all_rolls=True)
        changes = self._a_frame_later(changes)
        if self.has_own_detector or len(known) == self.max_faces:
            return changes, None
        region = changes.region(self._sampled(image), image.shape, known, self.interval)
        return changes, region and partial(self._newcomers, image, region, known)

    def plan_whole(self, changes: Changes, image: np.ndarray, all_rolls: bool) -> tuple[Changes, Search]:
        changes = self._a_frame_later(changes)
        changes.note_search(self._sampled(image))
        return changes, partial(self._detect, image, all_rolls)

    def _a_frame_later(self, changes: Changes) -> Changes:
        changes = copy(changes)
        changes.next_frame(SEARCHES_PER_INTERVAL / self.interval)
        return changes

    def _sampled(self, image: np.ndarray) -> np.ndarray:
        return sampled(image, self.detection.get("min_size", DEFAULT_MIN_SIZE))

    def _detect(self, image: np.ndarray, all_rolls: bool) -> Faces:
        """Other rolls cost thrice as much, so they are not tried on every frame that has no face."""
        upright = not all_rolls and self.detection.get("rolls", "auto") == "auto"
        return self.model.predict([image], **{**self.detection, "rolls": "upright"} if upright else self.detection)

    def _newcomers(self, image: np.ndarray, region: tuple[slice, slice], known: np.ndarray) -> Faces | None:
        """A part of the frame shows only that there may be one: the detector judges a face by the photo around it."""
        part, corner = image[region].copy(), np.array([region[1].start, region[0].start], np.float32)
        inset = (known[:, 2:] - known[:, :2]) * (1 - BLANKED) / 2
        blanks = np.hstack([known[:, :2] + inset - corner, known[:, 2:] - inset - corner])
        for x0, y0, x1, y1 in np.maximum(blanks, 0).astype(int).tolist():
            part[y0:y1, x0:x1] = 128
        points = self._detect(part, all_rolls=False).points + corner
        if len(points) and (overlaps(points, known.reshape(-1, 2, 2)).max(axis=1) <= SAME_PLACE).any():
            return self._detect(image, all_rolls=False)
        return None
