"""Training the align stage, one round after another."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from gpuforest.backend import Views
from gpuforest.core.arrays import Array, present, to_host
from gpuforest.core.geometry import rounded_product, to_face
from gpuforest.stages.align import Align, AlignSettings, Reader, Reading, fit_network, round_network
from gpuforest.stages.base import FaceBatch
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.descent import Learner, descend
from gpuforest.training.job import Arrays, Job
from gpuforest.training.starts import (
    box_starts,
    canvas,
    fit_targets,
    in_chunks,
    non_faces,
    show,
)

logger = logging.getLogger(__name__)
BATCH = 512
BORROWED_SHARE = 0.25


@dataclass(frozen=True)
class Pool:
    """Augmented grey images on the device, with their labels on the host."""

    views: Views
    points: np.ndarray
    label_weights: np.ndarray
    similarities: np.ndarray
    boxes: np.ndarray


def to_grey(images: np.ndarray) -> np.ndarray:
    rows = images.reshape(-1, *images.shape[2:])
    return cv2.transform(rows, np.array([[0.25, 0.5, 0.25]])).reshape(images.shape[:3])


def make_pool(job: Job, faces: list[TrainingSample], face_size: int, name: str, plain: bool = False) -> Pool:
    crop = canvas(face_size)
    images = np.empty((len(faces), crop.size, crop.size), np.uint8)

    def augment(span: slice) -> tuple[np.ndarray, ...]:
        examples = show(job, faces[span], crop, job.random(name, span.start), plain)
        images[span] = to_grey(examples.images)
        return examples.points, examples.label_weights, examples.similarities, examples.boxes

    labels = zip(*in_chunks(job, "Augmenting", len(faces), augment), strict=True)
    return Pool(job.view(images), *map(np.concatenate, labels))


def learn_steps(
    job: Job, name: str, network: Callable[[Learner, Reading], Array], tables: Iterable[Array], epochs: float
) -> Arrays:
    """Fit a network by mean point distance. `tables` are a reading's two arrays, the true steps and weights."""
    (features, shapes, steps, label_weights), learner = tables, job.learner(name)

    def gradient_of(rows: Array) -> Array:
        outputs = network(learner, Reading(learner.centred(features[rows]), shapes[rows]))
        misses = outputs.reshape(len(rows), -1, 2) - steps[rows]
        lengths = job.backend.xp.sqrt(misses[..., 0] ** 2 + misses[..., 1] ** 2 + 0.01)
        return (misses * (label_weights[rows] / lengths)[..., None]).reshape(len(rows), -1)

    return descend(learner, gradient_of, len(steps), epochs, BATCH, f"Fitting {name}")


