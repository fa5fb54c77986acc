"""Fitting a video's coming frames in batches, while the tracker works on earlier ones.

A fit starts from the same points for as long as its face stays near them. It then does not depend on the frame before.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gpuforest.core.threads import PIXEL_BUDGET
from gpuforest.faces import Faces
from gpuforest.faces.predictor import Predictor

NEAR = 0.15  # In face sizes, x and y together. The boxes that the models learn from are as far off on average.
LEAST_BATCH, MOST_BATCH = 2, 10


@dataclass
class Starts:
    """points: (F, L, 2), from which the followed faces are fitted. age: the frames for which they have served."""

    points: np.ndarray | None = None
    age: int = 0

    def keep_near(self, points: np.ndarray) -> None:
        if self.points is not None and self.points.shape == points.shape:
            gaps = np.abs(points - self.points).sum(axis=(1, 2)) / points.shape[1]
            if (gaps < NEAR * np.ptp(points, axis=1).max(axis=1)).all():
                self.age += 1
                return
        self.points, self.age = points, 0


def batch_frames(image: np.ndarray) -> int:
    """How many such frames make a batch. A few batches are in memory at once."""
    return min(max(PIXEL_BUDGET // (4 * image.shape[0] * image.shape[1]), 1), MOST_BATCH)


class Lookahead:
    """Iterate over it for the images. Its batches depend on those and on the starts alone, never on timing."""

    def __init__(self, model: Predictor, images: Iterable[np.ndarray]) -> None:
        self._model, self._source, self._pool = model, iter(images), ThreadPoolExecutor(1, "gpuforest-fit")
        self._coming: deque[np.ndarray] = deque()  # The present image, and those that have been read after it.
        self._fits: deque[tuple[Future[Faces], int]] = deque()  # For the first of those: a batch, and a place in it.
        self._failure: Exception | None = None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def __iter__(self) -> Iterator[np.ndarray]:
        while images := self._images(0, 1):
            yield images[0]
            self._coming.popleft()
            if self._fits:
                self._fits.popleft()
        if self._failure:
            raise self._failure

    def _images(self, first: int, count: int) -> list[np.ndarray]:
        try:
            self._coming.extend(islice(self._source, max(first + count - len(self._coming), 0)))
        except Exception as error:  # The images before it are still due their results.
            self._source, self._failure = iter(()), error
        return list(islice(self._coming, first, first + count))

    def refine(self, image: np.ndarray, starts: Starts) -> Faces:
        """The faces of the present image. Starts that have lasted are likely to last as long again."""
        assert starts.points is not None
        if not starts.age:
            for batch, _ in self._fits:
                batch.cancel()
            self._fits.clear()
        faces = len(starts.points)
        count = min(starts.age, batch_frames(image), self._model.batch_size // faces)
        if count >= LEAST_BATCH and len(self._fits) <= count and (images := self._images(len(self._fits), count)):
            batch = self._pool.submit(self._model.refine, images, [starts.points] * len(images))
            self._fits.extend((batch, place) for place in range(len(images)))
        if not self._fits:
            return self._model.refine([image], [starts.points])
        batch, place = self._fits[0]
        return replace(batch.result()[place * faces : (place + 1) * faces], image_index=np.zeros(faces, np.int64))
