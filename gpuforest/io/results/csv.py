"""CSV: one row for each face, and one for each image or frame that has none."""

import csv
import io
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import orjson

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.jsonl import Record, read_results

ANGLES = ("yaw", "pitch", "roll")
BOX_SIDES = ("box_x0", "box_y0", "box_x1", "box_y1")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_OF_IMAGE = ("source", "error", "frame", "time", "width", "height")
_OF_FACE = ("track_id", "score", "covered")


def point_columns(count: int) -> list[str]:
    return [f"{axis}_{point}" for point in range(count) for axis in "xy"]


def visibility_columns(count: int) -> list[str]:
    return [f"visibility_{point}" for point in range(count)]


def write_csv(results: Path, scheme: Scheme, file: BinaryIO) -> None:
    of_points = (*point_columns(len(scheme)), *visibility_columns(len(scheme)))
    columns = [*_OF_FACE, *scheme.regions, *BOX_SIDES, *of_points, *ANGLES]
    write_table(results, columns, lambda face: _face_cells(face, scheme), file)


def write_table(results: Path, columns: list[str], cells_of: Callable[[Record], bytes], file: BinaryIO) -> None:
    """Each row starts with its image's columns and its face's number. `cells_of` a face fills these `columns`."""
    no_face = b"," * len(columns)
    # Without the byte order mark, Excel garbles non-Latin names.
    file.write("\ufeff".encode() + cells([*_OF_IMAGE, "face", *columns]) + b"\r\n")
    for record in read_results(results):
        head = cells([record.get(name) for name in _OF_IMAGE])
        rows = [b"%d,%b" % (number, cells_of(face)) for number, face in enumerate(record["faces"])]
        file.writelines(b"%b,%b\r\n" % (head, row) for row in rows or [no_face])


def cells(values: list[object]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(map(_as_text, values))
    return line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace")


def _as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _face_cells(face: Record, scheme: Scheme) -> bytes:
    values = [
        *map(face.get, _OF_FACE),
        *map(face.get("regions", {}).get, scheme.regions),
        *face["box"],
        *chain.from_iterable(face["points"]),
        *(face["visibility"] or [None] * len(scheme)),
        *face.get("head_pose", [None] * len(ANGLES)),
    ]
    # Numbers need no quoting, and orjson prints them many times faster than the csv module.
    return orjson.dumps(values)[1:-1].replace(b"null", b"")
