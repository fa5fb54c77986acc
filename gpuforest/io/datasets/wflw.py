"""WFLW's lists. A line has 98 points, a box as two corners, six attributes and the photo's name."""

import re
from pathlib import Path

import numpy as np

from gpuforest.io.datasets.labels import NO_BOX, Labels, as_points, numbers
from gpuforest.io.datasets.photo_paths import folder_above, locate_photos
from gpuforest.io.datasets.samples import Sample

COORDINATES = 196
_BOX_AND_ATTRIBUTES = 10
_NUMBER = re.compile(r"[-+\d.eE]+")


def read_wflw(path: Path, lines: list[tuple[str, str]]) -> Labels:
    labels = Labels()
    names, faces = [], []
    for origin, line in lines:
        with labels.entry(origin):
            count = len(line.split())
            # The lists of the test subsets leave out the box and the attributes.
            leading = COORDINATES + _BOX_AND_ATTRIBUTES * (count > COORDINATES + _BOX_AND_ATTRIBUTES)
            *fields, name = line.split(maxsplit=leading)
            if len(fields) < leading or _NUMBER.fullmatch(name.split()[0]):
                raise ValueError(f"the line has {count} fields; a WFLW line has 207, or 197 without a box")
            values = numbers(fields, "the points and the box")
            box = (
                values[COORDINATES : COORDINATES + 4].astype(np.float32) if leading > COORDINATES else NO_BOX
            )
            names.append(name)
            faces.append((box, as_points(values[:COORDINATES]), origin))
    folders = [
        path.parent,
        path.parent / "images",
        *(folder_above(path, up) / "WFLW_images" for up in range(3)),
    ]
    for photo, (box, points, origin) in zip(locate_photos(names, folders), faces, strict=True):
        labels.samples.append(Sample(photo, box, points, origin=origin))
    return labels