class Trainer:
    def __init__(self, job: Job, settings: AlignSettings) -> None:
        self.job, self.settings, self.backend, self.xp = job, settings, job.backend, job.backend.xp
        self.arrays: Arrays = {"mean_shape": job.corpus.mean_shape}
        self.face_size = min(job.face_size, max(settings.face_sizes))
        count = settings.example_count(len(job.corpus.training))
        self.faces = job.draw(count, job.corpus.by_points(), job.random("align-faces"))

    def _stage(self) -> Align:
        return Align(self.settings, self.arrays, self.job.corpus.scheme, self.backend)

    def _fitted(self, views: Views, starts: np.ndarray, rounds: int) -> np.ndarray:
        """(N, L) points after the first rounds."""
        stage, similarities = self._stage(), self.backend.upload(starts)

        def run(span: slice) -> Array:
            faces = FaceBatch(views[span], similarities[span])
            stage.run_rounds(faces, rounds)
            return present(faces.points)

        size = self.backend.chunk(stage.face_bytes)
        return to_host(self.xp.concatenate(in_chunks(self.job, "Aligning", len(starts), run, size)))

    def _read(self, reader: Reader, views: Views, similarities: np.ndarray, points: np.ndarray) -> Reading:
        """The features are kept as bytes."""
        on_device = [self.backend.upload(array) for array in (similarities, points)]
        first = reader(views[:1], *(array[:1] for array in on_device))
        features = self.xp.empty((len(similarities), *first.features.shape[1:]), np.uint8)

        def read(span: slice) -> Array:
            reading = reader(views[span], *(array[span] for array in on_device))
            features[span] = reading.features.astype(np.uint8)
            return reading.shape

        size = self.backend.chunk(Align.face_bytes)
        return Reading(features, self.xp.concatenate(in_chunks(self.job, "Reading", len(similarities), read, size)))

    def _round(self, pool: Pool, number: int) -> Arrays:
        job, stage, random = self.job, self._stage(), self.job.random("align-starts", number)
        rows = np.repeat(np.arange(len(pool.points)), self.settings.starts)
        views, truth, true_similarities = (
            pool.views[self.backend.upload(rows)],
            pool.points[rows],
            pool.similarities[rows],
        )
        similarities = box_starts(job, true_similarities, pool.boxes[rows], random)
        points = self._fitted(views, similarities, number)
        if number:
            # Earlier rounds have seen these faces, and do too well on them. Another face's error is a fairer start.
            errors = (points - truth) / true_similarities[:, :1] * (pool.label_weights[rows] > 0)
            borrowed = random.random((len(rows), 1)) < BORROWED_SHARE
            points = points + borrowed * errors[random.permutation(len(rows))] * true_similarities[:, :1]
            similarities = rounded_product(points, to_host(stage.fitter))
        reader = stage.readers[number]
        reading = self._read(reader, views, similarities, points)
        steps = reader.steps_to(*map(self.backend.upload, (similarities, points, truth)))
        tables = (reading.features, reading.shape, steps, self.backend.upload(pool.label_weights[rows]))

        def network(ops: Learner, inputs: Reading) -> Array:
            return round_network(ops, self.settings, number, inputs)

        return learn_steps(job, f"round{number}", network, tables, self.settings.epochs)

    def _fit(self, pool: Pool) -> Arrays:
        """Learn to tell faces from other things, and good fits from poor ones. Some boxes are made to fail."""
        job, stage, random = self.job, self._stage(), self.job.random("align-fit")
        count = len(pool.points)
        starts = box_starts(job, pool.similarities, pool.boxes, random)
        starts = np.where(
            random.random((count, 1)) < 0.3, compose(starts, jitter(random, count, 0.15, 0.2, 25)), starts
        )

        def backgrounds(span: slice) -> tuple[np.ndarray, np.ndarray]:
            images, similarities = non_faces(
                job, span.stop - span.start, self.face_size, job.random("non-faces", span.start)
            )
            return to_grey(images), similarities

        others, middles = map(
            np.concatenate, zip(*in_chunks(job, "Non-faces", count // 2 + 1, backgrounds), strict=True)
        )
        readings, fitted = [], []
        for views, similarities in ((pool.views, starts), (job.view(others), middles)):
            fitted.append(self._fitted(views, similarities, len(stage.readers)))
            ends = rounded_product(fitted[-1], to_host(stage.fitter))
            readings.append(self._read(stage.fit_reader, views, ends, fitted[-1]))
        targets, weights = np.zeros((2, count + len(middles), 2), np.float32)
        targets[:count, 1] = fit_targets(fitted[0], pool.points, pool.label_weights, pool.similarities)
        lost = (
            np.abs(to_face(pool.similarities, fitted[0]) - to_face(pool.similarities, pool.points)).mean(axis=1) > 0.2
        )
        targets[:count, 0], weights[:, 0], weights[:count, 1] = 1, 1, 1
        weights[:count, 0] = ~lost
        features = self.xp.concatenate([reading.features for reading in readings])
        shapes = self.xp.concatenate([reading.shape for reading in readings])
        targets, weights, learner = (
            self.backend.upload(targets),
            self.backend.upload(weights),
            job.learner("fit"),
        )

        def gradient_of(batch: Array) -> Array:
            logits = fit_network(learner, self.settings, Reading(learner.centred(features[batch]), shapes[batch]))
            return (job.backend.sigmoid(logits) - targets[batch]) * weights[batch]

        return descend(learner, gradient_of, len(targets), self.settings.epochs / 2, BATCH // 2, "Scores", decay=0.5)

    def run(self) -> Arrays:
        job, pool = self.job, None
        checks = make_pool(job, job.checking_faces(), self.face_size, "align-check", plain=True)
        for number in range(len(self.settings.face_sizes) + 1):
            is_round = number < len(self.settings.face_sizes)
            if (weights := job.saved(f"align-{number}")) is None:
                pool = pool or make_pool(job, self.faces, self.face_size, "align-pool")
                weights = job.save(f"align-{number}", self._round(pool, number) if is_round else self._fit(pool))
            self.arrays |= weights
            if is_round:
                errors = np.abs(self._fitted(checks.views, checks.boxes, number + 1) - checks.points)
                error = np.average(errors / np.abs(checks.similarities[:, :1]), weights=checks.label_weights)
                logger.info("Align round %d: %s error %.2f%% of the face", number + 1, job.checking_name, 100 * error)
        return self.arrays


def train_align(job: Job, settings: AlignSettings) -> Arrays:
    return Trainer(job, settings).run()
