"""dlib's XML, as imglab writes it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.labels import MAX_POINTS, Labels, as_points, corners, numbers, stated_size
from gpuforest.io.datasets.photo_paths import locate_photos
from gpuforest.io.datasets.samples import Background, Sample
from gpuforest.io.text import read_text

_PART_NOT_PRESENT = str(2**31 - 1)


@dataclass
class _Box:
    origin: str
    fields: dict[str, str]
    parts: list[dict[str, str]] = field(default_factory=list)

    @property
    def is_face(self) -> bool:
        return bool(self.parts) and self.fields.get("ignore", "0").lower() in ("0", "false")


@dataclass
class _Image:
    origin: str
    fields: dict[str, str]
    boxes: list[_Box] = field(default_factory=list)


def read_dlib_xml(path: Path) -> Labels:
    images = _parse(path)
    faces = [box for image in images for box in image.boxes if box.is_face]
    if not faces and any(image.boxes for image in images):
        raise InputError(f"{path} has boxes but no <part> in them: there are no points to read")
    spellings = {part["name"] for box in faces for part in box.parts if "name" in part}
    plain = {name: str(int(name)) if re.fullmatch(r"\d{1,9}", name) else name for name in spellings}
    names = tuple(sorted(set(plain.values()), key=_numbers_as_numbers))
    if len(names) > MAX_POINTS:
        raise InputError(f"{path} has {len(names)} different part names; the limit is {MAX_POINTS}")
    places = {name: place for place, name in enumerate(names)}
    rows = {spelling: places[name] for spelling, name in plain.items()}

    labels = Labels(names=names or None)
    photos = locate_photos([image.fields.get("file", "") for image in images], [path.parent, path.parent / "images"])
    for image, photo in zip(images, photos, strict=True):
        with labels.entry(image.origin):
            if not image.fields.get("file"):
                raise KeyError("file")
            size, ignored = stated_size(image.fields), []
            for box in image.boxes:
                with labels.entry(box.origin):
                    bounds = corners([box.fields[key] for key in ("left", "top", "width", "height")])
                    if box.is_face:
                        points = _points(box, rows, len(names))
                        labels.samples.append(Sample(photo, bounds, points, image_size=size, origin=box.origin))
                    else:
                        ignored.append(bounds)
            if not any(box.is_face for box in image.boxes):
                labels.backgrounds.append(Background(photo, np.array(ignored, np.float32).reshape(-1, 4)))
    return labels


def _numbers_as_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) + "\0" + name


def _points(box: _Box, rows: dict[str, int], count: int) -> np.ndarray:
    placed = [part for part in box.parts if part["x"] != _PART_NOT_PRESENT]
    indices = [rows[part["name"]] for part in placed]
    if len(set(indices)) < len(indices):
        raise ValueError("two parts of this box have the same name")
    pairs = np.full((count, 2), np.nan)
    pairs[indices] = numbers([(part["x"], part["y"]) for part in placed], "x and y").reshape(-1, 2)
    return as_points(pairs)


def _parse(path: Path) -> list[_Image]:
    # dlib declares ISO-8859-1 but writes file names byte for byte, so the declaration is passed over.
    text = read_text(path)
    document = text.lstrip()
    skipped_lines = text.count("\n", 0, len(text) - len(document))
    parser = expat.ParserCreate()
    images: list[_Image] = []
    open_tags: list[str] = []

    def here() -> str:
        return f"{path}:{parser.CurrentLineNumber + skipped_lines}"

    def start(tag: str, fields: dict[str, str]) -> None:
        if not open_tags and tag != "dataset":
            raise InputError(f"{path} starts with <{tag}>, not dlib's <dataset>; from CVAT, export COCO Keypoints")
        open_tags.append(tag)
        if tag == "image":
            images.append(_Image(here(), fields))
        elif open_tags[-2:] == ["image", "box"]:
            images[-1].boxes.append(_Box(here(), fields))
        elif open_tags[-3:] == ["image", "box", "part"] and images[-1].boxes:
            images[-1].boxes[-1].parts.append(fields)

    def refuse_entities(*_: object) -> None:
        raise InputError(f"{here()}: XML entities are not expanded; remove their declarations")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_tags.pop()
    parser.EntityDeclHandler = refuse_entities
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        raise InputError(f"{here()}: not valid XML: {expat.ErrorString(error.code)}") from error
    return images
