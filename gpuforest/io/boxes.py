"""Face boxes that the user supplies, from a COCO file or an earlier faces.jsonl."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.labels import stated_size
from gpuforest.io.results.jsonl import read_records
from gpuforest.io.text import read_json

Box = tuple[float, float, float, float]
"""x0, y0, x1, y1."""


@dataclass
class GivenBoxes:
    """One file's boxes by frame number, which is None for a photo, and its stated height, width."""

    name: str
    size: tuple[int, int] | None = None
    frames: dict[int | None, list[Box]] = field(default_factory=dict)


class BoxFile:
    """The entries of a file of boxes, paired with the inputs that they are for.

    A name in the file is a path from the file's folder, or else from the current one. A name that leads
    to no file, as when COCO's images lie in a folder of their own, is the end of an input's path.
    """

    def __init__(self, path: Path, sources: Iterable[str]) -> None:
        self.path = path
        entries: dict[str, GivenBoxes] = {}
        is_jsonl = path.suffix.lower() in (".jsonl", ".ndjson")
        try:
            for name, size, frame, boxes in _read_jsonl(path) if is_jsonl else _read_coco(path):
                entry = entries.setdefault(name, GivenBoxes(name, size))
                entry.frames[frame] = boxes if is_jsonl else entry.frames.get(frame, []) + boxes
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"the field {error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not {'a faces.jsonl' if is_jsonl else 'a COCO file'}: {reason}") from None
        # An earlier run wrote its sources as they were typed, so from the current folder.
        folders = (Path(), path.parent) if is_jsonl else (path.parent, Path())
        self._by_file = self._pair(entries.values(), folders, sources)

    def find(self, source: str) -> GivenBoxes | None:
        return self._by_file.get(os.path.realpath(source))

    def _pair(
        self, entries: Iterable[GivenBoxes], folders: Iterable[Path], sources: Iterable[str]
    ) -> dict[str, GivenBoxes]:
        by_file: dict[str, GivenBoxes] = {}
        by_ending: dict[tuple[str, ...], GivenBoxes] = {}
        for entry in entries:
            names = (entry.name, entry.name.replace("\\", "/"))
            places = (folder / name for folder in folders for name in names)
            if place := next(filter(os.path.isfile, places), None):
                by_file[os.path.realpath(place)] = entry
            else:
                by_ending[_parts(names[1])] = entry
        paired: dict[str, GivenBoxes] = {}
        claims: dict[str, str] = {}
        for source in sources:
            file = os.path.realpath(source)
            if file in by_file:
                paired[file] = by_file[file]
                continue
            parts = _parts(str(Path(source).absolute()))
            ending = next((parts[start:] for start in range(len(parts)) if parts[start:] in by_ending), None)
            if ending:
                entry = paired[file] = by_ending[ending]
                if (other := claims.setdefault(entry.name, file)) != file:
                    raise InputError(f"{self.path}: {entry.name} could be {other} or {file}; give one of their folders")
        if not paired:
            example = next((f", such as {entry.name}" for entry in entries), "")
            raise InputError(f"none of the inputs is among the images of {self.path}{example}")
        return paired


def _parts(path: str) -> tuple[str, ...]:
    """In one Unicode form, as macOS often spells an accent as a character of its own."""
    return tuple(part for part in PurePath(unicodedata.normalize("NFC", path)).parts if part != "..")


_Row = tuple[str, tuple[int, int] | None, int | None, list[Box]]


def _read_jsonl(path: Path) -> Iterator[_Row]:
    for record in read_records(path):
        if "error" not in record:
            boxes = [_four_numbers(face["box"], record["source"]) for face in record["faces"]]
            yield str(record["source"]), stated_size(record), record.get("frame"), boxes


def _read_coco(path: Path) -> Iterator[_Row]:
    coco = read_json(path)
    if not isinstance(coco, dict):
        raise TypeError("it must be an object with 'images' and 'annotations'")
    images = {str(image["id"]): image for image in coco["images"]}
    if len(images) < len(coco["images"]):
        raise ValueError("two images have the same id")
    wanted = _face_categories(coco, path)
    boxes: dict[str, list[Box]] = {key: [] for key in images}
    for annotation in coco["annotations"]:
        # CVAT marks a face that has a brush mask as a crowd. A real crowd has no points.
        crowd = annotation.get("iscrowd") in (1, "1") and not any(annotation.get("keypoints") or ())
        if crowd or (wanted and str(annotation["category_id"]) not in wanted):
            continue
        if (key := str(annotation["image_id"])) not in images:
            raise ValueError(f"an annotation is for image {key}, which is not listed")
        x, y, width, height = _four_numbers(annotation["bbox"], images[key]["file_name"])
        boxes[key].append((x, y, x + width, y + height))
    for key, image in images.items():
        yield str(image["file_name"]), stated_size(image), image.get("frame"), boxes[key]


def _face_categories(coco: dict[str, Any], path: Path) -> set[str]:
    """The ids to keep where the file has boxes around several kinds of thing; empty to keep all."""
    used = {str(annotation.get("category_id")) for annotation in coco["annotations"]}
    if len(used) < 2:
        return set()
    names = {str(category["id"]): str(category["name"]) for category in coco["categories"]}
    if faces := {key for key, name in names.items() if "face" in name.lower()}:
        return faces
    raise InputError(f"{path} has boxes of several categories ({', '.join(names.values())}), and none is called 'face'")


def _four_numbers(values: Any, name: str) -> Box:
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError(f"a box of {name} must be four numbers, not {values!r}")
    # Many writers put null for NaN. It is then refused with its own image, and the rest go on.
    a, b, c, d = (float("nan" if value is None else value) for value in values)
    return a, b, c, d
