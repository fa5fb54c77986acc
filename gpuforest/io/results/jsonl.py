"""JSON Lines: one record for each image or video frame."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from gpuforest.core.errors import InputError

Record = dict[str, Any]
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode_line(head: Record, faces: list[Record]) -> bytes:
    """One line, with the fields of `head` and then `faces`."""
    numbers = orjson.dumps(faces, option=orjson.OPT_SERIALIZE_NUMPY)
    return b'%b,"faces":%b}\n' % (encode_json(head)[:-1], numbers)


def encode_json(value: Any) -> bytes:
    """UTF-8 JSON. Unlike orjson it takes file names that are not valid Unicode, and escapes their bytes."""
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def decode_line(line: bytes, with_faces: bool = True) -> Record:
    """The record in a line from `encode_line`, read several times faster than `json` would."""
    head, _, faces = line.partition(b',"faces":')
    record: Record = json.loads(f"{head.decode()}}}")
    if with_faces:
        record["faces"] = orjson.loads(faces.rstrip()[:-1])
    return record


def read_results(path: Path, with_faces: bool = True) -> Iterator[Record]:
    with path.open("rb") as file:
        for line in file:
            yield decode_line(line, with_faces)


def read_records(path: Path) -> Iterator[Record]:
    """The records of any JSON Lines file, such as one that a user has edited."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {number} is not valid JSON: {error}") from None
