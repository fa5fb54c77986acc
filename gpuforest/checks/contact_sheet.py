"""One picture of many labelled faces, to see at a glance whether the labels were understood."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.drawing import HIDDEN
from gpuforest.io.datasets import Dataset, Problem, Sample
from gpuforest.io.images import read_image
from gpuforest.tiles import face_tile

_TILE, _CAPTION, _COLUMNS, _MOST = 224, 20, 6, 36
_INK = (235, 235, 235)


def contact_sheet(dataset: Dataset, problems: Sequence[Problem] = ()) -> np.ndarray | None:
    """RGB pixels, or None if no photo can be read.

    Up to half of the faces are ones with a problem, framed in red. The rest are spread over the data.
    """
    faulty = {problem.origin for problem in problems}
    flagged = [sample for sample in dataset.samples if sample.origin in faulty]
    others = [sample for sample in dataset.samples if sample.origin not in faulty]
    cells = _cells(flagged, max(_MOST // 2, _MOST - len(others)), framed=True)
    wanted = min(_MOST - len(cells), len(others))
    cells += _cells([others[row] for row in np.linspace(0, len(others) - 1, wanted, dtype=int)], wanted, framed=False)
    if not cells:
        return None
    columns = min(_COLUMNS, len(cells))
    cells += [np.zeros_like(cells[0])] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)])


def _cells(samples: list[Sample], most: int, framed: bool) -> list[np.ndarray]:
    cells: list[np.ndarray] = []
    for sample in samples:
        if len(cells) == most:
            break
        with suppress(InputError):  # The checks have reported a photo that cannot be read.
            cells.append(_cell(sample, framed))
    return cells


def _cell(sample: Sample, framed: bool) -> np.ndarray:
    image, mask = read_image(sample.image), None
    if sample.read_mask is not None:
        with suppress(InputError):
            mask = sample.read_mask(*image.shape[:2])
    tile = face_tile(image, sample.box, sample.points, sample.hidden, mask, _TILE, outline=True)
    if framed:
        cv2.rectangle(tile, (1, 1), (_TILE - 2, _TILE - 2), HIDDEN, 3)
    cell = cv2.copyMakeBorder(tile, 1, _CAPTION, 1, 1, cv2.BORDER_CONSTANT)
    caption = sample.image.name.encode("ascii", "replace").decode()[-30:]
    cv2.putText(cell, caption, (4, _TILE + _CAPTION - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.42, _INK, 1, cv2.LINE_AA)
    return cell
