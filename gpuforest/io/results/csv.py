"""CSV: one row for each face, and one for each image or frame that has none."""

import csv
import io
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import orjson

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.jsonl import Record, read_results

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_OF_IMAGE = ("frame", "time", "width", "height")
_OF_FACE = ("track_id", "score", "covered")


def write_csv(results: Path, scheme: Scheme, file: BinaryIO) -> None:
    points = range(len(scheme))
    numbers = [
        *("face", *_OF_FACE, *scheme.regions, "box_x0", "box_y0", "box_x1", "box_y1"),
        *(f"{axis}_{point}" for point in points for axis in "xy"),
        *(f"visibility_{point}" for point in points),
    ]
    no_face = b"," * (len(numbers) - 1)
    # Without the byte order mark, Excel garbles non-Latin names.
    file.write("\ufeff".encode() + _cells(["source", "error", *_OF_IMAGE, *numbers]) + b"\r\n")
    for record in read_results(results):
        head = _cells([record.get(name) for name in ("source", "error", *_OF_IMAGE)])
        rows = [_face_cells(number, face, scheme) for number, face in enumerate(record["faces"])]
        file.writelines(b"%b,%b\r\n" % (head, row) for row in rows or [no_face])


def _cells(values: list[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(_as_text, values))
    return line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace")


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _face_cells(number: int, face: Record, scheme: Scheme) -> bytes:
    values = [
        number,
        *map(face.get, _OF_FACE),
        *map(face.get("regions", {}).get, scheme.regions),
        *face["box"],
        *chain.from_iterable(face["points"]),
        *(face["visibility"] or [None] * len(scheme)),
    ]
    # Numbers need no quoting, and orjson prints them many times faster than the csv module.
    return orjson.dumps(values)[1:-1].replace(b"null", b"")
