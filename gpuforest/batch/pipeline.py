"""The steps that streams and jobs share: cut the inputs into chunks, and work on several at once, in order.

Each chunk is decoded, predicted and written by one thread, so one chunk's decoding overlaps another's
time on the device. Which images share a call depends on the inputs alone, never on timing.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numba
import numpy as np

from gpuforest.errors import InputError
from gpuforest.faces import Faces

if TYPE_CHECKING:
    from gpuforest.model import Model

Item = TypeVar("Item")

PIXELS_PER_FILE_BYTE = 4
"""A guess at a photo's size before it is opened. It only spreads large photos over threads."""
_LEAST_PIXEL_BUDGET = 32_000_000
_PIXELS_PER_IMAGE = 400_000
_MOST_THREADS = 16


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


def default_threads() -> int:
    return min(max(2, numba.config.NUMBA_NUM_THREADS), _MOST_THREADS)  # type: ignore[attr-defined]


def pixel_budget(batch_size: int) -> int:
    return max(_LEAST_PIXEL_BUDGET, batch_size * _PIXELS_PER_IMAGE)


def chunked(items: Iterable[Item], batch_size: int, pixels: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Runs of `batch_size` items, or fewer once their pixels reach the budget. Endless ones stand alone."""
    budget = pixel_budget(batch_size)
    chunk: list[Item] = []
    total = 0.0
    try:
        for item in items:
            if (size := pixels(item)) == np.inf and chunk:
                yield chunk
                chunk = []
            chunk.append(item)
            total += size
            del item  # A large image must not outlive its chunk.
            if len(chunk) == batch_size or total >= budget:
                yield chunk
                chunk, total = [], 0.0
    except Exception:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk


def in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    """The result of the future that `submit` makes of each item, with at most `ahead` unread at a time."""
    pending: deque[Any] = deque()
    source = iter(items)
    failure = None
    while True:
        try:
            item = next(source)
        except StopIteration:
            break
        except Exception as error:  # The items before a failing source still get their results.
            failure = error
            break
        pending.append(submit(item))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
    if failure:
        raise failure


def predict_batches(
    model: "Model", items: Iterable[Item], load: Callable[[Item], Loaded], **options: Any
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


@cache
def _turn_on(device: str) -> Any:
    """Threads take turns on a GPU, so that running out of memory is the doing of one batch alone."""
    return nullcontext() if device == "cpu" else threading.Lock()


def _predict_or_halve(model: "Model", group: list[Loaded | InputError], options: dict[str, Any]) -> list[Batch]:
    try:
        return [_predict(model, group, options)]
    except MemoryError:
        pass  # Retried outside this block, whose traceback holds on to the failed call's memory.
    if len(group) > 1:
        half = len(group) // 2
        return _predict_or_halve(model, group[:half], options) + _predict_or_halve(model, group[half:], options)
    assert isinstance(group[0], Loaded)
    return [Batch([InputError(f"{group[0].name}: {model.backend.name} has too little memory for this image")])]


def _predict(model: "Model", group: list[Loaded | InputError], options: dict[str, Any]) -> Batch:
    loaded = [entry for entry in group if isinstance(entry, Loaded)]
    faces, starts = None, []
    if loaded:
        boxes = None if loaded[0].boxes is None else [entry.boxes for entry in loaded]
        with _turn_on(model.backend.name):
            faces = model.predict([entry.image for entry in loaded], boxes, **options)
        starts = np.searchsorted(faces.image_index, np.arange(len(loaded) + 1)).tolist()
    rows = (slice(*ends) for ends in pairwise(starts))
    return Batch([(entry, next(rows)) if isinstance(entry, Loaded) else entry for entry in group], faces)
