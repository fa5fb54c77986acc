"""iBUG's .pts files: one face a file, beside its photo, with coordinates that start at 1."""

import re
from pathlib import Path

import numpy as np

from gpuforest.io.datasets.labels import NO_BOX, Labels, as_points, data_lines, numbers
from gpuforest.io.datasets.samples import Sample
from gpuforest.io.images import image_suffixes

_NO_POSITION = -1


def visible_files(folder: Path) -> list[Path]:
    """All below the folder, less hidden files such as the `._name` twins that macOS leaves in archives."""
    depth = len(folder.parts)
    files = (file for file in folder.rglob("*") if not any(part[0] == "." for part in file.parts[depth:]))
    return sorted(files, key=lambda file: file.parts)


def read_pts(files: list[Path], neighbours: list[Path]) -> Labels:
    """Read `files`, and find their photos among `neighbours`."""
    suffixes = image_suffixes()
    # Sorted so that a JPEG wins over a PNG of the same name, which is more likely its mask.
    candidates = sorted(neighbours, key=lambda file: file.suffix.lower() in (".jpg", ".jpeg"))
    photos = {(file.parent, file.stem): file for file in candidates if file.suffix.lower() in suffixes}
    labels = Labels()
    for file in files:
        with labels.entry(str(file)):
            points = _read_points(file, labels)
            if points is not None:
                labels.samples.append(Sample(_photo_of(file, photos), NO_BOX, points, origin=str(file)))
    return labels


def _photo_of(file: Path, photos: dict[tuple[Path, str], Path]) -> Path:
    """`group_2.pts` may be the second face of `group.jpg`, and the photos may be in `../images`."""
    folders = (file.parent, file.parent.parent / "images")
    for stem in (file.stem, Path(file.stem).stem, re.sub(r"_\d{1,2}$", "", file.stem)):
        for folder in folders:
            if photo := photos.get((folder, stem)):
                return photo
    return file.with_suffix(".jpg")


def _read_points(file: Path, labels: Labels) -> np.ndarray | None:
    """None if a line is at fault."""
    promised, rows = None, []
    for origin, line in data_lines(file):
        key, colon, value = line.partition(":")
        if colon and key.strip().lower() == "n_points":
            promised = int(value)
        elif not colon and (fields := line.strip("{}").split()):
            rows.append((origin, fields))
    try:
        pairs = numbers([fields for _, fields in rows], "the points").reshape(len(rows), 2)
    except ValueError:
        for origin, fields in rows:
            with labels.entry(origin):
                if len(numbers(fields, "x and y")) != 2:
                    raise ValueError(f"expected x and y, but the line has {len(fields)} numbers") from None
        return None
    if promised is not None and promised != len(pairs):
        raise ValueError(f"it has {len(pairs)} points, but its n_points is {promised}")
    pairs[(pairs == _NO_POSITION).all(axis=1)] = np.nan
    return as_points(pairs - 1)
