"""Predicting from any iterable of images, in bounded memory."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from io import IOBase
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.errors import InputError
from gpuforest.core.threads import chunked, default_threads, in_order
from gpuforest.faces import Faces
from gpuforest.faces.predictor import Predictor
from gpuforest.io.images import Bytes, read_if_open
from gpuforest.io.inputs import as_any_image, checked_boxes, image_name, naming, on_gpu
from gpuforest.streaming import pipeline

_NONE_LEFT = object()


class _Item(NamedTuple):
    number: int
    image: Any
    boxes: Any
    error: InputError | None = None


def stream(
    model: Predictor,
    images: Iterable[Any],
    boxes: Iterable[Any] | None = None,
    *,
    errors: Literal["raise", "yield"] = "raise",
    threads: int | None = None,
    color: str = "rgb",
    **detection: Any,
) -> Iterator[Any]:
    """One `Faces` for each image, in order. Its `image_index` is the image's place in the stream.

    boxes: a (k, 4) array for each image. Without them, faces are detected.
    errors: an unusable image raises InputError in its turn, or with "yield" has it as its result.
    color, detector, min_size, min_score, max_faces, rolls: as for `Model.predict`.
    """
    if errors not in ("raise", "yield"):
        raise InputError(f"errors must be 'raise' or 'yield', not {errors!r}")
    if isinstance(images, str | PathLike):
        raise InputError(f"stream takes an iterable of images, not the single path {images}")
    if isinstance(images, Bytes | IOBase):
        raise InputError("stream takes an iterable of images, not the bytes or the file of a single one")
    if detection.get("detector") is not None:
        detection["detector"] = partial(_in_turn, threading.Lock(), detection["detector"])
    threads = threads or default_threads()
    work = partial(_predict_chunk, model, boxes is not None, color, detection)
    chunks = chunked(_items(model.backend, images, boxes), model.batch_size, _pixels)
    pool = ThreadPoolExecutor(threads, "gpuforest-stream")
    try:
        for results in in_order(partial(pool.submit, work), chunks, threads + 1):
            for result in results:
                if isinstance(result, InputError) and errors == "raise":
                    raise result
                yield result
    finally:
        pool.shutdown(cancel_futures=True)


def _in_turn(lock: threading.Lock, detector: Callable[[Any], Any], image: Any) -> Any:
    """Few detectors can be called from two threads at once, and OpenCV's cannot."""
    with lock:
        return _snapshot(detector(image))


def _items(backend: Backend, images: Iterable[Any], boxes: Iterable[Any] | None) -> Iterator[_Item]:
    """This runs in the caller's thread, which alone knows the caller's GPU streams and may read its files."""
    # We read ahead, and a generator may fill the same buffer again and again.
    keep_images, keep_boxes = (
        partial(_keep, backend, not isinstance(source, Sequence | np.ndarray)) for source in (images, boxes)
    )
    boxes_left = None if boxes is None else iter(boxes)
    for number, image in enumerate(images):
        own_boxes = None if boxes_left is None else next(boxes_left, _NONE_LEFT)
        if own_boxes is _NONE_LEFT:
            raise InputError(f"there are more images than the {number} sets of boxes")
        try:
            with naming(None, number):
                item = _Item(number, keep_images(read_if_open(image)), keep_boxes(own_boxes))
        except InputError as error:
            item = _Item(number, None, None, error)
        yield item
    if boxes_left is not None and next(boxes_left, _NONE_LEFT) is not _NONE_LEFT:
        raise InputError("there are more sets of boxes than images")


def _keep(backend: Backend, copied: bool, value: Any) -> Any:
    if not on_gpu(value) or backend.name == "cpu":
        return _snapshot(value) if copied else value
    with backend.active():
        array = backend.borrow(value)
        return array.copy() if copied else array


def _snapshot(value: Any) -> Any:
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    copy = getattr(value, "clone", None) or getattr(value, "copy", None)
    return copy() if copy and hasattr(value, "shape") else value


def _pixels(item: _Item) -> float:
    if isinstance(item.image, Bytes):
        return len(item.image) * pipeline.PIXELS_PER_FILE_BYTE
    if not isinstance(item.image, str | PathLike):
        return prod(getattr(item.image, "shape", ())[:2])
    try:
        return Path(item.image).stat().st_size * pipeline.PIXELS_PER_FILE_BYTE
    except (OSError, ValueError):
        return 0


def _predict_chunk(
    model: Predictor, with_boxes: bool, color: str, detection: dict[str, Any], chunk: list[_Item]
) -> list[Faces | InputError]:
    results: list[Faces | InputError] = []
    for batch in pipeline.predict_batches(model, chunk, partial(_load, model.backend, with_boxes, color), **detection):
        for entry in batch.entries:
            if isinstance(entry, InputError):
                results.append(entry)
                continue
            assert batch.faces is not None
            faces = batch.faces[entry[1]]
            results.append(replace(faces, image_index=np.full(len(faces), chunk[len(results)].number)))
    return results


def _load(backend: Backend, with_boxes: bool, color: str, item: _Item) -> pipeline.Loaded:
    if item.error is not None:
        raise item.error
    name = image_name(item.image, item.number)
    boxes = checked_boxes(item.boxes, name) if with_boxes else None
    with naming(item.image, item.number):
        image = as_any_image(backend.borrow(item.image) if on_gpu(item.image) else item.image, color)
    return pipeline.Loaded(name, image, boxes)
