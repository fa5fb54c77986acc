"""What `gpuforest crop` writes for each picture: an aligned crop of each face that passes the filters."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuforest.batch.filters import Filters, outside, sharpness
from gpuforest.batch.picture import Picture
from gpuforest.batch.products import require_masks
from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.parts import anchors
from gpuforest.core.schemes import Scheme
from gpuforest.faces import Faces
from gpuforest.faces.records import rounded, rows_of
from gpuforest.faces.templates import required_anchors
from gpuforest.io.images import encode_image
from gpuforest.io.results.jsonl import Record


@dataclass(frozen=True)
class Crops:
    """alpha: None, "visible" or "whole". ending: of the files, such as ".png"."""

    template: str
    size: int
    alpha: str | None = None
    ending: str = ".png"
    filters: Filters = field(default_factory=Filters)
    folders = ("crops",)

    @property
    def settings(self) -> dict[str, Any]:
        own = {"--template": self.template, "--size": self.size, "--alpha": self.alpha, "--jpeg": self.ending != ".png"}
        # The job has a --min-size, --min-score and --max-faces too, with which it drops faces unseen.
        return own | {f"crop {option}": value for option, value in self.filters.settings.items()}

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        required_anchors(scheme)
        if self.alpha:
            require_masks("--alpha", has_masks)
        self.filters.check(scheme, has_masks)

    def add_to(self, picture: Picture) -> None:
        faces, written = picture.faces, 0
        if not len(faces):
            return
        measures = _measures(faces)
        for row in np.argsort(-faces.scores, kind="stable").tolist():
            record = picture.records[row]
            record |= measures[row]
            faults = self.filters.faults(record)
            if not faults and written == self.filters.max_faces:
                faults = {"rank": f"is after the surest {written}"}
            if not faults:
                # One at a time, since a crowd's large crops would not fit in memory.
                crop, matrix = self._cut(faces[row], picture.image, record)
                faults = dict(outside("sharpness", record["sharpness"], self.filters.min_sharpness))
            if faults:
                record["left_out"] = faults
                continue
            if self.alpha:
                mask = faces[row].aligned_masks(self.template, self.size, whole=self.alpha == "whole")[0]
                crop = np.dstack([crop, mask])
            record["crop"] = picture.add_file("crops", f"_{row}{self.ending}", encode_image(crop, self.ending))
            record["crop_matrix"], written = matrix, written + 1

    def _cut(self, face: Faces, image: np.ndarray, record: Record) -> tuple[np.ndarray, np.ndarray]:
        """The crop and its matrix. The record gets its sharpness."""
        crop, matrix = face.crops(image, self.template, self.size)[0], face.crop_matrices(self.template, self.size)[0]
        five = as_pairs(anchors(as_complex(face.points), required_anchors(face.scheme)))[0]
        record["sharpness"] = round(sharpness(crop, five @ matrix[:, :2].T + matrix[:, 2]), 3)
        return crop, matrix


def _measures(faces: Faces) -> list[Record]:
    """What the filters need besides the usual fields of a face."""
    sides = faces.boxes[:, 2:] - faces.boxes[:, :2]
    columns: dict[str, Any] = {"size": rounded(np.sqrt(sides.prod(axis=1)), 1)}
    columns["openness"] = rows_of({name: rounded(values, 3) for name, values in faces.openness.items()}, len(faces))
    if faces.visibility is not None:
        least = {name: rounded(values, 3) for name, values in faces.least_visibility.items()}
        columns["least_visibility"] = rows_of(least, len(faces))
    return rows_of(columns, len(faces))
