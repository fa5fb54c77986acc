"""Decoding image files, and viewing users' arrays as images."""

from os import PathLike
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def read_image(path: str | PathLike[str]) -> np.ndarray:
    """The upright photo as (H, W, 3) uint8 RGB."""
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def as_image(image: Any, color: str = "rgb") -> np.ndarray:
    """A path or a host array as (H, W, 3) uint8 RGB. Arrays of uint8 are viewed, not copied."""
    if isinstance(image, str | PathLike):
        return read_image(image)
    return image[..., ::-1] if color == "bgr" else image
