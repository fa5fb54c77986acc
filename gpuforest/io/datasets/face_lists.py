"""What the formats with one face on each line have in common."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from gpuforest.io.datasets.labels import Labels
from gpuforest.io.datasets.photo_paths import locate_photos
from gpuforest.io.datasets.samples import Sample

Face = tuple[str, np.ndarray, np.ndarray]
"""The photo's name, the box and the points."""


def read_face_list(lines: list[tuple[str, str]], parse: Callable[[str], Face], folders: list[Path]) -> Labels:
    labels, faces = Labels(), {}
    for origin, line in lines:
        with labels.entry(origin):
            faces[origin] = parse(line)
    photos = locate_photos([name for name, _, _ in faces.values()], folders)
    for photo, (origin, (_, box, points)) in zip(photos, faces.items(), strict=True):
        labels.samples.append(Sample(photo, box, points, origin=origin))
    return labels
