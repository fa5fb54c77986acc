"""The output folder: whose files it holds, and how far the run has got.

Before a chunk's lines go into faces.jsonl, the journal gets an entry with their length and checksum,
and a digest of their inputs. However a run ends, the next one can then tell whole chunks from a cut
one, and its own bytes from anyone else's.
"""

import io
import json
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.io.atomic import atomic_write
from gpuforest.io.results import Export
from gpuforest.io.text import read_json

RESULTS, MASKS, OVERLAYS = "faces.jsonl", "masks", "overlays"
_STATE = ".gpuforest"
SCRATCH = Path(_STATE, "scratch")
_MANIFEST, _JOURNAL, _LOCK = (Path(_STATE, name) for name in ("run.json", "journal", "lock"))
_BLOCK = 1 << 20


@dataclass
class Tally:
    inputs: int = 0
    images: int = 0
    frames: int = 0
    faces: int = 0
    failures: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def products_in(folder: Path) -> set[str]:
    """The names in `folder` that a run wrote, and that are therefore never inputs."""
    if not os.path.isdir(folder / _STATE):  # noqa: PTH112 (it must not raise in a folder that we cannot enter)
        return set()
    return {_STATE, *_read_manifest(folder).get("products", ())}


def _read_manifest(folder: Path) -> dict[str, Any]:
    return read_json(folder / _MANIFEST) if (folder / _MANIFEST).exists() else {}


@contextmanager
def open_output(folder: Path, settings: dict[str, Any], products: list[str]) -> Iterator["Output"]:
    """Claim `products` in `folder` for a run with these settings, or say why it cannot be done."""
    _check_claim(folder, settings, products)
    with ExitStack() as stack:
        try:
            (folder / _STATE).mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / _LOCK, timeout=0))
        except filelock.Timeout:
            raise InputError(f"another run is writing to {folder}") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from None
        manifest = _check_claim(folder, settings, products)  # Again, now that no one else can change it.
        _write_manifest(folder, manifest)
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        (folder / SCRATCH).mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, folder / SCRATCH, ignore_errors=True)
        results, journal = (stack.enter_context((folder / name).open("a+b")) for name in (RESULTS, _JOURNAL))
        yield Output(folder, manifest, results, journal)


def _check_claim(folder: Path, settings: dict[str, Any], products: list[str]) -> dict[str, Any]:
    manifest = _read_manifest(folder)
    if not any(_holds_something(folder / name) for name in manifest.get("products", ())):
        kept = [name for name in manifest.get("products", ()) if (folder / name).exists()]
        manifest = {"settings": settings, "products": kept, "exported": {}}
    if changed := [name for name, value in settings.items() if manifest["settings"].get(name) != value]:
        raise InputError(
            f"{folder} holds results made with other settings ({', '.join(changed)}); "
            "repeat those to resume, or choose another output folder"
        )
    for name in products:
        if name not in manifest["products"]:
            if os.path.lexists(folder / name):
                raise InputError(f"{folder / name} exists, and this run did not write it; choose another output folder")
            manifest["products"].append(name)
    return manifest


def _holds_something(path: Path) -> bool:
    return path.is_dir() or (path.exists() and path.stat().st_size > 0)


def _write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    with atomic_write(folder / _MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1).encode())


class Output:
    def __init__(self, folder: Path, manifest: dict[str, Any], results: BinaryIO, journal: BinaryIO) -> None:
        self._folder, self._manifest, self._results, self._journal = folder, manifest, results, journal
        self._whole: tuple[int, int] | None = None
        """The lengths of the results and the journal without their cut chunk, until it is dropped."""
        self._doubtful = 0
        self._sealed = False

    def resume(self, digest_of_next: Callable[[int], str]) -> Tally:
        """Check the whole chunks of earlier runs, and give their tally.

        digest_of_next: takes the next so many inputs, and gives their digest.
        """
        size = self._results.seek(0, os.SEEK_END)
        self._results.seek(0)
        self._journal.seek(0)
        tally, kept, journal_kept, ours = Tally(), 0, 0, 0
        for line in self._journal:
            if not line.endswith(b"\n"):
                break
            digest, length, checksum, inputs, *counts = json.loads(line)
            ours += length
            if ours > size:
                # A later entry shows that this chunk was once whole, so no crash of ours cut it.
                self._doubtful = size - kept if self._journal.read(1) else 0
                break
            if _checksum(self._results, length) != checksum:
                raise self._edited()
            if inputs and digest_of_next(inputs) != digest:
                raise InputError(
                    f"{self._folder} holds results for other inputs: among numbers {tally.inputs} to "
                    f"{tally.inputs + inputs - 1}, files were added, changed or removed; "
                    "choose another output folder"
                )
            tally, kept, journal_kept = tally + Tally(inputs, *counts), ours, journal_kept + len(line)
            self._sealed = not inputs
        if size > ours:
            raise self._edited()
        self._whole = (kept, journal_kept)
        return tally

    def append(self, digest: str, lines: BinaryIO, tally: Tally) -> None:
        self._drop_cut_chunk(lines)
        length = lines.seek(0, os.SEEK_END)
        lines.seek(0)
        entry = [digest, length, _checksum(lines, length), *astuple(tally)]
        self._journal.write(json.dumps(entry).encode() + b"\n")
        self._journal.flush()
        lines.seek(0)
        shutil.copyfileobj(lines, self._results, _BLOCK)
        self._results.flush()
        self._sealed = not tally.inputs

    def finish(self) -> None:
        """End the journal with an empty entry, which shows that the last chunk was written whole."""
        self._drop_cut_chunk(io.BytesIO())
        if not self._sealed:
            self.append("", io.BytesIO(), Tally())
        for file in (self._journal, self._results):
            os.fsync(file.fileno())

    def _drop_cut_chunk(self, lines: BinaryIO) -> None:
        """Make way for `lines`. Doubtful bytes go only if `lines` starts with the same ones."""
        if self._whole is None:
            return
        self._results.seek(self._whole[0])
        if _checksum(self._results, self._doubtful) != _checksum(lines, self._doubtful):
            raise self._edited()
        for file, length in zip((self._results, self._journal), self._whole, strict=True):
            if file.seek(0, os.SEEK_END) > length:
                file.truncate(length)
                file.seek(length)
        self._whole = None

    def export(self, export: Export, scheme: Scheme) -> None:
        """Write another format, unless it was already made from these very results."""
        name = export.name
        for draft in self._folder.glob(f".{name}.*.part"):  # Left by a run that was killed.
            draft.unlink()
        size = (self._folder / RESULTS).stat().st_size
        if self._manifest["exported"].get(name) != size or not (self._folder / name).exists():
            self._manifest["exported"].pop(name, None)
            _write_manifest(self._folder, self._manifest)
            export.write(self._folder / RESULTS, scheme, self._folder / name)
            self._manifest["exported"][name] = size
            _write_manifest(self._folder, self._manifest)

    def _edited(self) -> InputError:
        return InputError(f"{self._folder / RESULTS} was changed after it was written; choose another output folder")


def _checksum(file: BinaryIO, length: int) -> int:
    checksum = 0
    for start in range(0, length, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, length - start)), checksum)
    return checksum
