"""The files that a run writes. Each starts as a draft, and is known afterwards by its checksum.

A draft takes its place only once the ledger lists it. So wherever a run is killed, each of its files
is either listed or among the drafts, and no other file need ever be touched.
"""

# pathlib would take several times as long for each of millions of files.
# ruff: noqa: PTH103, PTH106, PTH108, PTH104, PTH120, PTH123, PTH208

import os
import stat
import zlib
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gpuforest.batch.folder import DRAFTS, edited, not_ours
from gpuforest.io.atomic import naming_failures

BLOCK = 1 << 20


class OwnFile(NamedTuple):
    """Its name is `folder`/, its input's stem, and `ending`. A file of the whole job has only an ending."""

    folder: str
    ending: str
    draft: str
    size: int
    modified: int
    checksum: int

    def name(self, stem: str = "") -> str:
        return _name(self.folder, stem, self.ending)


class Files:
    def __init__(self, root: Path) -> None:
        self._root, self._drafts = str(root), str(root / DRAFTS)

    @contextmanager
    def drafting(self, name: str) -> Generator[Path]:
        """A new path among the drafts. A failure to write there is reported under `name`."""
        draft = Path(self._drafts, os.urandom(12).hex())
        with naming_failures(self._path(name), draft):
            yield draft

    def write(self, folder: str, stem: str, ending: str, data: bytes) -> OwnFile:
        with self.drafting(_name(folder, stem, ending)) as draft:
            draft.write_bytes(data)
            return OwnFile(folder, ending, draft.name, len(data), draft.stat().st_mtime_ns, zlib.crc32(data))

    def written(self, folder: str, ending: str, draft: Path) -> OwnFile:
        status = draft.stat()
        return OwnFile(folder, ending, draft.name, status.st_size, status.st_mtime_ns, _checksum(draft))

    def waiting(self) -> set[str]:
        """The names of the drafts."""
        os.makedirs(self._drafts, exist_ok=True)
        return set(os.listdir(self._drafts))

    def discard_drafts(self) -> None:
        """The folder itself stays, as a cluster's workers may hold on to it."""
        for name in self.waiting():
            with suppress(FileNotFoundError):
                os.unlink(f"{self._drafts}/{name}")

    def check(self, files: Iterable[OwnFile], stem: str = "") -> list[OwnFile]:
        """Those of `files` that are there. One that holds something else is no longer ours, and stops the run."""
        intact = []
        for file in files:
            path = self._path(file.name(stem))
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            if not stat.S_ISREG(status.st_mode) or status.st_size not in (0, file.size):
                raise edited(path)
            if not status.st_size:  # As a power cut leaves a file.
                os.unlink(path)
            elif status.st_mtime_ns == file.modified:
                intact.append(file)
            elif _checksum(path) == file.checksum:  # As in a copy of the folder.
                intact.append(file._replace(modified=status.st_mtime_ns))
            else:
                raise edited(path)
        return intact

    def place(self, files: Iterable[OwnFile], stem: str = "") -> None:
        for file in files:
            draft, path = f"{self._drafts}/{file.draft}", self._path(file.name(stem))
            if os.path.lexists(path):
                raise not_ours(path)
            try:
                os.rename(draft, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.rename(draft, path)

    def withdraw(self, files: Iterable[OwnFile], stem: str = "") -> None:
        """Turn files back into drafts, and remove the subfolders that this leaves empty."""
        parents = set()
        for file in files:
            name = file.name(stem)
            with suppress(FileNotFoundError):
                os.rename(self._path(name), f"{self._drafts}/{file.draft}")
            while "/" in (name := name.rpartition("/")[0]):
                parents.add(name)
        self.remove_if_empty(sorted(parents, reverse=True))

    def remove_if_empty(self, folders: Iterable[str]) -> None:
        for name in folders:
            with suppress(OSError):
                os.rmdir(self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"


def _name(folder: str, stem: str, ending: str) -> str:
    return f"{folder}/{stem}{ending}" if folder else ending


def _checksum(path: str | Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return checksum
