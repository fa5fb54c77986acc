"""Faces as the records of `faces.jsonl`."""

from typing import Any

import numpy as np

from gpuforest.faces.result import Faces
from gpuforest.io.results.jsonl import Record


def face_records(faces: Faces) -> list[Record]:
    """A record for each face. The columns are rounded whole, so that a face costs few Python steps."""
    columns: dict[str, Any] = {} if faces.track_ids is None else {"track_id": faces.track_ids}
    columns |= {
        "box": rounded(faces.boxes, 2),
        "score": rounded(faces.scores, 4),
        "points": rounded(faces.points, 2),
        "visibility": [None] * len(faces) if faces.visibility is None else rounded(faces.visibility, 3),
    }
    if (angles := faces.head_pose) is not None:
        columns["head_pose"] = rounded(angles, 1)
    if faces.crop_masks is not None:
        regions = {name: rounded(values, 3) for name, values in faces.regions.items()}
        columns["covered"] = rounded(faces.covered, 3)
        columns["regions"] = rows_of(regions, len(faces))
    return rows_of(columns, len(faces))


def rows_of(columns: dict[str, Any], count: int) -> list[Record]:
    return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def rounded(values: np.ndarray, digits: int) -> np.ndarray:
    return np.ascontiguousarray(np.round(values.astype(np.float64), digits), np.float32)
