"""Face boxes that the user supplies, from a COCO file or an earlier faces.jsonl."""

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from gpuforest.core.errors import InputError
from gpuforest.io.datasets.coco_file import parse_coco
from gpuforest.io.datasets.labels import Labels, four_numbers, stated_size
from gpuforest.io.datasets.samples import Problem, refuse_faults
from gpuforest.io.results.jsonl import read_records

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
        is_jsonl = path.suffix.lower() in (".jsonl", ".ndjson")
        entries = _read_jsonl(path) if is_jsonl else _read_coco(path)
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


def _read_jsonl(path: Path) -> dict[str, GivenBoxes]:
    entries: dict[str, GivenBoxes] = {}
    try:
        for record in read_records(path):
            if "error" not in record:
                name = str(record["source"])
                entry = entries.setdefault(name, GivenBoxes(name, stated_size(record)))
                entry.frames[record.get("frame")] = [four_numbers(face["box"]) for face in record["faces"]]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        reason = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a faces.jsonl: {reason}") from None
    return entries


def _read_coco(path: Path) -> dict[str, GivenBoxes]:
    labels = Labels()
    coco = parse_coco(path, labels)
    entries: dict[str, GivenBoxes] = {}
    for image in coco.images.values():
        entries.setdefault(image.name, GivenBoxes(image.name, image.size)).frames[image.frame] = []
    for face in coco.faces():
        if face.bbox is None:
            labels.faults.append(Problem(face.origin, "'bbox' is missing"))
            continue
        image, (x, y, width, height) = coco.images[face.image], face.bbox
        entries[image.name].frames[image.frame].append((x, y, x + width, y + height))
    refuse_faults(path, labels.faults)
    return entries
