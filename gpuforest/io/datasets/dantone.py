"""Dantone's list of LFW points.

A line has the photo's name, the box as left, top, width and height, the head similarity, the number of points,
and the points, which are measured from the box's corner.
"""

import re
from pathlib import Path

from gpuforest.io.datasets.face_lists import Face, read_face_list
from gpuforest.io.datasets.labels import Labels, as_points, corners, numbers

LINE = re.compile(r"(.*?\.[A-Za-z]\w{1,4})\s+(-?\d.*)")


def read_dantone(path: Path, lines: list[tuple[str, str]]) -> Labels:
    return read_face_list(lines, _parse, [path.parent / folder for folder in ("", "lfw", "images")])


def _parse(line: str) -> Face:
    if not (parts := LINE.fullmatch(line)):
        raise ValueError("expected a photo's name, followed by numbers")
    values = numbers(parts[2].split(), "the box and the points")
    if len(values) < 6 or len(values) != 6 + 2 * values[5]:
        raise ValueError(
            f"the line has {len(values)} numbers; expected 4 for the box, the similarity, "
            "the number of points, and x and y for each"
        )
    return parts[1], corners(values[:4]), as_points(values[6:].reshape(-1, 2) + values[:2])
