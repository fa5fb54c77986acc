"""Running a model over labelled faces, from their boxes, and measuring what it gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.evaluation import metrics
from gpuforest.faces import Faces
from gpuforest.io.datasets import Dataset, Sample
from gpuforest.io.datasets.boxes import Trained, with_face_boxes
from gpuforest.io.datasets.scheme_choice import is_anonymous

WORST_KEPT = 12


class Predictor(Trained, Protocol):
    """What evaluation needs of a model."""

    @property
    def has_masks(self) -> bool: ...
    @property
    def batch_size(self) -> int: ...
    def predict(self, images: Any, *, boxes: Any) -> Faces: ...


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's results on F faces. Arrays follow the data's order of faces and of points.

    unit_name: the unit of error. None when the points could not be compared.
    errors: (F, L) in % of the unit; NaN where a point or its unit is unlabelled. None without `unit_name`.
    visibility: (F, L) as predicted. None without `unit_name` or a mask stage.
    ious, edges: (F,) NaN for a face without a mask.
    pixels: the `metrics.confusion` of the masks, inside the boxes.
    worst_rows, worst: the faces with the largest errors or else the poorest masks, and their predictions.
    """

    dataset: Dataset
    unit_name: str | None
    errors: np.ndarray | None
    visibility: np.ndarray | None
    ious: np.ndarray
    edges: np.ndarray
    pixels: np.ndarray
    worst_rows: np.ndarray
    worst: Faces

    @cached_property
    def figures(self) -> dict[str, float]:
        """Every figure that this model and these labels allow, as percentages."""
        figures = self._point_figures() | self._visibility_figures() | self._mask_figures()
        return {name: float(value) for name, value in figures.items() if not np.isnan(value)}

    @cached_property
    def face_errors(self) -> np.ndarray:
        """The mean error of each face that has one."""
        errors = np.empty(0) if self.errors is None else metrics.face_errors(self.errors)
        return errors[~np.isnan(errors)]

    @cached_property
    def _flags(self) -> tuple[np.ndarray, np.ndarray]:
        """(F, L) which points are labelled as visible, and which as hidden."""
        samples = self.dataset.samples
        flagged = np.array([~np.isnan(sample.points[:, 0]) & (sample.hidden is not None) for sample in samples])
        hidden = np.array([row if s.hidden is None else s.hidden for s, row in zip(samples, flagged, strict=True)])
        return flagged & ~hidden, flagged & hidden

    @cached_property
    def hidden_points(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For each flagged point, the predicted probability that it is hidden, and whether it is."""
        visible, hidden = self._flags
        if self.visibility is None or not hidden.any():
            return None
        return 1 - self.visibility[visible | hidden].astype(np.float64), hidden[visible | hidden]

    def _point_figures(self) -> dict[str, float]:
        errors = self.face_errors
        if self.errors is None or not len(errors):
            return {}
        figures = {
            "nme": errors.mean(),
            "failures": metrics.failure_rate(errors),
            "auc": metrics.error_auc(errors),
        }
        for name, flags in zip(("nme_visible", "nme_hidden"), self._flags, strict=True):
            if (chosen := flags & ~np.isnan(self.errors)).any():
                figures[name] = self.errors[chosen].mean()
        return figures

    def _visibility_figures(self) -> dict[str, float]:
        if self.hidden_points is None:
            return {}
        probability, hidden = self.hidden_points
        precision, recall = metrics.precision_and_recall(probability > 0.5, hidden)
        return {
            "hidden_recall80": metrics.recall_at_precision(probability, hidden),
            "hidden_precision": precision,
            "hidden_recall": recall,
            "hidden_auc": metrics.roc_auc(probability, hidden),
            "hidden_ece": metrics.calibration_error(probability, hidden),
        }

    def _mask_figures(self) -> dict[str, float]:
        if np.isnan(self.ious).all():
            return {}
        figures = {"iou": float(np.nanmean(self.ious)), "edge": float(np.nanmean(self.edges))}
        if self.pixels.any():
            figures["global"], figures["average"] = metrics.accuracies(self.pixels)
        return figures


def evaluate(model: Predictor, dataset: Dataset) -> Evaluation:
    """Score the model on the data, a batch at a time. If their schemes differ, only masks are scored."""
    dataset = with_face_boxes(dataset, model)
    samples, scheme = dataset.samples, dataset.scheme
    if scheme is None or not samples:
        raise InputError(f"{dataset.path} has no labelled faces to score")
    order = _matching_points(model.scheme, scheme)
    if order is None and not (model.has_masks and any(sample.read_mask for sample in samples)):
        raise InputError(
            f"{dataset.path} has no labels that this model predicts: its scheme is {scheme.name} "
            f"({len(scheme)} points) and the model's is {model.scheme.name} ({len(model.scheme)} points)"
        )
    if scheme.unit is None and order == list(range(len(model.scheme))):
        scheme = model.scheme

    errors, visibility = np.full((2, len(samples), len(scheme)), np.nan)
    (ious, edges), pixels = np.full((2, len(samples)), np.nan), np.zeros((2, 2), np.int64)
    worst = _Worst()
    for rows, faces in _predictions(model, samples):
        batch = [samples[row] for row in rows]
        if model.has_masks:
            for place, sample in enumerate(batch):
                if (scores := mask_scores(faces, place, sample)) is not None:
                    ious[rows[place]], edges[rows[place]] = scores[:2]
                    pixels += scores[2]
        if order is None:
            badness = -ious[rows]
        else:
            truth, boxes = np.array([s.points for s in batch], np.float64), np.array([s.box for s in batch])
            errors[rows] = metrics.point_errors(faces.points[:, order], truth, scheme.unit_lengths(truth, boxes))
            badness = metrics.face_errors(errors[rows])
            if faces.visibility is not None:
                visibility[rows] = faces.visibility[:, order]
        worst.add(rows, faces, badness)
    return Evaluation(
        dataset=dataset,
        unit_name=None if order is None else scheme.unit_name,
        errors=None if order is None else errors,
        visibility=visibility if order is not None and model.has_masks else None,
        ious=ious,
        edges=edges,
        pixels=pixels,
        worst_rows=worst.rows,
        worst=worst.faces[0],
    )


def _matching_points(predicted: Scheme, labelled: Scheme) -> list[int] | None:
    """For each labelled point, its place among the predicted ones. None if the schemes differ."""
    places = {name: place for place, name in enumerate(predicted.names)}
    if places.keys() >= set(labelled.names):
        return [places[name] for name in labelled.names]
    if len(predicted) == len(labelled) and (is_anonymous(predicted) or is_anonymous(labelled)):
        return list(range(len(labelled)))
    return None


def _predictions(model: Predictor, samples: Sequence[Sample]) -> Iterator[tuple[np.ndarray, Faces]]:
    """Rows of `samples` with their predictions. A photo's faces go together, so that it is decoded once."""
    first_rows: dict[object, int] = {}
    by_photo = np.argsort([first_rows.setdefault(s.image, row) for row, s in enumerate(samples)], kind="stable")
    for start in range(0, len(samples), model.batch_size):
        rows = by_photo[start : start + model.batch_size]
        groups = groupby((samples[row] for row in rows), key=lambda sample: sample.image)
        boxes = {photo: np.array([sample.box for sample in group]) for photo, group in groups}
        yield rows, model.predict(list(boxes), boxes=list(boxes.values())).to_host()


def mask_scores(faces: Faces, row: int, sample: Sample) -> tuple[float, float, np.ndarray] | None:
    """IoU and boundary F1 over the whole photo, and the confusion table inside the box."""
    if sample.read_mask is None:
        return None
    guess = faces.mask(row) > 0.5
    truth = sample.read_mask(*guess.shape)
    x0, y0, x1, y1 = np.maximum(sample.box, 0).astype(int)
    tolerance = metrics.EDGE_TOLERANCE * float(np.sqrt(np.prod(sample.box[2:] - sample.box[:2], dtype=np.float64)))
    edge = metrics.boundary_f1(guess, truth, tolerance)
    return metrics.mask_iou(guess, truth), edge, metrics.confusion(guess[y0:y1, x0:x1], truth[y0:y1, x0:x1])


class _Worst:
    """The few worst faces so far, worst first."""

    def __init__(self) -> None:
        self.rows, self.badness = np.empty(0, np.intp), np.empty(0)
        self.faces: list[Faces] = []

    def add(self, rows: np.ndarray, faces: Faces, badness: np.ndarray) -> None:
        rows, badness = np.append(self.rows, rows), np.append(self.badness, badness)
        kept = np.argsort(-badness, kind="stable")[: min(WORST_KEPT, np.count_nonzero(~np.isnan(badness)))]
        self.rows, self.badness = rows[kept], badness[kept]
        self.faces = [Faces.concatenate([*self.faces, faces])[kept]]
