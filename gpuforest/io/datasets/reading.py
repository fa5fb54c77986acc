"""From a path to a `Dataset`: choosing the format, then settling the scheme, boxes and masks."""

from collections import Counter
from dataclasses import replace
from itertools import dropwhile
from os import PathLike
from pathlib import Path

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.io.datasets import dantone, wflw
from gpuforest.io.datasets.boxes import with_boxes
from gpuforest.io.datasets.coco import read_coco
from gpuforest.io.datasets.dlib_xml import read_dlib_xml
from gpuforest.io.datasets.labels import MAX_POINTS, Labels, data_lines
from gpuforest.io.datasets.png_masks import attach_masks
from gpuforest.io.datasets.pts import read_pts, visible_files
from gpuforest.io.datasets.samples import Dataset, Problem, Sample, refuse_faults
from gpuforest.io.datasets.scheme_choice import infer_scheme, order_for
from gpuforest.io.datasets.shapes import shapes_of

AnyPath = str | PathLike[str]
_FORMATS = "COCO keypoints (.json), dlib's .xml, a WFLW or Dantone list (.txt), or a folder of .pts files"


def read_dataset(path: AnyPath, scheme: Scheme | None = None, masks: AnyPath | None = None) -> Dataset:
    """The labelled faces in a file or folder. No photo or mask is opened.

    scheme: the layout of the points. By default it is taken from the data.
    masks: a folder of PNG files named after the photos.
    """
    dataset, faults = read_what_is_sound(path, scheme, masks)
    refuse_faults(dataset.path, faults)
    return dataset


def read_what_is_sound(
    path: AnyPath, scheme: Scheme | None = None, masks: AnyPath | None = None
) -> tuple[Dataset, list[Problem]]:
    """Like `read_dataset`, but malformed entries are left out and listed."""
    path = Path(path)
    labels = _read_labels(path)
    samples = _of_one_layout(labels, scheme)
    if not samples:
        if not labels.backgrounds and not labels.faults:
            raise InputError(f"{path} has no photos in it")
        return Dataset(path, None, [], labels.backgrounds), labels.faults
    try:
        scheme, samples = _in_scheme(labels, samples, scheme, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    samples = with_boxes(samples, scheme)
    if masks is not None:
        samples = attach_masks(samples, Path(masks))
    return Dataset(path, scheme, samples, labels.backgrounds), labels.faults


def _read_labels(path: Path) -> Labels:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return _read_folder(path)
    match path.suffix.lower():
        case ".json":
            return read_coco(path)
        case ".xml":
            return read_dlib_xml(path)
        case ".pts":
            return read_pts([path], [*path.parent.iterdir(), *path.parent.parent.glob("images/*")])
        case ".txt":
            return _read_list(path)
        case ".zip":
            raise InputError(f"{path} is an archive; unpack it and give the folder")
    raise InputError(f"{path} is in no known format; expected {_FORMATS}")


def _read_folder(folder: Path) -> Labels:
    exported = sorted(folder.glob("annotations/person_keypoints*.json"))
    if len(exported) > 1:
        raise InputError(f"{folder} holds several subsets; give one of {', '.join(map(str, exported))}")
    if exported:
        return read_coco(exported[0])
    files = visible_files(folder)
    if pts := [file for file in files if file.suffix.lower() == ".pts"]:
        return read_pts(pts, files + visible_files(folder.parent / "images"))
    raise InputError(f"{folder} has no .pts files and is no CVAT export; expected {_FORMATS}")


def _read_list(path: Path) -> Labels:
    # Dantone's published header runs over into a line with no comment mark.
    lines = list(dropwhile(lambda line: not any(map(str.isdigit, line[1])), data_lines(path)))
    for _, line in lines[:10]:
        if dantone.LINE.fullmatch(line):
            return dantone.read_dantone(path, lines)
        if len(line.split()) > wflw.COORDINATES:
            return wflw.read_wflw(path, lines)
    raise InputError(f"{path} is neither WFLW's list (207 fields a line) nor Dantone's (a photo, then 26 numbers)")


def _of_one_layout(labels: Labels, scheme: Scheme | None) -> list[Sample]:
    """The samples with the right number of points. The others become faults."""
    counts = Counter(len(sample.points) for sample in labels.samples)
    if not counts:
        return []
    expected = counts.most_common(1)[0][0]
    if labels.names:
        expected = len(labels.names)
    elif scheme is not None and len(scheme) in counts:
        expected = len(scheme)
    kept = []
    for sample in labels.samples:
        if len(sample.points) != expected:
            labels.faults.append(Problem(sample.origin, f"it has {len(sample.points)} points; expected {expected}"))
        elif np.isnan(sample.points).all():
            labels.faults.append(Problem(sample.origin, "none of its points has a position"))
        else:
            kept.append(sample)
    return kept


def _in_scheme(labels: Labels, samples: list[Sample], scheme: Scheme | None, path: Path) -> tuple[Scheme, list[Sample]]:
    count = len(samples[0].points)
    if count > MAX_POINTS:
        raise InputError(f"its faces have {count} points; the limit is {MAX_POINTS}")
    names = labels.names or tuple(map(str, range(count)))
    if scheme is None:
        scheme, order = infer_scheme(names, labels.mirror, shapes_of(samples), str(path))
    else:
        order = order_for(scheme, names)
    if order != list(range(count)):
        samples = [
            replace(
                sample,
                points=sample.points[order],
                hidden=None if sample.hidden is None else sample.hidden[order],
            )
            for sample in samples
        ]
    return scheme, samples
