"""Dantone's list of LFW points.

A line has the photo's name, the box as left, top, width and height, the head pose, the number of points,
and the points, which are measured from the box's corner.
"""

import re
from pathlib import Path

from gpuforest.io.datasets.labels import Labels, as_points, corners, numbers
from gpuforest.io.datasets.photo_paths import locate_photos
from gpuforest.io.datasets.samples import Sample

LINE = re.compile(r"(.*?\.[A-Za-z]\w{1,4})\s+(-?\d.*)")


def read_dantone(path: Path, lines: list[tuple[str, str]]) -> Labels:
    labels = Labels()
    names, faces = [], []
    for origin, line in lines:
        with labels.entry(origin):
            if not (parts := LINE.fullmatch(line)):
                raise ValueError("expected a photo's name, followed by numbers")
            values = numbers(parts[2].split(), "the box and the points")
            if len(values) < 6 or len(values) != 6 + 2 * values[5]:
                raise ValueError(
                    f"the line has {len(values)} numbers; expected 4 for the box, the pose, "
                    "the number of points, and x and y for each"
                )
            names.append(parts[1])
            faces.append((corners(values[:4]), as_points(values[6:].reshape(-1, 2) + values[:2]), origin))
    folders = [path.parent / folder for folder in ("", "lfw", "images")]
    for photo, (box, points, origin) in zip(locate_photos(names, folders), faces, strict=True):
        labels.samples.append(Sample(photo, box, points, origin=origin))
    return labels
