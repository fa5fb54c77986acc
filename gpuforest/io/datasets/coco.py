"""COCO keypoints files, as the COCO tools and CVAT write them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.coco_masks import read_segmentation
from gpuforest.io.datasets.labels import NO_BOX, Labels, as_points, corners, numbers, stated_size
from gpuforest.io.datasets.photo_paths import folder_above, locate_photos
from gpuforest.io.datasets.samples import Background, Sample
from gpuforest.io.text import read_json

UNLABELLED, HIDDEN, VISIBLE = 0, 1, 2
Photo = tuple[Path, tuple[int, int] | None]


def read_coco(path: Path) -> Labels:
    coco = read_json(path)
    if not isinstance(coco, dict) or "images" not in coco:
        raise InputError(f"{path} is not a COCO file: it has no list of images")
    images, annotations, categories = (_objects(coco, key, path) for key in ("images", "annotations", "categories"))
    labels = Labels()
    photos = _read_photos(images, path, labels)
    category = _face_category(categories, annotations, path)
    with labels.entry(f"{path}, category {category.get('id')}"):
        labels.names = tuple(map(str, category.get("keypoints") or ())) or None
        labels.mirror = _flip_table(category)

    ignored: dict[str, list[np.ndarray]] = {key: [] for key in photos}
    with_faces = set()
    for place, annotation in enumerate(annotations, 1):
        origin = f"{path}, annotation {annotation.get('id', f'number {place}')}"
        with labels.entry(origin):
            key = str(annotation["image_id"])
            if key not in photos:
                raise ValueError(f"its image_id {key} is not among the images")
            box = corners(annotation["bbox"]) if annotation.get("bbox") else NO_BOX
            if face := _read_face(annotation, photos[key], box, origin):
                labels.samples.append(face)
                with_faces.add(key)
            elif box is not NO_BOX:
                ignored[key].append(box)
    if not labels.samples and not labels.faults and not all(a.get("iscrowd") for a in annotations):
        raise InputError(f"{path} has annotations but no keypoints; export it as COCO Keypoints")

    labels.backgrounds = [
        Background(photos[key][0], np.array(boxes, np.float32).reshape(-1, 4))
        for key, boxes in ignored.items()
        if key not in with_faces
    ]
    if not _flags_tell_visibility(labels.samples):
        labels.samples = [replace(sample, hidden=None) for sample in labels.samples]
    return labels


def _objects(coco: dict[str, Any], key: str, path: Path) -> list[dict[str, Any]]:
    entries = coco.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} is not a COCO file: {key!r} must be a list of objects")
    return entries


def _read_photos(images: list[dict[str, Any]], path: Path, labels: Labels) -> dict[str, Photo]:
    names, sizes = {}, {}
    for place, image in enumerate(images, 1):
        with labels.entry(f"{path}, image {image.get('id', f'number {place}')}"):
            key, name = str(image["id"]), str(image["file_name"])
            if key in names:
                raise ValueError("two images have this id")
            sizes[key] = stated_size(image)
            names[key] = name
    # annotations/person_keypoints_SUBSET.json goes with images/SUBSET in CVAT, and with SUBSET in COCO.
    subset = path.stem.removeprefix("person_keypoints_")
    roots = (path.parent, folder_above(path, 1))
    folders = [root / folder for root in roots for folder in ("", f"images/{subset}", subset, "images")]
    if path.parent.name == "annotations":
        folders.insert(0, roots[1] / "images" / subset)
    paths = locate_photos(list(names.values()), folders)
    return {key: (photo, sizes[key]) for key, photo in zip(names, paths, strict=True)}


def _face_category(categories: list[dict[str, Any]], annotations: list[dict[str, Any]], path: Path) -> dict[str, Any]:
    """The category that names the points."""
    used = {str(annotation.get("category_id")) for annotation in annotations if annotation.get("keypoints")}
    named = [category for category in categories if category.get("keypoints")]
    named = [category for category in named if str(category.get("id")) in used] or named[:1]
    if any(category["keypoints"] != named[0]["keypoints"] for category in named):
        listed = ", ".join(repr(category.get("name")) for category in named)
        raise InputError(f"{path}: the categories {listed} have different points; keep the faces' category alone")
    return named[0] if named else {}


def _flip_table(category: dict[str, Any]) -> tuple[int, ...] | None:
    if table := category.get("flip_idx") or category.get("flip_indices"):
        return tuple(map(int, table))
    if pairs := category.get("flip_pairs"):
        partners = {int(a): int(b) for a, b in pairs} | {int(b): int(a) for a, b in pairs}
        return tuple(partners.get(index, index) for index in range(len(category["keypoints"])))
    return None


def _read_face(annotation: dict[str, Any], photo: Photo, box: np.ndarray, origin: str) -> Sample | None:
    """None for a region without points. `iscrowd` cannot decide: CVAT sets it on faces with brush masks."""
    values = numbers(annotation.get("keypoints") or [], "the keypoints")
    if values.size % 3:
        raise ValueError(f"the keypoints have {values.size} numbers; expected x, y and v for each point")
    rows = values.reshape(-1, 3)
    flags = rows[:, 2]
    if strange := set(flags.tolist()) - {UNLABELLED, HIDDEN, VISIBLE}:
        raise ValueError(f"a keypoint has v={min(strange):g}; expected 0 (no position), 1 (hidden) or 2 (visible)")
    if not flags.any():
        return None
    points = as_points(np.where(flags[:, None] == UNLABELLED, np.nan, rows[:, :2]))
    mask = read_segmentation(annotation.get("segmentation"))
    return Sample(photo[0], box, points, flags == HIDDEN, mask, photo[1], origin)


def _flags_tell_visibility(samples: list[Sample]) -> bool:
    """Only a file with both kinds does: some converters write 1 for every labelled point."""
    flags = [(sample.hidden, sample.points[:, 0]) for sample in samples if sample.hidden is not None]
    return any(hidden.any() for hidden, _ in flags) and any((~hidden & ~np.isnan(x)).any() for hidden, x in flags)
