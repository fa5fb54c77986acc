"""The table of `gpuforest crop`: each face's crop or the reasons that it has none, and what was measured of it."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.csv import ANGLES, BOX_SIDES, cells, write_table
from gpuforest.io.results.jsonl import Record, read_results

_MEASURES = ("track_id", "size", "score", "covered", "sharpness")
_OPENINGS = ("left_eye", "right_eye", "mouth")


def write_crop_table(results: Path, scheme: Scheme, file: BinaryIO) -> None:
    def cells_of(face: Record) -> bytes:
        return cells(
            [
                face.get("crop"),
                "; ".join(f"{name} {fault}" for name, fault in face.get("left_out", {}).items()),
                *map(face.get, _MEASURES),
                *face.get("head_pose", [None] * len(ANGLES)),
                *map(face.get("openness", {}).get, _OPENINGS),
                *map(face.get("least_visibility", {}).get, scheme.regions),
                *face["box"],
            ]
        )

    columns = ["crop", "left_out", *_MEASURES, *ANGLES, *(f"{name}_openness" for name in _OPENINGS)]
    write_table(
        results, [*columns, *(f"{name}_least_visibility" for name in scheme.regions), *BOX_SIDES], cells_of, file
    )


def count_crops(results: Path) -> tuple[int, Counter[str]]:
    """How many faces have a crop, and how many fell short in each measure."""
    crops, reasons = 0, Counter[str]()
    for record in read_results(results):
        for face in record["faces"]:
            crops += "crop" in face
            reasons.update(face.get("left_out", {}).keys())
    return crops, reasons
