"""The steps that streams and jobs share: cut the inputs into chunks, and work on several at once, in order.

Each chunk is decoded, predicted and written by one thread, so one chunk's decoding overlaps another's
time on the device. Which images share a call depends on the inputs alone, never on timing.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.threads import chunked
from gpuforest.faces import Faces
from gpuforest.faces.predictor import Predictor

PIXELS_PER_FILE_BYTE = 4
"""A guess at a photo's size before it is opened. It only spreads large photos over threads."""
GPU_CALLERS = 3


@dataclass(frozen=True, eq=False)
class Loaded:
    """An image that is ready for the model. With no boxes, its faces are detected."""

    name: str
    image: Any
    boxes: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """The `faces` of some images in a row, and for each image its rows or its error."""

    entries: list[tuple[Loaded, slice] | InputError]
    faces: Faces | None = None


def predict_batches[Item](
    model: Predictor, items: Iterable[Item], load: Callable[[Item], Loaded], **options: Any
) -> Iterator[Batch]:
    """Load and predict the items, holding few pixels at a time. One bad item does not stop the rest."""

    def attempt(item: Item) -> Loaded | InputError:
        try:
            return load(item)
        except InputError as error:
            return error.with_traceback(None)

    for group in chunked(map(attempt, items), model.batch_size, _pixels):
        yield from _predict_or_halve(model, group, options)
        group.clear()


def _pixels(entry: Loaded | InputError) -> int:
    return entry.image.shape[0] * entry.image.shape[1] if isinstance(entry, Loaded) else 0


class _Turns:
    """A few threads share a GPU, so that one's host work overlaps another's kernels. One may ask to be alone."""

    def __init__(self) -> None:
        self._entrance, self._places = threading.Lock(), threading.Semaphore(GPU_CALLERS)

    @contextmanager
    def take(self, alone: bool) -> Generator[None]:
        with ExitStack() as taken:
            with self._entrance:
                for _ in range(GPU_CALLERS if alone else 1):
                    taken.enter_context(self._places)
            yield


_turns_on: defaultdict[str, _Turns] = defaultdict(_Turns)


def _predict_or_halve(model: Predictor, group: list[Loaded | InputError], options: dict[str, Any]) -> list[Batch]:
    """Before an image is blamed for a GPU's running out of memory, it is tried with the device to itself."""
    device = model.backend.name
    for alone in (False, True) if device != "cpu" and len(group) == 1 else (False,):
        try:
            with nullcontext() if device == "cpu" else _turns_on[device].take(alone):
                return [_predict(model, group, options)]
        except MemoryError:
            pass  # Retried outside this block, whose traceback holds on to the failed call's memory.
    if len(group) > 1:
        half = len(group) // 2
        return _predict_or_halve(model, group[:half], options) + _predict_or_halve(model, group[half:], options)
    assert isinstance(group[0], Loaded)
    return [Batch([InputError(f"{group[0].name}: {device} has too little memory for this image")])]


def _predict(model: Predictor, group: list[Loaded | InputError], options: dict[str, Any]) -> Batch:
    loaded = [entry for entry in group if isinstance(entry, Loaded)]
    faces, starts = None, []
    if loaded:
        boxes = None if loaded[0].boxes is None else [entry.boxes for entry in loaded]
        faces = model.predict([entry.image for entry in loaded], boxes, **options)
        starts = np.searchsorted(faces.image_index, np.arange(len(loaded) + 1)).tolist()
    rows = (slice(*ends) for ends in pairwise(starts))
    return Batch([(entry, next(rows)) if isinstance(entry, Loaded) else entry for entry in group], faces)
