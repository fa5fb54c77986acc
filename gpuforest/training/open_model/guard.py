"""Refusing to read what `open` may not learn from, whichever code asks."""

import os
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from gpuforest.core.face3d import FACE3D
from gpuforest.stages.files import OPEN, OPEN_DETECTOR, PRETRAINED

ALLOWED_DATA = ("fairface/train.json", "fairface/train", "free", "face3d")
ALLOWED_WEIGHTS = (FACE3D.name, f"{OPEN}.npz", f"{OPEN_DETECTOR}.npz")
_checks: list[Callable[[Path], None]] = []


class ForbiddenSourceError(BaseException):
    """It is no Exception, so that no reader takes it for a damaged file and goes on."""


@cache
def _install_hook() -> None:
    """An audit hook cannot be removed, so there is just one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _checks and event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_CREAT:
            for check in _checks:
                check(Path(os.path.realpath(os.fsdecode(arguments[0]))))

    sys.addaudithook(hook)


@contextmanager
def only_open_sources(data: Path, *own: Path) -> Generator[None]:
    """Within it, opening any other data set or bundled model raises, in any thread. `own` are the run's files."""
    guarded = [path.resolve() for path in (PRETRAINED, data, *data.iterdir())]
    allowed = [*own, *(data / name for name in ALLOWED_DATA), *(PRETRAINED / name for name in ALLOWED_WEIGHTS)]
    allowed = [path.resolve() for path in allowed]

    def check(path: Path) -> None:
        if any(map(path.is_relative_to, guarded)) and not any(map(path.is_relative_to, allowed)) and path.is_file():
            raise ForbiddenSourceError(f"the open model may not learn from {path}")

    _install_hook()
    _checks.append(check)
    try:
        yield
    finally:
        _checks.remove(check)
