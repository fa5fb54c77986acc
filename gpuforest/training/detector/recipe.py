"""The steps of the detector's training, each of which learns from what the ones before it let through."""

import logging
import zlib
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from gpuforest import __version__
from gpuforest.detect import Detector
from gpuforest.detect.cascade import Cascade
from gpuforest.detect.verifiers import CONFIRM, REVIEW, SCREEN, Architecture, Verifier
from gpuforest.io.model_files import read_model_file, write_model_file
from gpuforest.model import Model
from gpuforest.stages.files import PRETRAINED
from gpuforest.training.detector import STEPS
from gpuforest.training.detector.boosting import boost, face_windows, with_rejection_thresholds
from gpuforest.training.detector.calibration import calibrate
from gpuforest.training.detector.data import DetectorData, with_hard_faces_first
from gpuforest.training.detector.portraits import make_portraits
from gpuforest.training.detector.scenes import make_scenes
from gpuforest.training.detector.validation import held_out_sets, log_validation
from gpuforest.training.detector.verifiers import Lot, Schedule, VerifierTrainer
from gpuforest.training.job import Arrays, Job

logger = logging.getLogger(__name__)

SCREEN_SCHEDULE = Schedule(lots=4, steps=1100, batch=512, portraits=16_000, scenes=2500, by_height=False)
CONFIRM_SCHEDULE = Schedule(lots=9, steps=900, batch=256, portraits=11_000, scenes=2500, by_height=True)
REVIEW_SCHEDULE = Schedule(lots=8, steps=800, batch=256, portraits=11_000, scenes=2200, by_height=True, rate=2e-3)
LEAST_SCREENED, LEAST_CONFIRMED = -1.2, -3.0  # So low that the next network meets enough false alarms.
ONWARD_RATE = 2e-3


@dataclass(frozen=True)
class Recipe:
    """The defaults are the bundled detector's.

    rounds: the trees that each round of boosting adds, and the scenes in which it mines false alarms.
    windows: of faces, and again of false alarms, in each round. faces: the portraits that those are cut from.
    lost: the share of the faces' windows that each rejection threshold rejects while the networks learn. A face has
    several windows. pruned: the same in use, for each band of levels from the finest up.
    onward: each network goes on from its bundled weights, on other pictures, and most on the faces that it doubts.
    """

    rounds: tuple[tuple[int, int], ...] = ((8, 150), (24, 150), (64, 300), (96, 600), (128, 1000), (128, 1400))
    windows: int = 80_000
    faces: int = 36_000
    lost: float = 0.075
    pruned: tuple[float, ...] = (0.2, 0.11, 0.04)
    screen: Schedule = SCREEN_SCHEDULE
    confirm: Schedule = CONFIRM_SCHEDULE
    review: Schedule = REVIEW_SCHEDULE
    onward: bool = False


BUNDLED_RECIPE = Recipe()


