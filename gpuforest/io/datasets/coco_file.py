"""The structure of a COCO file. Data sets and users' boxes are both read through it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.labels import Labels, four_numbers, stated_size
from gpuforest.io.text import read_json


@dataclass(frozen=True)
class CocoImage:
    """`size` is the stated height and width. `frame` is the number of a video's frame."""

    name: str
    size: tuple[int, int] | None
    frame: int | None


@dataclass(frozen=True)
class Annotation:
    """`image` and `category` are ids, as text. `bbox` is left, top, width and height. The rest is as in the file."""

    origin: str
    image: str
    category: str
    bbox: tuple[float, float, float, float] | None
    is_crowd: bool
    keypoints: Any
    segmentation: Any


@dataclass(frozen=True)
class CocoFile:
    path: Path
    images: dict[str, CocoImage]
    annotations: list[Annotation]
    categories: list[dict[str, Any]]

    def faces(self) -> list[Annotation]:
        """All but the crowds, and but the other things where the file has several kinds."""
        wanted = {annotation.category for annotation in self.annotations}
        if len(wanted) > 1:
            names = {str(category.get("id")): str(category.get("name")) for category in self.categories}
            wanted = {key for key, name in names.items() if "face" in name.lower()}
            if not wanted:
                listed = ", ".join(names.values())
                raise InputError(f"{self.path} has boxes of several categories ({listed}), and none is called 'face'")
        return [each for each in self.annotations if each.category in wanted and not each.is_crowd]


def parse_coco(path: Path, labels: Labels) -> CocoFile:
    """The file's sound entries. The malformed ones are added to `labels.faults`."""
    content = read_json(path)
    if not isinstance(content, dict) or "images" not in content:
        raise InputError(f"{path} is not a COCO file: it has no list of images")
    coco = CocoFile(path, {}, [], _objects(content, "categories", path))
    for number, image in enumerate(_objects(content, "images", path), 1):
        with labels.entry(f"{path}, image {image.get('id', f'number {number}')}"):
            if (key := str(image["id"])) in coco.images:
                raise ValueError("two images have this id")
            frame = image.get("frame")
            coco.images[key] = CocoImage(
                str(image["file_name"]), stated_size(image), int(frame) if isinstance(frame, int | float) else None
            )
    for number, fields in enumerate(_objects(content, "annotations", path), 1):
        origin = f"{path}, annotation {fields.get('id', f'number {number}')}"
        with labels.entry(origin):
            if (key := str(fields["image_id"])) not in coco.images:
                raise ValueError(f"its image_id {key} is not among the images")
            bbox = four_numbers(fields["bbox"]) if fields.get("bbox") else None
            keypoints = fields.get("keypoints") or []
            # CVAT marks a face that has a brush mask as a crowd. A real crowd has no points.
            is_crowd = fields.get("iscrowd") in (1, "1") and not any(keypoints)
            category = str(fields.get("category_id"))
            coco.annotations.append(
                Annotation(origin, key, category, bbox, is_crowd, keypoints, fields.get("segmentation"))
            )
    return coco


def _objects(content: dict[str, Any], key: str, path: Path) -> list[dict[str, Any]]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} is not a COCO file: {key!r} must be a list of objects")
    return entries
