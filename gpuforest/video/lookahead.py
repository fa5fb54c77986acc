"""Fitting and searching a video's coming frames on other threads, while the tracker works on earlier ones.

A fit starts from the same points for as long as its face stays near them, and a search leaves out the same boxes.
Neither then depends on what was found in the frame before.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gpuforest.core.arrays import present
from gpuforest.core.threads import PIXEL_BUDGET, default_threads
from gpuforest.faces import Faces
from gpuforest.video.changes import Changes
from gpuforest.video.searching import Searcher

NEAR = 0.15  # In face sizes, x and y together. The boxes that the models learn from are as far off on average.
MOST_BATCH, BATCHES_AHEAD = 10, 2


@dataclass
class Starts:
    """points: (F, L, 2), from which the followed faces are fitted. boxes: (F, 4), of their first fits from there.

    age: the frames for which they have served.
    """

    points: np.ndarray | None = None
    boxes: np.ndarray | None = None
    age: int = 0

    def keep_near(self, points: np.ndarray) -> None:
        if self.points is not None and self.points.shape == points.shape:
            gaps = np.abs(points - self.points).sum(axis=(1, 2)) / points.shape[1]
            if (gaps < NEAR * np.ptp(points, axis=1).max(axis=1)).all():
                self.age += 1
                return
        self.points, self.boxes, self.age = points, None, 0


def batch_frames(image: np.ndarray) -> int:
    """How many such frames make a batch. A few batches are in memory at once."""
    return min(max(PIXEL_BUDGET // (4 * image.shape[0] * image.shape[1]), 1), MOST_BATCH)


class Live:
    """Does the work on each frame when the tracker asks for it. `number` is the frame's."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self._model = searcher, searcher.model

    def refine(self, number: int, image: np.ndarray, starts: Starts) -> Faces:
        return self._model.refine([image], [starts.points])

    def search(self, number: int, image: np.ndarray, starts: Starts, changes: Changes) -> tuple[Changes, Faces | None]:
        changes, search = self._searcher.plan(changes, number, image, present(starts.boxes))
        return changes, search() if search else None


class Lookahead(Live):
    """Iterate over it for the images. Starts that have lasted are likely to last on, so it works that far ahead.

    A GPU's last digits depend on the batch. So batches never depend on timing, and a lookahead that begins at a
    multiple of MOST_BATCH frames makes the same ones as one that began earlier.
    """

    def __init__(self, searcher: Searcher, images: Iterable[np.ndarray]) -> None:
        super().__init__(searcher)
        self._source, self._pool = iter(images), ThreadPoolExecutor(default_threads(), "gpuforest-fit")
        self._coming: deque[np.ndarray] = deque()  # The present image, and those that have been read after it.
        self._fits: deque[tuple[Future[Faces], int]] = deque()  # For the first of those: a batch, and a place in it.
        self._searches: deque[tuple[Future[Faces | None] | None, Changes]] = deque()  # And the changes after each.
        self._failure: Exception | None = None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __iter__(self) -> Iterator[np.ndarray]:
        while images := self._images(0, 1):
            yield images[0]
            self._coming.popleft()
            if self._fits:
                self._fits.popleft()
            if self._searches:
                self._searches.popleft()
        if self._failure:
            raise self._failure

    def _images(self, first: int, count: int) -> list[np.ndarray]:
        try:
            self._coming.extend(islice(self._source, max(first + count - len(self._coming), 0)))
        except Exception as error:  # The images before it are still due their results.
            self._source, self._failure = iter(()), error
        return list(islice(self._coming, first, first + count))

    def _forget(self) -> None:
        for work, _ in (*self._fits, *self._searches):
            if work:
                work.cancel()
        self._fits.clear()
        self._searches.clear()

    def refine(self, number: int, image: np.ndarray, starts: Starts) -> Faces:
        if not starts.age:
            self._forget()
            return super().refine(number, image, starts)
        faces = len(present(starts.points))
        most = min(batch_frames(image), max(self._model.batch_size // faces, 1))
        while (ahead := len(self._fits)) < min(starts.age, BATCHES_AHEAD * most):
            count = min((starts.age + ahead + 1) // 2, most, MOST_BATCH - (number + ahead) % MOST_BATCH)
            if not (images := self._images(ahead, count)):
                break
            batch = self._pool.submit(self._model.refine, images, [starts.points] * len(images))
            self._fits.extend((batch, place) for place in range(len(images)))
        batch, place = self._fits[0]
        return replace(batch.result()[place * faces : (place + 1) * faces], image_index=np.zeros(faces, np.int64))

    def search(self, number: int, image: np.ndarray, starts: Starts, changes: Changes) -> tuple[Changes, Faces | None]:
        if not self._fits or self._searcher.has_own_detector:  # A user's code may not expect other threads.
            return super().search(number, image, starts, changes)
        for ahead in range(len(self._searches), len(self._fits)):
            before = self._searches[-1][1] if ahead else changes
            after, search = self._searcher.plan(before, number + ahead, self._coming[ahead], present(starts.boxes))
            self._searches.append((self._pool.submit(search) if search else None, after))
        found, changes = self._searches[0]
        return changes, found.result() if found else None
