"""Turning files, folders and list files into one ordered run of inputs."""

# pathlib would take several times as long for each of millions of files.
# ruff: noqa: PTH110, PTH116, PTH118, PTH121, PTH122, PTH208

import hashlib
import io
import os
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpuforest.batch.folder import products_in
from gpuforest.core.errors import InputError
from gpuforest.io.boxes import GivenBoxes
from gpuforest.io.images import image_suffixes
from gpuforest.io.text import read_text

LIST_SUFFIXES = frozenset({".txt", ".lst", ".list"})
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)


class Stamp(NamedTuple):
    """While this stays the same, so do a file's contents. `changed` tells it from a file renamed to its name."""

    size: int = 0
    modified: int = 0
    changed: int = 0


@dataclass(frozen=True, slots=True)
class Input:
    """One photo or video. `source` is its path as the user wrote it, and `error` why it is unusable.

    index: its place in the job. occurrence: how often the same source came before it.
    recipe: a digest of all that shapes its results, besides its own contents.
    """

    source: str
    stamp: Stamp = field(default_factory=Stamp)
    error: str | None = None
    index: int = 0
    occurrence: int = 0
    recipe: str = ""
    boxes: GivenBoxes | None = None

    @property
    def is_video(self) -> bool:
        return self.error is None and _suffix(self.source) in VIDEO_SUFFIXES


class Inputs:
    """The files that `paths` stand for, found afresh on each pass, so that they are never all in memory."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self.passed_over = 0
        """What the folders of the last pass held besides photos and videos."""

    def __iter__(self) -> Iterator[Input]:
        self.passed_over = 0
        for path in map(Path, self._paths):
            if _suffix(path.name) in LIST_SUFFIXES and not path.is_dir():
                yield from self._listed(path)
            else:
                yield from self._named(str(path))

    def _listed(self, path: Path) -> Iterator[Input]:
        for line in io.StringIO(read_text(path)):
            if name := line.strip():
                yield from self._list_entry(path, name, line.rstrip("\n"))

    def _list_entry(self, list_file: Path, name: str, as_written: str) -> Iterator[Input]:
        if len(name) > 2 and name[0] == name[-1] == '"':  # As Windows and spreadsheets copy paths.
            name = name[1:-1]
        slashed = name.replace("\\", "/")
        accents = (unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
        for spelling in dict.fromkeys((as_written, name, slashed, *accents)):
            found = [str(path) for path in (list_file.parent / spelling, Path(spelling)) if os.path.exists(path)]
            if len(found) == 2 and not os.path.samefile(*found):
                yield Input(name, error=f"{list_file}: {name} could be {found[0]} or {found[1]}; give its full path")
                return
            if found:
                yield from self._named(found[0])
                return
        yield Input(name, error=f"{name}: no such file beside {list_file} or in the current folder")

    def _named(self, source: str, parents: tuple[tuple[int, int], ...] = ()) -> Iterator[Input]:
        """A file, or all that is under a folder. `parents` identifies the folders being walked."""
        wanted = not parents or _suffix(source) in VIDEO_SUFFIXES or _suffix(source) in image_suffixes()
        try:
            status = os.stat(source)
            identity = (status.st_dev, status.st_ino)
            if stat.S_ISDIR(status.st_mode) and identity not in parents:
                wanted = True
                names = sorted(os.listdir(source))
            elif wanted and stat.S_ISREG(status.st_mode):
                yield Input(source, Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                return
            elif parents:
                self.passed_over += 1
                return
            else:
                raise InputError(f"{source} is not a file or a folder")
        except OSError as error:
            if wanted:
                yield Input(source, error=f"{source}: {error.strerror}")
            else:
                self.passed_over += 1
            return
        ours = products_in(Path(source))
        for name in names:
            if name in ours:
                continue
            if name.startswith("."):  # Such as thumbnail caches, and the "._photo.jpg" that macOS leaves.
                self.passed_over += 1
            else:
                yield from self._named(name if source == "." else os.path.join(source, name), (*parents, identity))


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def short_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()
