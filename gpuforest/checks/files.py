"""Checks of the labels against their photos and masks."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from gpuforest.core.errors import InputError
from gpuforest.io.datasets import Dataset, Problem, Sample
from gpuforest.io.datasets.coco_masks import CocoMask
from gpuforest.io.datasets.png_masks import PngMask
from gpuforest.io.images import read_image

_MASKS_DECODED = 50
_FAR_OUTSIDE = 10  # In lengths of the photo's longer side.
_QUARTER_TURNS = (5, 6, 7, 8)
Size = tuple[int, int]


def file_problems(dataset: Dataset, decode: bool) -> Iterator[Problem]:
    measure = lru_cache(maxsize=None)(partial(_measure, decode=decode))
    masks_seen, with_masks = 0, sum(sample.read_mask is not None for sample in dataset.samples)
    mask_step = 1 if decode else with_masks // _MASKS_DECODED + 1
    for sample in dataset.samples:
        try:
            size, turned = measure(sample.image)
            yield from _placement_problems(sample, size, turned)
            if sample.read_mask is not None:
                masks_seen += 1
                if _mask_is_empty(sample, size, decode=masks_seen % mask_step == 0):
                    yield Problem(sample.origin, "the mask is empty, as if the whole face were covered", False)
        except InputError as error:
            yield Problem(sample.origin, str(error))
    for background in dataset.backgrounds:
        try:
            measure(background.image)
        except InputError as error:
            yield Problem(str(dataset.path), str(error))


def _header(path: Path) -> tuple[Size, bool] | None:
    """For a JPEG or PNG, the upright height and width, and whether its EXIF tag swapped them."""
    with (
        suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        Image.open(path, formats=["JPEG", "PNG"]) as image,
    ):
        # The PNG reader's own getexif decodes the pixels.
        turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return image.size if turned else (image.height, image.width), turned
    return None


def _measure(path: Path, decode: bool) -> tuple[Size, bool]:
    header = _header(path)
    if header and not decode:
        return header
    # Whatever kept the header from being read, decoding names the cause.
    height, width, _ = read_image(path).shape
    return (height, width), header is not None and header[1]


def _placement_problems(sample: Sample, size: Size, turned: bool) -> Iterator[Problem]:
    height, width = size
    if sample.image_size not in (None, size):
        stated = "{1}x{0}".format(*sample.image_size or ())
        hint = ": they ignore its EXIF rotation" if turned and sample.image_size == (width, height) else ""
        raise InputError(f"{sample.image} is {width}x{height}, but the labels are for {stated}{hint}")
    if turned and sample.image_size is None:
        yield Problem(sample.origin, f"{sample.image} has an EXIF rotation; its points are taken as upright", False)
    x, y = sample.points.T
    inside = np.count_nonzero((x > -1) & (x < width) & (y > -1) & (y < height))
    if not inside:
        raise InputError(f"all points lie outside the {width}x{height} photo {sample.image}")
    coordinates = np.append(sample.points, sample.box)
    if abs(farthest := coordinates[np.nanargmax(np.abs(coordinates))]) > _FAR_OUTSIDE * max(size):
        raise InputError(f"a coordinate of {farthest:,.0f} lies far outside the {width}x{height} photo {sample.image}")
    if 2 * inside < np.count_nonzero(~np.isnan(x)):
        yield Problem(sample.origin, f"most points lie outside the {width}x{height} photo {sample.image}", False)


def _mask_is_empty(sample: Sample, size: Size, decode: bool) -> bool:
    """Raises `InputError` for a mask that cannot be used at all."""
    mask = sample.read_mask
    if isinstance(mask, CocoMask):
        return not mask.runs(*size)[1::2].any()
    if isinstance(mask, PngMask) and not decode and (header := _header(mask.path)):
        mask.require_size(header[0], *size)
        return False
    return mask is not None and not mask(*size).any()
