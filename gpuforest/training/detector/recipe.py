"""The steps of the detector's training, each of which learns from what the ones before it let through."""

import logging
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from gpuforest import __version__
from gpuforest.detect import Detector
from gpuforest.detect.cascade import Cascade
from gpuforest.detect.verifiers import CONFIRM, SCREEN, Architecture, Verifier
from gpuforest.io.model_files import write_model_file
from gpuforest.training.detector.boosting import boost, face_windows, with_rejection_thresholds
from gpuforest.training.detector.data import DetectorData
from gpuforest.training.detector.portraits import make_portraits
from gpuforest.training.detector.scenes import make_scenes
from gpuforest.training.detector.validation import log_validation
from gpuforest.training.detector.verifiers import Lot, Schedule, VerifierTrainer
from gpuforest.training.job import Arrays, Job

logger = logging.getLogger(__name__)

SCREEN_SCHEDULE = Schedule(lots=4, steps=1100, batch=512, portraits=16_000, scenes=2500, by_height=False)
CONFIRM_SCHEDULE = Schedule(lots=9, steps=900, batch=256, portraits=11_000, scenes=2500, by_height=True)
LEAST_SCREENED = -1.2  # Lower than in use, so that the last network meets enough false alarms.


@dataclass(frozen=True)
class Recipe:
    """The defaults are the bundled detector's.

    rounds: the trees that each round of boosting adds, and the scenes in which it mines false alarms.
    windows: of faces, and again of false alarms, in each round. faces: the portraits that those are cut from.
    lost: the share of the faces' windows that each rejection threshold rejects: while the networks learn, and in
    use. A face has several windows.
    """

    rounds: tuple[tuple[int, int], ...] = ((8, 150), (24, 150), (64, 300), (96, 600), (128, 1000), (128, 1400))
    windows: int = 80_000
    faces: int = 36_000
    lost: tuple[float, float] = (0.075, 0.11)
    screen: Schedule = SCREEN_SCHEDULE
    confirm: Schedule = CONFIRM_SCHEDULE


BUNDLED_RECIPE = Recipe()


class Trainer:
    def __init__(self, job: Job, data: DetectorData, held_out: DetectorData, recipe: Recipe) -> None:
        # The pictures are drawn small and are relit, which is nearly harm enough.
        augmenter = copy(job.augmenter)
        augmenter.settings = replace(augmenter.settings, exposure=0.6, low_resolution=0.03, blur=0.08, noise=0.08)
        self.job, self.data, self.held_out = replace(job, augmenter=augmenter), data, held_out
        self.recipe, self.arrays = recipe, Arrays()

    def trees(self) -> Arrays:
        job, recipe, arrays, portraits = self.job, self.recipe, None, None
        for number, (trees, count) in enumerate(recipe.rounds):
            name = f"detector-trees-{number}"
            if (grown := job.saved(name)) is None:
                portraits = portraits or make_portraits(job, self.data, recipe.faces, "detector-windows")
                scenes = make_scenes(job, self.data, count, name)
                grown = job.save(name, boost(job, arrays, portraits, scenes, trees, recipe.windows))
            arrays = grown
        assert arrays
        return arrays

    def rejection_thresholds(self) -> Arrays:
        return self._rejecting(self.recipe.lost[0])

    def pruning(self) -> Arrays:
        """It saves time, and loses few faces that the networks would pass."""
        return self._rejecting(self.recipe.lost[1])

    def _rejecting(self, lost: float) -> Arrays:
        """From other pictures than the trees have seen."""
        job, name = self.job, "detector-rejection"
        portraits = make_portraits(job, self.data, self.recipe.screen.portraits, name)
        windows = face_windows(portraits, self.recipe.windows // 2, job.random(name))
        return with_rejection_thresholds(job.backend, self.arrays, windows, lost)

    def screen(self) -> Arrays:
        return self._verifier(SCREEN, self.recipe.screen, lambda lot: lot)

    def confirm(self) -> Arrays:
        screen = Verifier(self.job.backend, SCREEN, self.arrays)
        return self._verifier(CONFIRM, self.recipe.confirm, lambda lot: lot.through(screen, LEAST_SCREENED))

    def _verifier(self, architecture: Architecture, schedule: Schedule, sift: Callable[[Lot], Lot]) -> Arrays:
        job, cascade = self.job, Cascade(self.job.backend, self.arrays)

        def lot(data: DetectorData, part: int, key: str | int) -> Lot:
            faces, scenes = (count // part + 1 for count in (schedule.portraits, schedule.scenes))
            portraits = make_portraits(job, data, faces, "detector-portraits", architecture.chain.name, key)
            parts = make_scenes(job, data, scenes, "detector-scenes", architecture.chain.name, key)
            in_portraits, in_parts = (cascade(each.pyramid, each.searched()) for each in (portraits, parts))
            return sift(Lot(portraits, in_portraits, parts, in_parts))

        checking = lot(self.held_out, 8, "check")
        trainer = VerifierTrainer(job, architecture, schedule, lambda number: lot(self.data, 1, number), checking)
        trainer.fit()
        return trainer.stored()

    def run(self) -> Arrays:
        steps: list[Callable[[], Arrays]] = [
            self.trees,
            self.rejection_thresholds,
            self.screen,
            self.confirm,
            self.pruning,
        ]
        for step in steps:
            name = f"detector-{step.__name__}"
            self.arrays |= self.job.saved(name) or self.job.save(name, step())
        return self.arrays


def train_detector(
    job: Job, data: DetectorData, held_out: DetectorData, path: Path, recipe: Recipe = BUNDLED_RECIPE
) -> None:
    """Write a detector to `path`, resuming from the job's checkpoints."""
    with job.backend.active():
        arrays = Trainer(job, data, held_out, recipe).run()
        write_model_file(path, {"written_by": __version__}, arrays)
        log_validation(Detector(job.backend, arrays), held_out)
