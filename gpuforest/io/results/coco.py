"""COCO keypoints. File names are relative to the results' folder."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import BinaryIO

import orjson

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.jsonl import Record, encode_json, read_results

_HIDDEN, _VISIBLE = 1, 2


def write_coco(results: Path, scheme: Scheme, file: BinaryIO) -> None:
    """Inputs that failed are left out. The results are read twice, so that none is held in memory."""
    category = {"id": 1, "name": "face", "supercategory": "person", "keypoints": scheme.names, "skeleton": []}
    head = {"info": {"description": "Faces labelled by a gpuforest model"}, "categories": [category]}
    file.write(encode_json(head)[:-1] + b',\n"images":[')
    _write_items(file, map(encode_json, _images(results, results.parent.resolve())))
    file.write(b'],\n"annotations":[')
    _write_items(file, map(orjson.dumps, _annotations(results)))
    file.write(b"]}\n")


def _write_items(file: BinaryIO, items: Iterable[bytes]) -> None:
    file.writelines((b",\n" if number else b"\n") + item for number, item in enumerate(items))


def _numbered(results: Path, with_faces: bool) -> Iterator[tuple[int, Record]]:
    return enumerate((record for record in read_results(results, with_faces) if "error" not in record), 1)


def _images(results: Path, folder: Path) -> Iterator[Record]:
    @lru_cache
    def way_to(parent: str) -> str:
        place = Path(parent).absolute()
        # Windows has no relative path from one drive to another.
        way = Path(os.path.relpath(place, folder)) if place.anchor == folder.anchor else place
        return f"{way.as_posix().rstrip('/')}/".removeprefix("./")

    for image_id, record in _numbered(results, with_faces=False):
        parent, name = os.path.split(record["source"])
        details: Record = {key: record[key] for key in ("width", "height", "frame", "time") if key in record}
        yield {"id": image_id, "file_name": way_to(parent) + name, **details}


def _annotations(results: Path) -> Iterator[Record]:
    ids = count(1)
    for image_id, record in _numbered(results, with_faces=True):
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
                **{key: face[key] for key in ("segmentation", "score", "track_id", "head_pose") if key in face},
            }
