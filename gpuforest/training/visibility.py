"""Training the visibility stage, and calibrating it on the held-out faces."""

from dataclasses import dataclass

import numpy as np

from gpuforest.core.arrays import Array, to_host
from gpuforest.nets.array_layers import ArrayLayers
from gpuforest.nets.weights import SCALE
from gpuforest.stages.visibility import (
    VisibilityFeatures,
    VisibilitySettings,
    earlier_fit,
    score_network,
    visibility_network,
)
from gpuforest.training.augmentation import Examples
from gpuforest.training.corpus import Corpus, TrainingSample, draw, label_probabilities
from gpuforest.training.descent import descend
from gpuforest.training.job import Arrays, Job
from gpuforest.training.logistic import logistic_regression
from gpuforest.training.starts import fit_targets, in_chunks, non_faces, run_stages, start_as_in_use

BATCH = 64
PLAIN_EVERY = 3
CALIBRATION_COPIES = 4


@dataclass(frozen=True)
class Observed:
    """On the host: (N, L, K) features, (N, 2) earlier fit logits, (N, L) labels (-1 unknown), and (N,) fit targets."""

    features: np.ndarray
    earlier: np.ndarray
    labels: np.ndarray
    fits: np.ndarray


class VisibilityLabels:
    """(N, L) labels of a corpus's examples, from 0 for hidden to 1, or -1. `points` stand in where there are none."""

    def __init__(self, corpus: Corpus) -> None:
        self.jaw = corpus.scheme.regions.get("jaw", ())
        self.outlines = not any(face.mask is not None or face.flags.max() >= 0 for face in corpus.training)

    def __call__(self, examples: Examples, points: np.ndarray) -> np.ndarray:
        labels = examples.visibility(points, self.jaw, self.outlines)
        # On a face without labels only the pasted points are known, and all of those are hidden.
        labels[labels.max(axis=1) == 0] = -1
        return labels


def _observe(job: Job, faces: list[TrainingSample], name: str) -> Observed:
    features_of, labels_of = VisibilityFeatures(job.backend, job.corpus.mean_shape), VisibilityLabels(job.corpus)

    def observe(span: slice) -> tuple[np.ndarray, ...]:
        examples, batch = start_as_in_use(job, faces, name, span, PLAIN_EVERY)
        points = to_host(batch.points)
        fits = fit_targets(points, examples.points, examples.label_weights, examples.similarities)
        earlier = earlier_fit(batch, job.backend.xp)
        return to_host(features_of(batch)), to_host(earlier), labels_of(examples, points), fits

    return Observed(*map(np.concatenate, zip(*in_chunks(job, "Features", len(faces), observe), strict=True)))


def _observe_non_faces(job: Job, count: int) -> tuple[np.ndarray, ...]:
    features_of = VisibilityFeatures(job.backend, job.corpus.mean_shape)

    def observe(span: slice) -> tuple[np.ndarray, ...]:
        batch = run_stages(
            job, *non_faces(job, span.stop - span.start, job.face_size, job.random("others", span.start))
        )
        return to_host(features_of(batch)), to_host(earlier_fit(batch, job.backend.xp))

    return tuple(map(np.concatenate, zip(*in_chunks(job, "Non-faces", count, observe), strict=True)))


def platt(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The gain and offset that make log-odds fit 0/1 labels best, drawn gently toward no change."""
    features = np.c_[logits, np.ones(len(logits))]
    return logistic_regression(features, labels, np.array([1.0, 0.0]), precision=20).astype(np.float32)


def _train_visibility(job: Job, settings: VisibilitySettings, seen: Observed) -> Arrays:
    upload, learner = job.backend.upload, job.learner("visibility")
    features, labels = upload(seen.features), upload(seen.labels[..., None].astype(np.float32))

    def gradient_of(rows: Array) -> Array:
        return (job.backend.sigmoid(visibility_network(learner, features[rows])) - labels[rows]) * (labels[rows] >= 0)

    arrays = descend(learner, gradient_of, len(features), settings.epochs, BATCH, "Visibility", rate=0.01, decay=0.01)
    # The earlier stages are surer of the faces that they were trained on, so calibration needs others.
    faces = job.checking_faces()
    probabilities = label_probabilities(faces, flags=True)
    # People call a point hidden sooner than a mask does, so the faces that they gave points make up a second half.
    if (by_people := probabilities * [face.label_weights.max() == 1 for face in faces]).any():
        probabilities = (probabilities + by_people / by_people.sum()) / 2
    held = _observe(
        job,
        draw(faces, CALIBRATION_COPIES * len(faces), probabilities, job.random("calibration")),
        "calibration-faces",
    )
    ops = ArrayLayers.from_stored(job.backend, arrays)
    logits, known = to_host(visibility_network(ops, upload(held.features)))[..., 0], held.labels >= 0
    gain, offset = platt(logits[known], held.labels[known])
    return arrays | {
        "visible.weight" + SCALE: arrays["visible.weight" + SCALE] * gain,
        "visible.bias": arrays["visible.bias"] * gain + offset,
    }


def _train_scores(job: Job, settings: VisibilitySettings, seen: Observed) -> Arrays:
    upload, learner = job.backend.upload, job.learner("score")
    other_features, other_earlier = _observe_non_faces(job, len(seen.fits) // 4 + 1)
    features, earlier = upload(np.r_[seen.features, other_features]), upload(np.r_[seen.earlier, other_earlier])
    targets, weights = np.zeros((2, len(features), 2), np.float32)
    targets[: len(seen.fits)], weights[: len(seen.fits)], weights[:, 0] = (
        np.c_[np.ones(len(seen.fits)), seen.fits],
        1,
        1,
    )
    targets, weights = upload(targets), upload(weights)

    def gradient_of(rows: Array) -> Array:
        logits = earlier[rows] + score_network(learner, features[rows], earlier[rows])
        return (job.backend.sigmoid(logits) - targets[rows]) * weights[rows]

    return descend(learner, gradient_of, len(features), settings.epochs / 2, BATCH, "Scores", decay=0.5)


def train_visibility(job: Job, settings: VisibilitySettings) -> Arrays:
    if settings.method == "share":
        return {}
    # Faces that are drawn for their points bring the profiles.
    probabilities = (job.corpus.by_labels(flags=True) + job.corpus.by_points()) / 2
    seen = _observe(
        job,
        job.draw(settings.example_count(len(job.corpus.training)), probabilities, job.random("visibility-faces")),
        "visibility",
    )
    return _train_visibility(job, settings, seen) | _train_scores(job, settings, seen)
