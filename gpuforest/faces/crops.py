"""Cutting aligned crops out of images and masks, on the device that holds them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuforest.backend import Backend, Views, constants
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.errors import InputError
from gpuforest.faces.devices import computed_beside
from gpuforest.faces.templates import Template
from gpuforest.io import inputs
from gpuforest.io.inputs import Images

_UNREAD = np.zeros((1, 1, 3), np.uint8)  # Stands for an image without a face, which need not be decoded.


def image_crops(
    images: Any, color: str, image_index: Array, image_sizes: Array, transforms: Array, template: Template
) -> Array:
    """(F, S, S, 3) uint8 RGB where the images are, for (F, 2) complex64 transforms from each crop to its image."""
    is_array = hasattr(images, "ndim") or inputs.on_gpu(images)
    is_one = inputs.is_one_image(images)
    if not is_array:
        images = [images] if is_one else inputs.as_list(images, "images")

    def cut(backend: Backend) -> Array:
        crops = backend.xp.empty((len(transforms), template.size, template.size, 3), np.uint8)
        stack = inputs.as_stack(images, color, backend)
        if stack and backend.xp is not np and inputs.on_gpu(image_index):
            # To check the faces against the images would wait for the device.
            index = backend.xp.minimum(backend.borrow(image_index), len(stack) - 1)
            return _cut(backend, _whole_views(stack, index), transforms, template, 3, crops)
        index, sizes, on_host = to_host(image_index), to_host(image_sizes), to_host(transforms)
        if is_one and len(np.unique(index)) == 1:  # As from a stream, or picked from a larger result.
            index = np.zeros_like(index)
        for first, group in _groups(images, stack, index, color, backend):
            rows = np.flatnonzero((first <= index) & (index < first + len(group)))
            _check_sizes(group, first, index[rows], sizes[rows])
            views, own = _whole_views(group, group.hold(index[rows] - first)), backend.upload(on_host[rows])
            if len(rows) == len(crops):
                _cut(backend, views, own, template, 3, crops)
            else:
                crops[backend.upload(rows)] = _cut(backend, views, own, template, 3)
        return crops

    return computed_beside(images if is_array else next(filter(inputs.on_gpu, images), None), cut)


def _groups(
    images: Any, stack: Images | None, index: np.ndarray, color: str, backend: Backend
) -> Iterator[tuple[int, Images]]:
    if stack is None and not isinstance(images, list):
        images = [images] if inputs.is_one_image(images) else list(images)
    if (count := len(images if stack is None else stack)) <= index.max(initial=-1):
        raise InputError(f"a face is in image {index.max()}, but there are {count}; give the images that predict had")
    if stack is not None:
        return iter([(0, stack)])
    wanted = set(index.tolist())
    return inputs.image_groups([image if at in wanted else _UNREAD for at, image in enumerate(images)], color, backend)


def _check_sizes(group: Images, first: int, index: np.ndarray, sizes: np.ndarray) -> None:
    for number, (height, width) in dict(zip(index.tolist(), sizes.tolist(), strict=True)).items():
        if (shape := group[number - first].shape[:2]) != (height, width):
            raise InputError(
                f"image {number} is {shape[1]}x{shape[0]}, but its faces were found in one of {width}x{height}; "
                "give the images that predict had"
            )


def _whole_views(images: Images, index: Array) -> Views:
    windows = images.xp.zeros((len(index), 4), np.int64)
    windows[:, 2:] = images.sizes()[index][:, ::-1] - 1
    return images.views(index, windows)


def mask_crops(masks: Array, mask_matrices: Array, image_sizes: Array, transforms: Array, template: Template) -> Array:
    """(F, S, S) uint8 from (F, M, M) masks, each with its (2, 3) similarity to the image. Outside that they are 0."""
    plain = template._replace(mirrored=False)

    def cut(backend: Backend) -> Array:
        xp, (count, side, _) = backend.xp, masks.shape
        step, origin = (mask_matrices[:, 0, column] + 1j * mask_matrices[:, 1, column] for column in (0, 2))
        to_mask = xp.stack([transforms[:, 0] / step, (transforms[:, 1] - origin) / step], axis=1)
        stack = inputs.StackedImages(backend, xp.broadcast_to(masks[..., None], (count, side, side, 3)))
        values = _cut(backend, _whole_views(stack, xp.arange(count, dtype=np.int64)), to_mask, plain, 1)
        # With no steps between its pixels, one byte stands for a white image of any size.
        white = xp.full(1, 255, np.uint8)
        table = xp.zeros((count, constants.VIEW_COLUMNS), np.int64)
        table[:, constants.VIEW_ADDRESS] = backend.address(white)
        table[:, constants.VIEW_RIGHT :] = image_sizes[:, ::-1] - 1
        return xp.minimum(values, _cut(backend, Views(table, white), transforms, plain, 1), out=values)[..., 0]

    return computed_beside(masks, cut)


def _cut(
    backend: Backend, views: Views, transforms: Array, template: Template, channels: int, crops: Array | None = None
) -> Array:
    size = template.size
    filled = backend.xp.empty((len(transforms), size, size, channels), np.uint8) if crops is None else crops
    chunk = backend.chunk(8 * size * size)

    def fill(first: int) -> None:
        rows = slice(first, first + chunk)
        filled[rows] = backend.colour_crop(views[rows], transforms[rows], size, channels, template.mirrored)

    backend.map(fill, range(0, len(transforms), chunk))
    return filled
