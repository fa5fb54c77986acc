"""Writing a file so that readers see the old contents or the new, never a part, and a failure names it."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def naming_failures(path: str | os.PathLike[str], draft: str | os.PathLike[str] | None = None) -> Generator[None]:
    """Puts `path` in an OSError that names no file, as a full disk's does, or that names its `draft`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft and os.fspath(draft)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextmanager
def atomic_write(path: Path) -> Generator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    with naming_failures(path, draft):
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
