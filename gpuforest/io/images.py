"""Decoding image files, and viewing users' arrays as images."""

import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cache
from io import BufferedReader, BytesIO, TextIOBase
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from gpuforest.core.errors import InputError
from gpuforest.io.atomic import naming_failures

MAX_PIXELS = 300_000_000
Bytes = bytes | bytearray | memoryview

# Pillow lists these, but only names them, or hands them to another program.
_NOT_DECODED = frozenset({"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"})
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FLOAT_SLACK = 0.5 / 255


class _PillowSettings:
    """Pillow's pixel limit and its leniency to cut files are global. Ours hold only while we decode."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._readers = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._readers:
                self._theirs = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = MAX_PIXELS, False
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._readers -= 1
            if not self._readers:
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = self._theirs


_pillow_settings = _PillowSettings()


@cache
def _formats() -> tuple[str, ...]:
    Image.preinit()  # The common formats are then tried first.
    pillow_heif.register_heif_opener()
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@cache
def image_suffixes() -> frozenset[str]:
    """The lower-case extension, with its dot, of every kind of file that `read_image` decodes."""
    formats = {*_formats(), "MPO"}  # The JPEG reader opens MPO files.
    return frozenset(suffix for suffix, name in Image.registered_extensions().items() if name in formats)


def is_encoded(image: Any) -> bool:
    """Whether this is a path, bytes or an open file: one image that has yet to be decoded."""
    return isinstance(image, str | PathLike | Bytes) or hasattr(image, "read")


def read_if_open(image: Any) -> Any:
    """An open file's bytes, from its start where it can seek; any other image as it is.

    Call this before another thread gets the image: the members of an archive share one position in it.
    """
    if not hasattr(image, "read") or isinstance(image, PathLike):
        return image
    if isinstance(image, TextIOBase):
        raise InputError("the file is open as text; open it with 'rb'")
    with _as_input_error():
        with suppress(AttributeError, OSError):  # A pipe, a response or a streamed archive.
            image.seek(0)
        return bytes(image.read())


def read_image(path: str | PathLike[str]) -> np.ndarray:
    """The upright photo as (H, W, 3) uint8 RGB, which may be read-only."""
    with _as_input_error(f"{path}: "), Path(path).open("rb") as file:
        return _decode(file)


def as_image(image: Any, color: str = "rgb") -> np.ndarray:
    """A path, encoded bytes, an open binary file, a Pillow image or a host array as (H, W, 3) uint8 RGB.

    Arrays of uint8 are viewed, not copied. `color` is the channel order of arrays.
    Alpha is dropped, uint16 spans 0 to 65535, and floats span 0 to 1.
    """
    if color not in ("rgb", "bgr"):
        raise InputError(f"color must be 'rgb' or 'bgr', not {color!r}")
    if isinstance(image, str | PathLike):
        return read_image(image)
    if is_encoded(image):
        data = read_if_open(image)
        with _as_input_error():
            return _decode(BufferedReader(BytesIO(data)))
    if isinstance(image, Image.Image):
        with _as_input_error():  # Pillow decodes on first use.
            return _pixels(image)
    array = _host_array(image)
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or not array.size:
        hint = "; move the channels to the last axis" if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        raise InputError(f"an image must be (H, W) or (H, W, 1 to 4), and not empty; got {shape}{hint}")
    if array.shape[2] < 3:
        return np.broadcast_to(_eight_bits(array[..., :1]), (*shape[:2], 3))
    return _eight_bits(array[..., 2::-1] if color == "bgr" else array[..., :3])


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """(H, W), RGB or RGBA uint8 pixels, in the format that an extension such as ".png" names."""
    swap = cv2.COLOR_RGBA2BGRA if image.shape[2:] == (4,) else cv2.COLOR_RGB2BGR
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, swap)
    done, encoded = cv2.imencode(suffix, pixels)
    if not done:
        raise InputError(f"a {suffix} file cannot hold {image.shape[1]}x{image.shape[0]} pixels")
    return encoded.tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    with naming_failures(path):
        path.write_bytes(encode_image(image, path.suffix))


@contextmanager
def _as_input_error(prefix: str = "") -> Generator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{prefix}the image is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except UnidentifiedImageError:
        raise InputError(f"{prefix}not an image in a known format") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise a dozen kinds of error on damaged files.
        raise InputError(f"{prefix}{getattr(error, 'strerror', None) or error}") from None


def _decode(file: BufferedReader) -> np.ndarray:
    if not file.peek(1):
        raise InputError("the file is empty")
    with _pillow_settings:
        image = Image.open(file, formats=_formats())
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return _pixels(image)


def _pixels(image: Image.Image) -> np.ndarray:
    image.load()
    # ImageOps.exif_transpose also writes the tags back, which fails on the odd ones that cameras leave.
    turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn is not None:
        image = image.transpose(turn)
    if image.mode == "I":
        low, high = image.getextrema()
        if low < 0 or high > 65535:  # type: ignore[operator]
            raise InputError(f"its values run from {low} to {high}, past the range of 16 bits")
        image = image.convert("I;16")
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "RGBA", "F") and not image.mode.startswith("I;16"):
        image = image.convert("RGB")
    return as_image(np.asarray(image))


def _host_array(image: Any) -> np.ndarray:
    if isinstance(image, np.ndarray):
        return np.asarray(image)
    if not hasattr(image, "__dlpack__"):
        raise InputError(f"an image must be a path, bytes, an open file or an array, not {type(image).__name__}")
    try:
        return np.from_dlpack(image)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"this {type(image).__name__} cannot be read as a host array: {error}") from None


def _eight_bits(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.itemsize == 2:
        return (array >> 8).astype(np.uint8)
    if array.dtype.kind != "f":
        raise InputError(f"an image must be uint8, uint16 or float, not {array.dtype}")
    low, high = array.min(), array.max()
    if not (low > -_FLOAT_SLACK and high < 1 + _FLOAT_SLACK):
        raise InputError(f"a float image must lie within 0 to 1; this one runs from {low:g} to {high:g}")
    return np.rint(array * np.float32(255)).astype(np.uint8)
