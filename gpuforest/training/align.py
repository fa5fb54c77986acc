"""Training the align stage, one round after another."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from gpuforest.backend import Views
from gpuforest.core.arrays import Array, as_pairs, to_host
from gpuforest.core.geometry import to_face
from gpuforest.stages.align import Align, AlignSettings, Estimate, Reading, fit_network, round_network
from gpuforest.stages.base import FaceBatch
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.descent import descend
from gpuforest.training.eyelids import eyes_of
from gpuforest.training.job import Arrays, Job
from gpuforest.training.point_loss import lid_gaps, point_gradient, shut_eyes
from gpuforest.training.starts import (
    box_starts,
    canvas,
    fit_targets,
    in_chunks,
    non_faces,
    show,
)
from gpuforest.training.visibility import VisibilityLabels

logger = logging.getLogger(__name__)
BATCH = 512
BORROWED_SHARE = 0.25
VISIBILITY_WEIGHT = 8.0  # Of all the points together, where each score weighs 1.


@dataclass(frozen=True)
class Pool:
    """Augmented grey images on the device, with their labels on the host."""

    views: Views
    points: np.ndarray
    label_weights: np.ndarray
    similarities: np.ndarray
    boxes: np.ndarray
    visibility: np.ndarray


def to_grey(images: np.ndarray) -> np.ndarray:
    rows = images.reshape(-1, *images.shape[2:])
    return cv2.transform(rows, np.array([[0.25, 0.5, 0.25]])).reshape(images.shape[:3])


def make_pool(job: Job, faces: list[TrainingSample], face_size: int, name: str, plain: bool = False) -> Pool:
    crop, labels_of = canvas(face_size), VisibilityLabels(job.corpus)
    images = np.empty((len(faces), crop.size, crop.size), np.uint8)

    def augment(span: slice) -> tuple[np.ndarray, ...]:
        examples = show(job, faces[span], crop, job.random(name, span.start), plain)
        images[span] = to_grey(examples.images)
        visibility = labels_of(examples, examples.points)
        return examples.points, examples.label_weights, examples.similarities, examples.boxes, visibility

    labels = zip(*in_chunks(job, "Augmenting", len(faces), augment), strict=True)
    return Pool(job.view(images), *map(np.concatenate, labels))


class Trainer:
    def __init__(self, job: Job, settings: AlignSettings) -> None:
        self.job, self.settings, self.backend, self.xp = job, settings, job.backend, job.backend.xp
        self.arrays: Arrays = {"mean_shape": job.corpus.mean_shape}
        self.face_size = min(job.face_size, max(settings.face_sizes))
        self.pools: dict[int, Pool] = {}

    def _pool(self, number: int) -> Pool:
        """The pictures of a round. The scores learn from those of the last."""
        job, rounds = self.job, len(self.settings.face_sizes)
        index = min(number, rounds - 1) * self.settings.pools // rounds
        if index not in self.pools:
            self.pools.clear()
            count = self.settings.example_count(len(job.corpus.training))
            faces = job.draw(count, job.corpus.by_points(), job.random("align-faces", index))
            self.pools[index] = make_pool(job, faces, self.face_size, f"align-pool-{index}")
        return self.pools[index]

    def _stage(self) -> Align:
        return Align(self.settings, self.arrays, self.job.corpus.scheme, self.backend)

    def _estimate(self, views: Views, starts: np.ndarray, rounds: int) -> Estimate:
        """After the first rounds, on the host."""
        stage, similarities = self._stage(), self.backend.upload(starts)

        def run(span: slice) -> Estimate:
            return stage.run_rounds(views[span], similarities[span], rounds)[0]

        parts = in_chunks(self.job, "Aligning", len(starts), run, self.backend.chunk(stage.face_bytes))
        return Estimate(*(to_host(self.xp.concatenate(part)) for part in zip(*parts, strict=True)))

    def _table(self, count: int, read: Callable[[slice], Reading]) -> Reading:
        """The readings of all faces, with the features as bytes."""
        features = self.xp.empty((count, *read(slice(0, 1)).features.shape[1:]), np.uint8)

        def store(span: slice) -> Array:
            reading = read(span)
            features[span] = reading.features.astype(np.uint8)
            return reading.shape

        size = self.backend.chunk(Align.face_bytes)
        return Reading(features, self.xp.concatenate(in_chunks(self.job, "Reading", count, store, size)))

    def _starts(self, pool: Pool, rows: np.ndarray, views: Views, number: int) -> Estimate:
        """Where a round finds these rows of the pool."""
        random, truth = self.job.random("align-starts", number), pool.similarities[rows]
        estimate = self._estimate(views, box_starts(self.job, truth, pool.boxes[rows], random), number)
        if not number:
            return estimate
        # Earlier rounds have seen these faces, and do too well on them. Another face's error is a fairer start.
        errors = (estimate.points() - pool.points[rows]) / truth[:, :1] * (pool.label_weights[rows] > 0)
        borrowed = errors[random.permutation(len(rows))] * (random.random((len(rows), 1)) < BORROWED_SHARE)
        estimate = estimate._replace(units=estimate.units + borrowed * (truth / estimate.similarities[:, :1])[:, :1])
        return estimate.upright(to_host(self._stage().fitter)) if self.settings.crops_anew(number) else estimate

    def _round(self, pool: Pool, number: int) -> Arrays:
        job, xp, upload, reader = self.job, self.xp, self.backend.upload, self._stage().readers[number]
        rows = np.repeat(np.arange(len(pool.points)), self.settings.starts)
        views = pool.views[upload(rows)]
        similarities, units = map(upload, self._starts(pool, rows, views, number))
        features, shapes = self._table(
            len(rows), lambda span: reader.read(reader.planes(views[span], similarities[span]), units[span])
        )
        steps = as_pairs((to_face(similarities, upload(pool.points[rows])) - units) / reader.step)
        label_weights, learner = upload(pool.label_weights[rows][..., None]), job.learner(f"round{number}")
        eyes, last = eyes_of(job.corpus.scheme), number == len(self.settings.face_sizes) - 1
        gaps, owners = lid_gaps(eyes, job.corpus.mean_shape)
        shut = (
            shut_eyes(eyes, pool.points, pool.similarities) if last else np.zeros((len(pool.points), len(eyes)), bool)
        )
        gaps, shut = upload(gaps), upload(shut[rows][:, owners])

        def gradient_of(batch: Array) -> Array:
            reading = Reading(learner.centred(features[batch]), shapes[batch])
            misses = round_network(learner, self.settings, number, reading).reshape(len(batch), -1, 2) - steps[batch]
            return point_gradient(misses, label_weights[batch], gaps, shut[batch], xp).reshape(len(batch), -1)

        return descend(learner, gradient_of, len(rows), self.settings.epochs, BATCH, f"Fitting round {number + 1}")

    def _fit_readings(self, views: Views, starts: np.ndarray) -> tuple[Reading, np.ndarray]:
        """What the scores are read from after all rounds, and the (N, L) points."""
        stage, similarities = self._stage(), self.backend.upload(starts)
        points = self.xp.empty((len(starts), len(stage.scheme)), np.complex64)

        def read(span: slice) -> Reading:
            faces = FaceBatch(views[span], similarities[span])
            reading = stage.fit_points(faces)
            points[span] = faces.points
            return reading

        return self._table(len(starts), read), to_host(points)

    def _visibility(self, pool: Pool, reading: Reading) -> np.ndarray:
        """(N, L) labels. Where the data has none, a stage that is adapted keeps its own, which later stages rely on."""
        job, start = self.job, self.job.start
        if not (isinstance(start, Align) and VisibilityLabels(job.corpus).outlines):
            return pool.visibility

        def own(span: slice) -> np.ndarray:
            (logits,) = start.fit(reading.features[span].astype(np.float32), reading.shape[span])
            return to_host(self.backend.sigmoid(logits[:, 2:]))

        return np.concatenate(in_chunks(job, "Labelling", len(pool.points), own))

    def _fit(self, pool: Pool) -> Arrays:
        """Learn to tell faces from other things, and good fits from poor ones. Some boxes are made to fail."""
        job, random = self.job, self.job.random("align-fit")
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
            np.concatenate, zip(*in_chunks(job, "Non-faces", count // 4 + 1, backgrounds), strict=True)
        )
        reading, fitted = self._fit_readings(pool.views, starts)
        other_reading, _ = self._fit_readings(job.view(others), middles)
        targets, weights = np.zeros((2, count + len(middles), 2), np.float32)
        targets[:count, 1] = fit_targets(fitted, pool.points, pool.label_weights, pool.similarities)
        lost = np.abs(to_face(pool.similarities, fitted) - to_face(pool.similarities, pool.points)).mean(axis=1) > 0.2
        targets[:count, 0], weights[:, 0], weights[:count, 1] = 1, 1, 1
        weights[:count, 0] = ~lost
        if self.settings.visibility:
            labels = np.pad(self._visibility(pool, reading), [(0, len(middles)), (0, 0)], constant_values=-1)
            labels[:count][lost] = -1
            share = np.float32(VISIBILITY_WEIGHT / labels.shape[1])
            targets, weights = np.c_[targets, labels], np.c_[weights, share * (labels >= 0)]
        features, shapes = (self.xp.concatenate(pair) for pair in zip(reading, other_reading, strict=True))
        targets, weights, learner = (
            self.backend.upload(targets),
            self.backend.upload(weights),
            job.learner("fit"),
        )

        def gradient_of(batch: Array) -> Array:
            logits = fit_network(learner, self.settings, Reading(learner.centred(features[batch]), shapes[batch]))
            return (job.backend.sigmoid(logits) - targets[batch]) * weights[batch]

        return descend(learner, gradient_of, len(targets), self.settings.epochs, BATCH // 2, "Scores", decay=0.3)

    def run(self) -> Arrays:
        job = self.job
        checks = make_pool(job, job.checking_faces(), self.face_size, "align-check", plain=True)
        for number in range(len(self.settings.face_sizes) + 1):
            is_round = number < len(self.settings.face_sizes)
            if (weights := job.saved(f"align-{number}")) is None:
                weights = self._round(self._pool(number), number) if is_round else self._fit(self._pool(number))
                job.save(f"align-{number}", weights)
            self.arrays |= weights
            if is_round:
                errors = np.abs(self._estimate(checks.views, checks.boxes, number + 1).points() - checks.points)
                error = np.average(errors / np.abs(checks.similarities[:, :1]), weights=checks.label_weights)
                logger.info("Align round %d: %s error %.2f%% of the face", number + 1, job.checking_name, 100 * error)
        return self.arrays


def train_align(job: Job, settings: AlignSettings) -> Arrays:
    return Trainer(job, settings).run()
