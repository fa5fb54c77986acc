"""Cutting work into chunks, and running them on threads in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import numba
import numpy as np

PIXEL_BUDGET = 32_000_000
_MOST_THREADS = 16


def default_threads() -> int:
    return min(max(2, numba.config.NUMBA_NUM_THREADS), _MOST_THREADS)  # type: ignore[attr-defined]


def chunked[Item](items: Iterable[Item], batch_size: int, pixels: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Runs of `batch_size` items, or fewer once their pixels reach the budget. Endless ones stand alone."""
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
            if len(chunk) == batch_size or total >= PIXEL_BUDGET:
                yield chunk
                chunk, total = [], 0.0
    except Exception:
        if chunk:
            yield chunk
        raise
    if chunk:
        yield chunk


def runs_of(costs: Sequence[int], budget: int) -> list[slice]:
    """Runs of things that together cost no more than the budget. One that costs more stands alone."""
    runs, start, total = [], 0, 0
    for index, cost in enumerate(costs):
        if total + cost > budget and index > start:
            runs.append(slice(start, index))
            start, total = index, 0
        total += cost
    return [*runs, slice(start, len(costs))] if costs else []


def read_ahead[Item](items: Iterator[Item], ahead: int) -> Generator[Item]:
    """The items, which another thread takes from their source meanwhile. None of them may be None."""
    pool = ThreadPoolExecutor(1, "gpuforest-read")
    try:
        for item in in_order(lambda _: pool.submit(next, items, None), repeat(None), ahead):
            if item is None:
                return
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def in_order[Item](submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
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
