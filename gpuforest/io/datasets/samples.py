"""Labelled faces, in one convention whatever file they came from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled face. Coordinates are 0-based, with pixel centres at whole numbers.

    box: (4,) float32 x0, y0, x1, y1.
    points: (L, 2) float32 x, y; NaN where the point has no position.
    hidden: (L,) bool. None when the data set has no hidden flags, so that any point may be covered.
    read_mask: takes the image's height and width, and gives (H, W) bool, True on visible face.
    image_size: height and width, where the file states them.
    origin: the file and the line or id, for messages.
    """

    image: Path
    box: np.ndarray
    points: np.ndarray
    hidden: np.ndarray | None = None
    read_mask: Callable[[int, int], np.ndarray] | None = None
    image_size: tuple[int, int] | None = None
    origin: str = ""


@dataclass(frozen=True, eq=False)
class Background:
    """A photo with no labelled face. `ignore` holds (K, 4) boxes in which there may be faces."""

    image: Path
    ignore: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    """The contents of one file or folder. `scheme` is None when it has backgrounds alone."""

    path: Path
    scheme: Scheme | None
    samples: list[Sample]
    backgrounds: list[Background] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    """Something wrong in a data set. An error stops training and evaluation; a warning does not."""

    origin: str
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        return f"{self.origin}: {'error' if self.is_error else 'warning'}: {self.message}"


def list_problems(problems: list[Problem], most: int = 10) -> str:
    """The first few problems, one a line."""
    lines = [str(problem) for problem in problems[:most]]
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more; `gpuforest check` lists them all")
    return "\n".join(lines)


def refuse_faults(path: Path, faults: list[Problem]) -> None:
    if faults:
        raise InputError(f"{path} cannot be read:\n{list_problems(faults)}")
