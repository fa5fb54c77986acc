"""WFLW's lists. A line has 98 points, a box as two corners, six attributes and the photo's name."""

import re
from pathlib import Path

import numpy as np

from gpuforest.io.datasets.face_lists import Face, read_face_list
from gpuforest.io.datasets.labels import NO_BOX, Labels, as_points, numbers
from gpuforest.io.datasets.photo_paths import folder_above

COORDINATES = 196
_BOX_AND_ATTRIBUTES = 10
_NUMBER = re.compile(r"[-+\d.eE]+")


def read_wflw(path: Path, lines: list[tuple[str, str]]) -> Labels:
    unpacked = [folder_above(path, levels) / "WFLW_images" for levels in range(3)]
    return read_face_list(lines, _parse, [path.parent, path.parent / "images", *unpacked])


def _parse(line: str) -> Face:
    count = len(line.split())
    # The lists of the test subsets leave out the box and the attributes.
    has_box = count > COORDINATES + _BOX_AND_ATTRIBUTES
    leading = COORDINATES + _BOX_AND_ATTRIBUTES * has_box
    *fields, name = line.split(maxsplit=leading)
    if len(fields) < leading or _NUMBER.fullmatch(name.split()[0]):
        raise ValueError(f"the line has {count} fields; a WFLW line has 207, or 197 without a box")
    values = numbers(fields, "the points and the box")
    box = values[COORDINATES : COORDINATES + 4].astype(np.float32) if has_box else NO_BOX
    return name, box, as_points(values[:COORDINATES])
