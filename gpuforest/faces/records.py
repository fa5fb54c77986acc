"""Faces as the records of `faces.jsonl`."""

from typing import Any

import numpy as np

from gpuforest.faces.result import Faces
from gpuforest.io.results.jsonl import Record


def face_records(faces: Faces) -> list[Record]:
    """A record for each face. The columns are rounded whole, so that a face costs few Python steps."""
    columns: dict[str, Any] = {} if faces.track_ids is None else {"track_id": faces.track_ids}
    columns |= {
        "box": _rounded(faces.boxes, 2),
        "score": _rounded(faces.scores, 4),
        "points": _rounded(faces.points, 2),
        "visibility": [None] * len(faces) if faces.visibility is None else _rounded(faces.visibility, 3),
    }
    if faces.crop_masks is not None:
        regions = {name: _rounded(values, 3) for name, values in faces.regions.items()}
        columns["covered"] = _rounded(faces.covered, 3)
        columns["regions"] = [{name: regions[name][row] for name in regions} for row in range(len(faces))]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    return np.ascontiguousarray(np.round(values.astype(np.float64), digits), np.float32)
