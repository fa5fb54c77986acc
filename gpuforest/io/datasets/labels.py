"""What a format's reader hands over, before the scheme and any missing boxes are settled."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.io.datasets.samples import Background, Problem, Sample
from gpuforest.io.text import read_text

MAX_POINTS = 2000
MAX_COORDINATE = 1e7
NO_BOX = np.full(4, np.nan, np.float32)


@dataclass
class Labels:
    """Samples may still differ in their number of points, and have `NO_BOX`.

    names: the file's names for its points.
    mirror: the file's mirror table.
    faults: the entries that could not be read.
    """

    samples: list[Sample] = field(default_factory=list)
    backgrounds: list[Background] = field(default_factory=list)
    names: tuple[str, ...] | None = None
    mirror: tuple[int, ...] | None = None
    faults: list[Problem] = field(default_factory=list)

    @contextmanager
    def entry(self, origin: str) -> Generator[None]:
        """Note a malformed entry and go on, so that one run of `gpuforest check` finds them all."""
        try:
            yield
        except KeyError as error:
            self.faults.append(Problem(origin, f"{error} is missing"))
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            self.faults.append(Problem(origin, str(error)))


def _floats(values: Any, what: str) -> np.ndarray:
    try:
        return np.array(values, np.float64)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{what} must be numbers such as 12.5 ({error})") from None


def numbers(values: Any, what: str) -> np.ndarray:
    """Numbers, or their text, as float64. NaN is allowed."""
    array = _floats(values, what)
    if (np.abs(array) > MAX_COORDINATE).any():
        raise ValueError(f"{what} must be within {MAX_COORDINATE:,.0f} pixels of the photo's corner")
    return array


def as_points(pairs: np.ndarray) -> np.ndarray:
    """(L, 2) float32, in which a point that lacks one coordinate lacks both."""
    points = pairs.astype(np.float32).reshape(-1, 2)
    points[np.isnan(points).any(axis=1)] = np.nan
    return points


def four_numbers(box: Any) -> tuple[float, float, float, float]:
    """Many writers put null for NaN. Neither is refused here, so that it can fail its own image alone."""
    values = _floats(box, "the box")
    if values.shape != (4,):
        raise ValueError(f"the box has {values.size} numbers; expected four")
    return tuple(values.tolist())


def corners(left_top_width_height: Any) -> np.ndarray:
    box = numbers(four_numbers(left_top_width_height), "the box")
    box[2:] += box[:2]
    return box.astype(np.float32)


def stated_size(fields: dict[str, Any]) -> tuple[int, int] | None:
    """Height and width. Exporters write 0 for a size that they do not know."""
    height, width = (int(numbers(fields.get(key) or 0, f"the {key}")) for key in ("height", "width"))
    return (height, width) if height and width else None


def data_lines(path: Path) -> list[tuple[str, str]]:
    """The origin and text of each line that is neither blank nor a comment."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return [(f"{path}:{number}", line) for number, line in lines if line and not line.startswith("#")]
