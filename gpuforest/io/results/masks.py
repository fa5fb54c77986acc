"""A face's mask in its image's frame, encoded from `Faces.mask_window` without ever filling the image."""

import struct
import zlib
from functools import cache
from typing import Any

import numpy as np
from pycocotools import mask as coco_tools

Window = tuple[slice, slice]
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ZLIB_HEADER = b"\x78\x01"
_BLANK_BYTES = 1 << 15
_ADLER_MODULUS = 65521


def png_mask(window: Window, values: np.ndarray, height: int, width: int) -> bytes:
    """An 8-bit grey PNG of the image's size.

    An image library would compress every blank row again for each face. Deflate blocks can be joined,
    so here the rows above and below the window are copies of one block that is compressed once.
    """
    stride = 1 + width  # A row starts with its filter type, and 0 is none.
    rows = np.zeros((len(values), stride), np.uint8)
    rows[:, 1:][:, window[1]] = values
    above, rest_above = divmod(window[0].start * stride, _BLANK_BYTES)
    below, rest_below = divmod((height - window[0].stop) * stride, _BLANK_BYTES)
    middle = bytes(rest_above) + rows.tobytes() + bytes(rest_below)
    checksum = _adler_after_zeros(zlib.adler32(middle, _adler_after_zeros(1, above)), below)
    blocks = _blank_block() * above + _deflate(middle) + _blank_block() * below + _deflate(b"", zlib.Z_FINISH)
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = _ZLIB_HEADER + blocks + struct.pack(">I", checksum)
    return _PNG_SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", pixels) + _chunk(b"IEND", b"")


def run_length_mask(window: Window, values: np.ndarray, height: int, width: int) -> dict[str, Any]:
    """COCO's compressed run lengths, of the pixels that are more likely visible face than not."""
    columns, rows = np.nonzero(np.diff(values.T >= 128, axis=1, prepend=False, append=False))
    edges = (columns + window[1].start) * height + rows + window[0].start
    # A run that ends one column and starts the next has no edge between them.
    edges, repeats = np.unique(edges, return_counts=True)
    runs = np.diff(edges[(repeats == 1) & (edges < height * width)], prepend=0, append=height * width)
    packed = coco_tools.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)
    return {"size": [height, width], "counts": packed["counts"].decode()}


def _deflate(data: bytes, flush: int = zlib.Z_FULL_FLUSH) -> bytes:
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(data) + compressor.flush(flush)


@cache
def _blank_block() -> bytes:
    return _deflate(bytes(_BLANK_BYTES))


def _adler_after_zeros(checksum: int, blocks: int) -> int:
    """A zero byte leaves the low half as it is, and adds it to the high half."""
    high, low = divmod(checksum, 1 << 16)
    return (high + low * blocks * _BLANK_BYTES) % _ADLER_MODULUS << 16 | low


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
