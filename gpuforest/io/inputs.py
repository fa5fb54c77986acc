"""Users' images, boxes and points, checked and brought into one form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from PIL import Image

from gpuforest.backend import Backend, Views
from gpuforest.backend.constants import COORDINATE_LIMIT
from gpuforest.core import geometry
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.errors import InputError
from gpuforest.core.threads import chunked, default_threads, in_order
from gpuforest.io.images import as_image, is_encoded, read_if_open

DLPACK_CUDA = (2, 13)
DEFAULT_MIN_SIZE = 32
GROUP_IMAGES = 256  # Files are decoded, fitted and dropped in groups of this many, or fewer if they are large.


def on_gpu(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def borrowed(values: Any, backend: Backend) -> Any:
    """Any library's GPU array as the backend's own, if that is a GPU. Anything else is left as it is."""
    return backend.borrow(values) if backend.xp is not np and on_gpu(values) else values


def is_one_image(images: Any) -> bool:
    return is_encoded(images) or isinstance(images, Image.Image) or getattr(images, "ndim", 4) < 4


def for_one_image(given: Any, rank: int) -> Any:
    """A single image's boxes or points, which have this rank, as a list of one. They may be in one already."""
    if given is None:
        return None
    depth, inner = 0, given
    while isinstance(inner, list | tuple) and inner:
        depth, inner = depth + 1, inner[0]
    return given if depth + getattr(inner, "ndim", 0) > rank else [given]


def as_list(values: Any, what: str) -> list[Any]:
    if not isinstance(values, Iterable):
        raise InputError(f"{what} must be a sequence with one entry for each image, not {type(values).__name__}")
    if isinstance(values, Sequence):
        return list(values)
    listed: list[Any] = []
    for value in values:  # A generator's file may close at its next step, as a streamed archive's member does.
        with naming(value, len(listed)):
            listed.append(read_if_open(value))
    return listed


def image_name(image: Any, number: int) -> str:
    return str(image) if isinstance(image, str | PathLike) else f"image {number}"


class naming:
    """A context in which an InputError gets the image's number. A path's errors name it already."""

    def __init__(self, image: Any, number: int) -> None:
        self._image, self._number = image, number

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, InputError) and not isinstance(self._image, str | PathLike):
            raise InputError(f"image {self._number}: {error}") from None


def as_any_image(image: Any, color: str) -> Array:
    """As `as_image`, but an array that a backend has borrowed stays on its GPU."""
    if not on_gpu(image):
        return as_image(image, color)
    if image.ndim > 3:
        raise InputError(f"an image must be (H, W) or (H, W, 1 to 4); got {image.shape}")
    return _rgb_stack(image, color)[0]


def _rgb_stack(images: Array, color: str) -> Array:
    """An (N, H, W, 3) RGB view of one image or a stack of them."""
    stack = images[None, ..., None] if images.ndim == 2 else images[None] if images.ndim == 3 else images
    if stack.dtype != np.uint8 or stack.ndim != 4 or not 1 <= stack.shape[3] <= 4 or 0 in stack.shape[1:]:
        raise InputError(f"images on a GPU must be uint8 (N, H, W, 1 to 4); got {images.dtype} {images.shape}")
    if stack.shape[3] < 3:
        return np.broadcast_to(stack[..., :1], (*stack.shape[:3], 3))  # NumPy passes this on to the array's library.
    return stack[..., 2::-1] if color == "bgr" else stack[..., :3]


def _numbers(values: Any, tail: tuple[int, ...], what: str, name: str) -> np.ndarray:
    try:
        array = np.asarray(values.cpu() if hasattr(values, "cpu") else to_host(values), np.float32)
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: {what} must be an array of numbers ({error})") from None
    if (array.size and array.shape[-len(tail) :] != tail) or array.ndim > len(tail) + 1:
        raise InputError(f"{name}: {what} must have the shape (k, {', '.join(map(str, tail))}), not {array.shape}")
    if not (np.abs(array) < COORDINATE_LIMIT).all():
        raise InputError(f"{name}: {what} must be finite, and within {COORDINATE_LIMIT:,} pixels of the corner")
    return array.reshape(-1, *tail)


def checked_boxes(boxes: Any, name: str) -> np.ndarray:
    """(k, 4) float32. `name` is the image's, for messages."""
    array = _numbers(boxes, (4,), "boxes", name)
    if not (has_area := array[:, 2:] > array[:, :2]).all():
        box = array[has_area.all(axis=1).argmin()].tolist()
        raise InputError(f"{name}: the box {box} has no area; boxes are x0, y0, x1, y1")
    return array


def checked_points(points: Any, count: int, name: str) -> np.ndarray:
    """(k, count, 2) float32."""
    array = _numbers(points, (count, 2), "points", name)
    if not np.ptp(array, axis=1).any(axis=1).all():
        raise InputError(f"{name}: a face's points all lie in one place")
    return array


def _sizes(images: list[Array]) -> np.ndarray:
    return np.array([image.shape[:2] for image in images], np.int64).reshape(-1, 2)


