"""Users' images, boxes and points, checked and brought into one form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol

import numpy as np
from PIL import Image

from gpuforest.backend import Backend, Views
from gpuforest.backend.constants import COORDINATE_LIMIT
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.errors import InputError
from gpuforest.core.faces import Faces
from gpuforest.core.threads import chunked, default_threads, in_order
from gpuforest.io.images import as_image

DLPACK_CUDA = (2, 13)
GROUP_IMAGES = 256  # Files are decoded, fitted and dropped in groups of this many, or fewer if they are large.


class Predictor(Protocol):
    """What streams and trackers need of a model."""

    backend: Backend
    batch_size: int

    def predict(
        self, images: Any, boxes: Any = None, *, color: str = ..., detector: Any = ..., min_size: float = ...
    ) -> Faces: ...

    def refine(self, images: Any, points: Any, *, color: str = ...) -> Faces: ...


def on_gpu(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__") or (
        not isinstance(array, np.ndarray)
        and hasattr(array, "__dlpack_device__")
        and array.__dlpack_device__()[0] in DLPACK_CUDA
    )


def is_one_image(images: Any) -> bool:
    return isinstance(images, str | PathLike | Image.Image) or getattr(images, "ndim", 4) < 4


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
    return list(values)


def image_name(image: Any, number: int) -> str:
    return str(image) if isinstance(image, str | PathLike) else f"image {number}"


def _numbers(values: Any, tail: tuple[int, ...], what: str, name: str) -> np.ndarray:
    try:
        array = np.asarray(values.cpu() if hasattr(values, "cpu") else to_host(values), np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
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


@dataclass(frozen=True)
class HostImages:
    """(H, W, 3) uint8 RGB arrays of any sizes."""

    backend: Backend
    images: list[np.ndarray]
    xp = np

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.images[index]

    def sizes(self) -> np.ndarray:
        return np.array([image.shape[:2] for image in self.images], np.int64).reshape(-1, 2)

    def distinct_sizes(self) -> dict[tuple[int, int], np.ndarray]:
        """The indices of the images of each height and width."""
        sizes = self.sizes()
        return {
            (h, w): np.flatnonzero((sizes == (h, w)).all(axis=1)) for h, w in dict.fromkeys(map(tuple, sizes.tolist()))
        }

    def hold(self, array: Array) -> np.ndarray:
        """An array where these images' boxes and results are kept."""
        return to_host(array)

    def send(self, array: np.ndarray) -> Array:
        """One of those arrays, on the backend's device."""
        return self.backend.upload(array)

    def views(self, image_index: np.ndarray, windows: np.ndarray) -> Views:
        return self.backend.view_images([self.images[index] for index in image_index.tolist()], windows)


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

    def distinct_sizes(self) -> dict[tuple[int, int], np.ndarray]:
        return {self.stack.shape[1:3]: np.arange(len(self))}

    def hold(self, array: Array) -> Array:
        return self.backend.upload(array) if isinstance(array, np.ndarray) else array

    def send(self, array: Array) -> Array:
        return array

    def views(self, image_index: Array, windows: Array) -> Views:
        return self.backend.view_stack(self.stack, image_index, windows)


Images = HostImages | StackedImages


def from_gpu(array: Any, backend: Backend) -> Array:
    """Another library's GPU array as the backend's, without a copy."""
    if backend.xp is np:
        raise InputError("this array is on a GPU, but the model is on the CPU; load it with device='cuda'")
    if isinstance(array, backend.xp.ndarray):
        return array
    return backend.xp.from_dlpack(array) if hasattr(array, "__dlpack__") else backend.xp.asarray(array)


def as_stack(images: Any, color: str, backend: Backend) -> StackedImages | None:
    """The images as one array on the backend's device, if that is how they came."""
    if color not in ("rgb", "bgr"):
        raise InputError(f"color must be 'rgb' or 'bgr', not {color!r}")
    if on_gpu(images):
        stack = from_gpu(images, backend)
        stack = stack[None, ..., None] if stack.ndim == 2 else stack[None] if stack.ndim == 3 else stack
        if stack.dtype != np.uint8 or stack.ndim != 4 or not 1 <= stack.shape[3] <= 4 or 0 in stack.shape[1:]:
            raise InputError(
                f"images on a GPU must be uint8 (N, H, W, 1 to 4); got {images.dtype} {tuple(images.shape)}"
            )
    elif isinstance(images, backend.xp.ndarray) and images.ndim == 4 and images.dtype == np.uint8:
        stack = images
        if not 1 <= stack.shape[3] <= 4 or not stack.size:
            return None
    else:
        return None
    if stack.shape[3] < 3:
        return StackedImages(backend, backend.xp.broadcast_to(stack[..., :1], (*stack.shape[:3], 3)))
    return StackedImages(backend, stack[..., 2::-1] if color == "bgr" else stack[..., :3])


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
            rows = from_gpu(given, images.backend).astype(np.float32).reshape(-1, *tail)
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
    checked = [check(values, names(index)) for index, values in enumerate(given)]
    image_index = np.repeat(np.arange(len(checked)), [len(values) for values in checked])
    return images.hold(image_index), images.hold(np.concatenate([np.empty((0, *tail), np.float32), *checked]))


def image_groups(images: Sequence[Any], color: str, backend: Backend) -> Iterator[tuple[int, Images]]:
    """Runs of the images, each with the index of its first. Few enough files are decoded at once to bound memory."""

    def load(index: int) -> np.ndarray:
        image = images[index]
        if isinstance(image, str | PathLike):
            return as_image(image)
        try:
            return as_image(to_host(from_gpu(image, backend)) if on_gpu(image) else image, color)
        except InputError as error:
            raise InputError(f"{image_name(image, index)}: {error}") from None

    if len(images) < 2 or not any(isinstance(image, str | PathLike) for image in images):
        yield 0, HostImages(backend, [load(index) for index in range(len(images))])
        return
    threads, first = default_threads(), 0
    with ThreadPoolExecutor(threads) as pool:
        decoded = in_order(lambda index: pool.submit(load, index), range(len(images)), threads + 1)
        for group in chunked(decoded, GROUP_IMAGES, lambda image: image.size / 3):
            yield first, HostImages(backend, group)
            first += len(group)
