"""Labelled faces from COCO files, as the COCO tools and CVAT write them."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.coco_file import Annotation, CocoFile, parse_coco
from gpuforest.io.datasets.coco_masks import read_segmentation
from gpuforest.io.datasets.labels import NO_BOX, Labels, as_points, corners, numbers
from gpuforest.io.datasets.photo_paths import folder_above, locate_photos
from gpuforest.io.datasets.samples import Background, Sample, refuse_faults

UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2
Photo = tuple[Path, tuple[int, int] | None]


def read_coco(path: Path) -> Labels:
    labels = Labels()
    coco = parse_coco(path, labels)
    photos = _locate(coco)
    category = _face_category(coco)
    with labels.entry(f"{path}, category {category.get('id')}"):
        labels.names = tuple(map(str, category.get("keypoints") or ())) or None
        labels.mirror = _flip_table(category)

    ignored: dict[str, list[np.ndarray]] = {key: [] for key in photos}
    with_faces = set()
    for annotation in coco.annotations:
        with labels.entry(annotation.origin):
            box = corners(annotation.bbox) if annotation.bbox else NO_BOX
            if face := _read_face(annotation, photos[annotation.image], box):
                labels.samples.append(face)
                with_faces.add(annotation.image)
            elif box is not NO_BOX:
                ignored[annotation.image].append(box)
    if not labels.samples and not labels.faults and not all(annotation.is_crowd for annotation in coco.annotations):
        raise InputError(f"{path} has annotations but no keypoints; export it as COCO Keypoints")

    labels.backgrounds = [
        Background(photos[key][0], np.array(boxes, np.float32).reshape(-1, 4))
        for key, boxes in ignored.items()
        if key not in with_faces
    ]
    if not _flags_tell_visibility(labels.samples):
        labels.samples = [replace(sample, hidden=None) for sample in labels.samples]
    return labels


def read_boxed_faces(path: str | PathLike[str]) -> list[Sample]:
    """Every face of a COCO file that has a box, with its mask if it has one. Their points are (0, 2)."""
    labels = Labels()
    coco = parse_coco(Path(path), labels)
    photos = _locate(coco)
    no_points = np.empty((0, 2), np.float32)
    for face in coco.faces():
        with labels.entry(face.origin):
            if face.bbox:
                photo, size = photos[face.image]
                mask = read_segmentation(face.segmentation)
                labels.samples.append(Sample(photo, corners(face.bbox), no_points, None, mask, size, face.origin))
    refuse_faults(coco.path, labels.faults)
    return labels.samples


def _locate(coco: CocoFile) -> dict[str, Photo]:
    # annotations/person_keypoints_SUBSET.json goes with images/SUBSET in CVAT, and with SUBSET in COCO.
    subset = coco.path.stem.removeprefix("person_keypoints_")
    roots = (coco.path.parent, folder_above(coco.path, 1))
    folders = [root / folder for root in roots for folder in ("", f"images/{subset}", subset, "images")]
    if coco.path.parent.name == "annotations":
        folders.insert(0, roots[1] / "images" / subset)
    paths = locate_photos([image.name for image in coco.images.values()], folders)
    return {key: (path, image.size) for (key, image), path in zip(coco.images.items(), paths, strict=True)}


def _face_category(coco: CocoFile) -> dict[str, Any]:
    """The category that names the points."""
    used = {annotation.category for annotation in coco.annotations if annotation.keypoints}
    named = [category for category in coco.categories if category.get("keypoints")]
    named = [category for category in named if str(category.get("id")) in used] or named[:1]
    if any(category["keypoints"] != named[0]["keypoints"] for category in named):
        listed = ", ".join(repr(category.get("name")) for category in named)
        raise InputError(f"{coco.path}: the categories {listed} have different points; keep the faces' category alone")
    return named[0] if named else {}


def _flip_table(category: dict[str, Any]) -> tuple[int, ...] | None:
    if table := category.get("flip_idx") or category.get("flip_indices"):
        return tuple(map(int, table))
    if pairs := category.get("flip_pairs"):
        partners = {int(a): int(b) for a, b in pairs} | {int(b): int(a) for a, b in pairs}
        return tuple(partners.get(index, index) for index in range(len(category["keypoints"])))
    return None


def _read_face(annotation: Annotation, photo: Photo, box: np.ndarray) -> Sample | None:
    """None for a region without points."""
    values = numbers(annotation.keypoints, "the keypoints")
    if values.size % 3:
        raise ValueError(f"the keypoints have {values.size} numbers; expected x, y and v for each point")
    rows = values.reshape(-1, 3)
    flags = rows[:, 2]
    if strange := set(flags.tolist()) - {UNLABELLED, HIDDEN, VISIBLE}:
        raise ValueError(f"a keypoint has v={min(strange):g}; expected 0 (no position), 1 (hidden) or 2 (visible)")
    if not flags.any():
        return None
    points = as_points(np.where(flags[:, None] == UNLABELLED, np.nan, rows[:, :2]))
    mask = read_segmentation(annotation.segmentation)
    return Sample(photo[0], box, points, flags == HIDDEN, mask, photo[1], annotation.origin)


def _flags_tell_visibility(samples: list[Sample]) -> bool:
    """Only a file with both kinds does: some converters write 1 for every labelled point."""
    flags = [(sample.hidden, sample.points[:, 0]) for sample in samples if sample.hidden is not None]
    return any(hidden.any() for hidden, _ in flags) and any((~hidden & ~np.isnan(x)).any() for hidden, x in flags)