@dataclass(frozen=True)
class HostImages:
    """(H, W, 3) uint8 RGB arrays of any sizes, whose boxes and results are on the host. Any may be on the device."""

    backend: Backend
    images: list[Array]
    xp = np

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> Array:
        return self.images[index]

    def sizes(self) -> np.ndarray:
        return _sizes(self.images)

    def hold(self, array: Array) -> np.ndarray:
        """An array where these images' boxes and results are kept."""
        return to_host(array)

    def send(self, array: np.ndarray) -> Array:
        """One of those arrays, on the backend's device."""
        return self.backend.upload(array)

    def views(self, image_index: np.ndarray, windows: np.ndarray) -> Views:
        return self.backend.view_images([self.images[index] for index in image_index.tolist()], windows)

    def views_around(self, image_index: np.ndarray, similarities: np.ndarray) -> Views:
        """Views of the faces' windows, which serve only to cut crops: see `Backend.view_faces`."""
        images = [self.images[index] for index in image_index.tolist()]
        return self.backend.view_faces(images, geometry.windows(similarities, _sizes(images)))


@dataclass(frozen=True)
class StackedImages:
    """An (N, H, W, 3) uint8 RGB array on the backend's device. It has the methods of `HostImages`."""

    backend: Backend
    stack: Array

    @property
    def xp(self) -> Any:
        return self.backend.xp

    def __len__(self) -> int:
        return len(self.stack)

    def __getitem__(self, index: int) -> Array:
        return self.stack[index]

    def sizes(self) -> Array:
        return self.xp.broadcast_to(self.backend.upload(np.array(self.stack.shape[1:3], np.int64)), (len(self), 2))

    def hold(self, array: Array) -> Array:
        return self.backend.upload(array) if isinstance(array, np.ndarray) else array

    def send(self, array: Array) -> Array:
        return array

    def views(self, image_index: Array, windows: Array) -> Views:
        return self.backend.view_stack(self.stack, image_index, windows)

    def views_around(self, image_index: Array, similarities: Array) -> Views:
        return self.backend.view_around(self.stack, image_index, similarities)


Images = HostImages | StackedImages


def as_stack(images: Any, color: str, backend: Backend) -> StackedImages | None:
    """The images as one array on the backend's device, if that is how they came."""
    if color not in ("rgb", "bgr"):
        raise InputError(f"color must be 'rgb' or 'bgr', not {color!r}")
    if on_gpu(images):
        return StackedImages(backend, _rgb_stack(backend.borrow(images), color))
    is_stack = isinstance(images, backend.xp.ndarray) and images.ndim == 4 and images.dtype == np.uint8
    if is_stack and 1 <= images.shape[3] <= 4 and images.size:
        return StackedImages(backend, _rgb_stack(images, color))
    return None


def face_rows(
    images: Images,
    given: Any,
    tail: tuple[int, ...],
    check: Callable[[Any, str], np.ndarray],
    names: Callable[[int], str],
) -> tuple[Array, Array]:
    """(F,) image indices and (F, *tail) float32 rows, from each image's own, where `images` holds its arrays.

    One array on the GPU is not looked at, since that would wait for the device. Bad values give NaN results.
    """
    if hasattr(given, "shape") and tuple(given.shape[-len(tail) :]) == tail and 0 < given.ndim - len(tail) <= 2:
        if on_gpu(given) and images.xp is not np:
            rows = images.backend.borrow(given).astype(np.float32).reshape(-1, *tail)
        else:
            try:
                rows = images.hold(check(given.reshape(-1, *tail), "an image"))
            except InputError:
                return face_rows(images, list(given), tail, check, names)  # Finds the image to blame.
        return images.xp.arange(len(rows), dtype=np.int64) // max(len(rows) // max(len(given), 1), 1), rows
    if len(given) > 1 and all(type(values) is np.ndarray and values.shape[1:] == tail for values in given):
        with suppress(InputError):  # One check of all is far quicker. The loop below finds the image to blame.
            rows = check(np.concatenate(given), "an image")
            return images.hold(np.repeat(np.arange(len(given)), list(map(len, given)))), images.hold(rows)
    checked = [check(borrowed(values, images.backend), names(index)) for index, values in enumerate(given)]
    image_index = np.repeat(np.arange(len(checked)), [len(values) for values in checked])
    return images.hold(image_index), images.hold(np.concatenate([np.empty((0, *tail), np.float32), *checked]))


def image_groups(images: Sequence[Any], color: str, backend: Backend) -> Iterator[tuple[int, Images]]:
    """Runs of the images, each with the index of its first. Few enough files are decoded at once to bound memory."""

    def fetch(index: int) -> Any:
        """What must be done in the caller's thread."""
        with naming(images[index], index):
            return backend.borrow(images[index]) if on_gpu(images[index]) else read_if_open(images[index])

    def load(index: int, image: Any) -> Array:
        with naming(image, index):
            return as_any_image(image, color)

    if len(images) < 2 or not any(map(is_encoded, images)):
        yield 0, HostImages(backend, [load(index, fetch(index)) for index in range(len(images))])
        return
    threads, first = default_threads(), 0
    with ThreadPoolExecutor(threads) as pool:
        decoded = in_order(lambda index: pool.submit(load, index, fetch(index)), range(len(images)), threads + 1)
        for group in chunked(decoded, GROUP_IMAGES, lambda image: image.size / 3):
            yield first, HostImages(backend, group)
            first += len(group)