class Trainer:
    def __init__(
        self, job: Job, data: DetectorData, held_out: DetectorData, recipe: Recipe, model: Callable[[], Model]
    ) -> None:
        # The pictures are drawn small and are relit, which is nearly harm enough.
        augmenter = copy(job.augmenter)
        augmenter.settings = replace(augmenter.settings, exposure=0.6, low_resolution=0.03, blur=0.08, noise=0.08)
        self.job, self.data, self.held_out = replace(job, augmenter=augmenter), data, held_out
        self.recipe, self.arrays, self.model = recipe, Arrays(), model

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
        return self._rejecting(self.recipe.lost)

    def pruning(self) -> Arrays:
        """It saves time, and loses few faces that the networks would pass."""
        return self._rejecting(self.recipe.pruned)

    def _rejecting(self, lost: float | Sequence[float]) -> Arrays:
        """From other pictures than the trees have seen."""
        job, name = self.job, "detector-rejection"
        portraits = make_portraits(job, self.data, self.recipe.screen.portraits, name)
        windows = face_windows(portraits, self.recipe.windows // 2, job.random(name))
        return with_rejection_thresholds(job.backend, self.arrays, windows, lost)

    def screen(self) -> Arrays:
        return self._verifier(SCREEN, self.recipe.screen, self.data, {})

    def confirm(self) -> Arrays:
        data = self._hard_faces_first() if self.recipe.onward else self.data
        return self._verifier(CONFIRM, self.recipe.confirm, data, {SCREEN: LEAST_SCREENED})

    def review(self) -> Arrays:
        """It goes on from the confirming network, on the faces and false alarms that leave that one in doubt."""
        before = {SCREEN: LEAST_SCREENED, CONFIRM: LEAST_CONFIRMED}
        return self._verifier(REVIEW, self.recipe.review, self._hard_faces_first(), before, CONFIRM)

    def _hard_faces_first(self) -> DetectorData:
        verifiers = [Verifier(self.job.backend, each, self.arrays) for each in (SCREEN, CONFIRM)]
        return with_hard_faces_first(self.data, verifiers)

    def calibration(self) -> Arrays:
        return calibrate(self.arrays, self.model(), held_out_sets(self.job, self.held_out))

    def _verifier(
        self,
        architecture: Architecture,
        schedule: Schedule,
        data: DetectorData,
        before: Mapping[Architecture, float],
        start: Architecture | None = None,
    ) -> Arrays:
        """before: the networks that a candidate meets first, and the least score with which it passes each."""
        job, cascade = self.job, Cascade(self.job.backend, self.arrays)
        verifiers = [(Verifier(job.backend, each, self.arrays), least) for each, least in before.items()]
        if self.recipe.onward:
            # The seed follows the weights, so that each further run draws new pictures.
            weights = b"".join(self.arrays[name].tobytes() for name in sorted(self.arrays))
            job = replace(job, seed=zlib.crc32(weights, job.seed))
            start, schedule = architecture, replace(schedule, rate=ONWARD_RATE)

        def lot(data: DetectorData, part: int, key: str | int) -> Lot:
            faces, scenes = (count // part + 1 for count in (schedule.portraits, schedule.scenes))
            portraits = make_portraits(job, data, faces, "detector-portraits", architecture.chain.name, key)
            parts = make_scenes(job, data, scenes, "detector-scenes", architecture.chain.name, key)
            in_portraits, in_parts = (cascade(each.pyramid, each.searched()) for each in (portraits, parts))
            passed = Lot(portraits, in_portraits, parts, in_parts)
            for verifier, least in verifiers:
                passed = passed.through(verifier, least)
            return passed

        checking = lot(self.held_out, 8, "check")
        trainer = VerifierTrainer(job, architecture, schedule, lambda number: lot(data, 1, number), checking)
        if start:
            trainer.start_from(start, self.arrays)
        trainer.fit()
        return trainer.stored()

    def run(self, first: str, earlier: Path) -> Arrays:
        """The steps before the `first` are taken from the `earlier` detector."""
        if first != STEPS[0] or self.recipe.onward:
            self.arrays |= read_model_file(earlier)[1]
            self.job = replace(
                self.job, folder=self.job.folder / f"detector-from-{first}{'-onward' * self.recipe.onward}"
            )
            self.job.folder.mkdir(exist_ok=True)
        for step in STEPS[STEPS.index(first) :]:
            name = f"detector-{step}"
            self.arrays |= self.job.saved(name) or self.job.save(name, getattr(self, step)())
        return self.arrays


def train_detector(
    job: Job,
    data: DetectorData,
    held_out: DetectorData,
    path: Path,
    model: Callable[[], Model],
    recipe: Recipe = BUNDLED_RECIPE,
    first: str = STEPS[0],
) -> None:
    """Write a detector to `path`, resuming from the job's checkpoints.

    model: gives the landmark model whose scores are calibrated with it, in the last step.
    first: the steps before it are taken from the bundled detector of the same name.
    """
    with job.backend.active():
        trainer = Trainer(job, data, held_out, recipe, model)
        arrays = trainer.run(first, PRETRAINED / path.name)
        write_model_file(path, {"written_by": __version__}, arrays)
        log_validation(Detector(job.backend, arrays), model(), held_out_sets(job, held_out))
