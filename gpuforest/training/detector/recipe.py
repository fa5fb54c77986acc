"""The steps of the detector's training, each of which learns from what the ones before it let through."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gpuforest import __version__
from gpuforest.core.arrays import to_host
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import box_similarities, similarity_boxes
from gpuforest.detect import Detector
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import Cascade
from gpuforest.detect.pyramid import Pyramid
from gpuforest.detect.verifiers import CONFIRM, SCREEN, Architecture, Verifier
from gpuforest.io.model_files import write_model_file
from gpuforest.stages.align import Align
from gpuforest.stages.base import FaceBatch
from gpuforest.training.detector.boosting import MINING_SIZE, boost, face_windows, with_rejection_thresholds
from gpuforest.training.detector.pictures import Portraits, Scenes, face_probabilities, make_portraits, make_scenes
from gpuforest.training.detector.verifiers import Source, train_verifier
from gpuforest.training.job import Arrays, Job
from gpuforest.training.starts import canvas, show

logger = logging.getLogger(__name__)

HELD_OUT = 5  # Every fifth photo without faces is kept for validation.
PORTRAIT_SIZE = 18  # The smallest thing that is looked for in a portrait.
LEAST_SCREENED = -4.0  # Lower than in use, so that the last network meets enough false alarms.


@dataclass(frozen=True)
class Recipe:
    """The defaults are the bundled detector's.

    rounds: the trees that each round of boosting adds, and the scenes in which it mines false alarms.
    windows: of faces, and again of false alarms, in each round.
    lost: the share of the faces' windows that each floor rejects. A face has several.
    portraits: for the trees, and for the networks. scenes: for the networks.
    steps, batches: of the screening network, and of the confirming one.
    """

    rounds: tuple[tuple[int, int], ...] = ((8, 300), (24, 300), (64, 400), (128, 1000), (192, 2000), (224, 3000))
    windows: int = 70_000
    lost: float = 0.04
    portraits: tuple[int, int] = (30_000, 60_000)
    scenes: int = 10_000
    steps: tuple[int, int] = (7000, 6000)
    batches: tuple[int, int] = (256, 128)


BUNDLED_RECIPE = Recipe()


class Trainer:
    def __init__(self, job: Job, recipe: Recipe) -> None:
        photos = job.corpus.backgrounds
        if len(photos) < 2:
            raise InputError("to train a detector, give a data set with photos that have no face")
        self.job, self.recipe, self.arrays = job, recipe, Arrays()
        self.backgrounds = [photo for number, photo in enumerate(photos) if number % HELD_OUT]

    def _portraits(self, count: int, name: str) -> Portraits:
        corpus = self.job.corpus
        faces = self.job.draw(count, face_probabilities(corpus.training, corpus.mean_shape), self.job.random(name))
        return make_portraits(self.job, faces, name)

    @cached_property
    def portraits(self) -> Portraits:
        """Other ones than the trees have seen."""
        return self._portraits(self.recipe.portraits[1], "detector-portraits")

    @cached_property
    def scenes(self) -> Scenes:
        return make_scenes(self.job, self.backgrounds, self.recipe.scenes, "detector-scenes")

    @cached_property
    def proposed(self) -> tuple[Candidates, Candidates]:
        """The cascade's candidates in the portraits and in the scenes."""
        cascade = Cascade(self.job.backend, self.arrays)
        return cascade(self.portraits.pyramid, PORTRAIT_SIZE), cascade(self.scenes.pyramid, MINING_SIZE)

    def trees(self) -> Arrays:
        job, recipe, arrays, portraits = self.job, self.recipe, None, None
        for number, (trees, count) in enumerate(recipe.rounds):
            name = f"detector-trees-{number}"
            if (grown := job.saved(name)) is None:
                portraits = portraits or self._portraits(recipe.portraits[0], "detector-windows")
                scenes = make_scenes(job, self.backgrounds, count, name)
                grown = job.save(name, boost(job, arrays, portraits, scenes, trees, recipe.windows))
            arrays = grown
        assert arrays
        return arrays

    def rejection_thresholds(self) -> Arrays:
        windows = face_windows(self.portraits, self.recipe.windows // 2, self.job.random("detector-floors"))
        return with_rejection_thresholds(self.job.backend, self.arrays, windows, self.recipe.lost)

    def screen(self) -> Arrays:
        return self._verifier(SCREEN, *self.proposed, self.recipe.steps[0], self.recipe.batches[0])

    def confirm(self) -> Arrays:
        screen = Verifier(self.job.backend, SCREEN, self.arrays)
        screened = map(screen, (self.portraits.pyramid, self.scenes.pyramid), self.proposed)
        in_portraits, in_scenes = (found[found.scores > LEAST_SCREENED] for found in screened)
        return self._verifier(CONFIRM, in_portraits, in_scenes, self.recipe.steps[1], self.recipe.batches[1])

    def _verifier(
        self, architecture: Architecture, in_portraits: Candidates, in_scenes: Candidates, steps: int, batch: int
    ) -> Arrays:
        """Each face counts alike, and a false alarm counts more the better it fooled the step before."""
        portraits, scenes = self.portraits, self.scenes
        found = in_portraits[portraits.on_face(in_portraits)]
        faces = Source(portraits.pyramid, found, 1 / np.bincount(found.image_index)[found.image_index], batch * 7 // 16)
        others = [
            Source(pyramid, false, 1 / np.sqrt(np.argsort(np.argsort(-false.scores)) + len(false) / 50), share)
            for pyramid, false, share in (
                (portraits.pyramid, in_portraits[portraits.on_detail(in_portraits)], batch // 8),
                (scenes.pyramid, scenes.false_alarms(in_scenes), batch * 7 // 16),
            )
        ]
        logger.info(
            "%s: %d faces and %d false alarms", architecture.name, len(found), sum(len(s.found) for s in others)
        )
        return train_verifier(self.job, architecture, portraits, faces, others, steps)

    def run(self) -> Arrays:
        steps: list[Callable[[], Arrays]] = [self.trees, self.rejection_thresholds, self.screen, self.confirm]
        for step in steps:
            name = f"detector-{step.__name__}"
            self.arrays |= self.job.saved(name) or self.job.save(name, step())
        return self.arrays

    def validate(self, align: Align) -> None:
        job, detector = self.job, Detector(self.job.backend, self.arrays)
        for kind, plain in (("plain", True), ("augmented", False)):
            portraits = make_portraits(job, job.checking_faces(), "detector-check", plain)
            found = detector.find(portraits.pyramid, MINING_SIZE)
            recall = len(np.unique(found.image_index[portraits.on_face(found)])) / len(portraits.similarities)
            logger.info("Detector: finds %.1f%% of the %s validation faces", 100 * recall, kind)
        self._compare_starts(detector, align)
        held_out = job.corpus.backgrounds[::HELD_OUT]
        scenes = make_scenes(job, held_out, 10 * len(held_out), "detector-check-scenes")
        false = scenes.false_alarms(detector.find(scenes.pyramid, MINING_SIZE))
        logger.info("Detector: %d false alarms in %d parts of held-out scenes", len(false), scenes.pyramid.count)

    def _compare_starts(self, detector: Detector, align: Align) -> None:
        """The points' error from the detector's boxes should be about that from the data's own."""
        job, crop = self.job, canvas(self.job.face_size)
        examples = show(job, job.checking_faces(), crop, job.random("detector-starts"), plain=True)
        views = job.view(examples.images)
        portraits = Portraits(Pyramid(job.backend, views, crop.size, crop.size), examples.similarities)
        found = detector.find(portraits.pyramid, crop.face / 2)
        found = found[portraits.on_face(found)]
        rows = found.image_index
        starts = {
            "the data's": examples.boxes[rows],
            "the detector's": box_similarities(similarity_boxes(found.similarities)),
        }
        for name, similarities in starts.items() if len(rows) else ():
            faces = FaceBatch(views[job.backend.upload(rows)], job.backend.upload(similarities))
            align.apply(faces)
            errors = np.abs(to_host(faces.points) - examples.points[rows]) / np.abs(examples.similarities[rows, :1])
            error = np.average(errors, weights=examples.label_weights[rows])
            logger.info("Detector: from %s boxes, the points' error is %.2f%% of the face", name, 100 * error)


def train_detector(job: Job, align: Align, path: Path, recipe: Recipe = BUNDLED_RECIPE) -> None:
    """Write a detector to `path`, resuming from the job's checkpoints. `align` only serves to validate it."""
    with job.backend.active():
        trainer = Trainer(job, recipe)
        write_model_file(path, {"written_by": __version__}, trainer.run())
        trainer.validate(align)
