"""Finding the photos that a label file names."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

_PROBES = 32


def locate_photos(names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """A path for each name, whether or not a photo is there.

    All relative names are taken from one of `folders`, the one that holds most of a few probes:
    choosing name by name could pair labels with another subset's photo of the same name.
    """
    names = [name.replace("\\", "/") for name in names]
    probes = [name for name in names[:: len(names) // _PROBES + 1] if not _is_absolute(name)]
    folder = max(folders, key=lambda folder: sum(_is_file(folder / name) for name in probes))
    paths = {name: _moved(name, folders) if _is_absolute(name) else folder / name for name in set(names)}
    return [paths[name] for name in names]


def folder_above(path: Path, levels: int) -> Path:
    """Like `path.parents[levels]`, but a relative path may climb out of the working folder."""
    return Path(os.path.normpath(path.parent.joinpath(*[".."] * levels)))


def _is_absolute(name: str) -> bool:
    return name.startswith("/") or name[1:3] == ":/"


def _is_file(path: Path) -> bool:
    # Unlike Path.is_file, this does not raise for a name that is too long.
    return os.path.isfile(path)  # noqa: PTH113


def _moved(name: str, folders: Sequence[Path]) -> Path:
    """An absolute path from another machine is found by its longest tail that exists here."""
    if _is_file(Path(name)):
        return Path(name)
    parts = PureWindowsPath(name).parts[1:][-_PROBES:]
    tails = (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)
    return next(filter(_is_file, tails), Path(name))
