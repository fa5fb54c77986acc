"""COCO keypoints. File names are relative to the file's own folder."""

import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO

import orjson

from gpuforest.core.schemes import Scheme
from gpuforest.io.atomic import atomic_write
from gpuforest.io.results.jsonl import Record, encode_json, read_records

_HIDDEN, _VISIBLE = 1, 2


def write_coco(results: Path, scheme: Scheme, path: Path) -> None:
    """Inputs that failed are left out. The results are read twice, so that none is held in memory."""
    category = {"id": 1, "name": "face", "supercategory": "person", "keypoints": scheme.names, "skeleton": []}
    head = {"info": {"description": "Faces labelled by a gpuforest model"}, "categories": [category]}
    with atomic_write(path) as file:
        file.write(encode_json(head)[:-1] + b',\n"images":[')
        _write_items(file, map(encode_json, _images(results, path.parent.resolve())))
        file.write(b'],\n"annotations":[')
        _write_items(file, map(orjson.dumps, _annotations(results)))
        file.write(b"]}\n")


def _write_items(file: BinaryIO, items: Iterable[bytes]) -> None:
    file.writelines((b",\n" if number else b"\n") + item for number, item in enumerate(items))


def _numbered(results: Path) -> Iterator[tuple[int, Record]]:
    return enumerate((record for record in read_records(results) if "error" not in record), 1)


def _images(results: Path, folder: Path) -> Iterator[Record]:
    for image_id, record in _numbered(results):
        source = Path(record["source"]).absolute()
        # Windows has no relative path from one drive to another.
        name = Path(os.path.relpath(source, folder)) if source.anchor == folder.anchor else source
        details: Record = {key: record[key] for key in ("width", "height", "frame", "time") if key in record}
        yield {"id": image_id, "file_name": name.as_posix(), **details}


def _annotations(results: Path) -> Iterator[Record]:
    ids = count(1)
    for image_id, record in _numbered(results):
        for face in record["faces"]:
            x0, y0, x1, y1 = face["box"]
            width, height = round(x1 - x0, 2), round(y1 - y0, 2)
            keypoints: list[float] = []
            for (x, y), probability in zip(
                face["points"], face["visibility"] or [1] * len(face["points"]), strict=True
            ):
                keypoints += (x, y, _VISIBLE if probability >= 0.5 else _HIDDEN)
            yield {
                "id": next(ids),
                "image_id": image_id,
                "category_id": 1,
                "iscrowd": 0,
                "bbox": [x0, y0, width, height],
                "area": round(width * height, 2),
                "num_keypoints": len(face["points"]),
                "keypoints": keypoints,
                **{key: face[key] for key in ("score", "track_id") if key in face},
            }
