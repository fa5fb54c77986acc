"""The steps from the open sources to `open` and its detector."""

import logging
import zlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuforest import __version__
from gpuforest.backend import get_backend
from gpuforest.core.errors import InputError
from gpuforest.core.progress import progress
from gpuforest.core.schemes import IBUG68
from gpuforest.core.terms import OPEN_SOURCES, RESEARCH_ONLY
from gpuforest.io.datasets import Background, read_boxed_faces, read_dataset
from gpuforest.io.images import read_image
from gpuforest.model import SAME_BOX, Model, load
from gpuforest.stages.files import OPEN, OPEN_DETECTOR, PRETRAINED, write_stages
from gpuforest.training.augmentation import Augmenter
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import Corpus, TrainingSample
from gpuforest.training.detector import STEPS
from gpuforest.training.detector.data import DetectorData, Face, Photo
from gpuforest.training.job import Job
from gpuforest.training.occluders import Random, read_cut_outs
from gpuforest.training.open_model.clutter import Clutter, crowd
from gpuforest.training.open_model.cut_outs import drawn_cut_outs
from gpuforest.training.open_model.faces import labelled_faces
from gpuforest.training.open_model.guard import only_open_sources
from gpuforest.training.open_model.surroundings import Figure, surrounded
from gpuforest.training.open_model.teacher import mediapipe_labels
from gpuforest.training.posed_faces import Face3d
from gpuforest.training.run import clear_checkpoints
from gpuforest.training.settings import Settings
from gpuforest.training.stages import train_stage

if TYPE_CHECKING:
    from gpuforest.training.detector.recipe import Recipe as DetectorRecipe

logger = logging.getLogger(__name__)

OWN_RUN = (
    *("preset=accurate", "data.validation=0.04", "augment.occlusion=0.6", "augment.grey=0.3"),
    *("locate.epochs=1000", "locate.max_steps=7000"),
    *("glomface.batch=48", "glomface.epochs=1000", "glomface.max_steps=7000"),
)
HELD_OUT_SCENES = 5  # One in this many.
TIGHT_EVERY = 8  # One portrait in this many stays as it is, since users pass such crops too.
DETECTOR_SHARES = {"surrounded": 0.75, "tight": 0.25}
HEAPS, CROWDS, REAL_SHARE = 0.1, 4, 0.4  # Heaps for each portrait; crowds for each scene; real scenes among all.
USUAL_PORTRAITS = 9000


@dataclass(frozen=True)
class OpenRecipe:
    """labels: a file that keeps MediaPipe's labels between runs. mediapipe: a Python that has it.

    init: an earlier `open`, which the networks go on from.
    """

    data: Path
    output: Path
    device: str = "auto"
    overrides: Sequence[str] = ()
    labels: Path | None = None
    mediapipe: Path | None = None
    detector_from: str = STEPS[0]
    init: str | None = None
    detector: "DetectorRecipe | None" = None


class Side(NamedTuple):
    """What is trained on, or what is held out. The figures are the portraits, in drawn surroundings."""

    portraits: list[TrainingSample]
    figures: list[Figure]
    backgrounds: list[Background]
    scenes: list[np.ndarray]

    def labelled(self) -> list[TrainingSample]:
        pairs = enumerate(zip(self.portraits, self.figures, strict=True), 1)
        faces = (figure.face if number % TIGHT_EVERY else portrait for number, (portrait, figure) in pairs)
        return [face for face in faces if face.mask is not None]


def _sides(recipe: OpenRecipe, settings: Settings, work: Path) -> tuple[Side, Side, np.ndarray]:
    """And the mean shape."""
    paths = [sample.image for sample in read_boxed_faces(recipe.data / "fairface/train.json")]
    photos = np.array([*map(read_image, paths)])
    labels = mediapipe_labels(photos, recipe.labels or work / "mediapipe.npz", recipe.mediapipe)
    face3d = Face3d.read(recipe.data / "face3d/ict68.npz").mean
    faces, mean = labelled_faces(photos, [path.name for path in paths], labels, face3d)
    logger.info("MediaPipe's labels are believed on %d of %d", sum(f.mask is not None for f in faces), len(faces))
    order, held = (
        np.random.default_rng(settings.seed).permutation(len(faces)),
        int(settings.data.validation * len(faces)),
    )
    backgrounds = read_dataset(recipe.data / "free/train.json").backgrounds

    def side(rows: np.ndarray, own: list[Background]) -> Side:
        scenes = [read_image(each.image) for each in own]
        figures = [
            surrounded(faces[row], labels["people"][row], scenes, np.random.default_rng([settings.seed, row]))
            for row in progress(rows.tolist(), "Drawing surroundings")
        ]
        return Side([faces[row] for row in rows], figures, own, scenes)

    kept = [each for number, each in enumerate(backgrounds) if number % HELD_OUT_SCENES]
    return side(order[held:], kept), side(order[:held], backgrounds[::HELD_OUT_SCENES]), mean


def _detector_data(job: Job, side: Side, random: Random, crowds: bool) -> DetectorData:
    """Calibration needs `crowds`. Training needs only photos in which to find false alarms."""
    versions = {"surrounded": [figure.face for figure in side.figures], "tight": side.portraits}
    faces = [
        Face(face.image, face.points, face.similarity, face.mask is not None, source)
        for source, own in versions.items()
        for face in own
    ]
    clutter = Clutter(side.scenes, side.portraits, [one for kind in job.augmenter.cut_outs.values() for one in kind])
    heaps = [clutter.heap(random) for _ in progress(range(int(HEAPS * len(side.portraits)) + 1), "Drawing clutter")]
    real = [Photo(image, ignored=each.ignore) for image, each in zip(side.scenes, side.backgrounds, strict=True)]
    if crowds:
        real += [crowd(scene, side.figures, random) for scene in real * CROWDS + heaps]
    else:
        real *= max(round(REAL_SHARE / (1 - REAL_SHARE) * len(heaps) / len(real)), 1)
    return DetectorData.of(faces, real + heaps, job.corpus.mean_shape, DETECTOR_SHARES)


def _train_detector(recipe: OpenRecipe, job: Job, training: Side, held_out: Side) -> None:
    from gpuforest.training.detector import recipe as steps  # It needs PyTorch.

    def model() -> Model:
        new = recipe.output / f"{OPEN}.npz"
        return load(new if new.exists() else PRETRAINED / new.name, recipe.device)

    # With so few real backgrounds, longer training would only learn them by heart.
    shorter = steps.Recipe(
        confirm=replace(steps.CONFIRM_SCHEDULE, lots=4), review=replace(steps.REVIEW_SCHEDULE, lots=2)
    )
    data = partial(_detector_data, job, random=job.random("clutter"))
    sides, path = (data(training, crowds=False), data(held_out, crowds=True)), recipe.output / f"{OPEN_DETECTOR}.npz"
    steps.train_detector(job, *sides, path, model, recipe.detector or shorter, recipe.detector_from)


def retrain_open(recipe: OpenRecipe, names: Container[str]) -> None:
    """Write those of `open` and `open_detector` that are named."""
    settings, work = compose_settings([*OWN_RUN, *recipe.overrides]), recipe.output / "open.checkpoints"
    work.mkdir(parents=True, exist_ok=True)
    with only_open_sources(recipe.data, work, recipe.output / f"{OPEN}.npz"):
        start = load(recipe.init, recipe.device) if recipe.init and OPEN in names else None
        if start and not start.training.get(OPEN_SOURCES):
            raise InputError(f"{OPEN} may go on only from an earlier {OPEN}, and not from {recipe.init}")
        training, held_out, mean = _sides(recipe, settings, work)
        corpus = Corpus(IBUG68, mean, training.labelled(), held_out.labelled(), [], training.backgrounds)
        share = min(len(training.portraits) / USUAL_PORTRAITS, 1)
        cut_outs = drawn_cut_outs(training.scenes, np.random.default_rng(settings.seed), share)
        augmenter = Augmenter(corpus, settings.augment, cut_outs | read_cut_outs(recipe.data / "free/objects"))
        digest = zlib.crc32(repr((__version__, settings, corpus.digest(), start and start.fingerprint)).encode())
        for name in filter(names.__contains__, (OPEN, OPEN_DETECTOR)):
            (folder := work / f"{name}-{digest:08x}").mkdir(parents=True, exist_ok=True)
            job = Job(get_backend(recipe.device), corpus, augmenter, settings.seed, folder, settings.data.face_size)
            if name == OPEN:
                _train_model(recipe, job, settings, start)
            else:
                _train_detector(recipe, job, training, held_out)
            clear_checkpoints(job)


def _train_model(recipe: OpenRecipe, job: Job, settings: Settings, start: Model | None) -> None:
    starts = {stage.kind: stage for stage in start.stages} if start else {}
    with job.backend.active():
        stages = [
            train_stage(replace(job, start=starts.get(kind), onward=True), kind, own) for kind, own in settings.plan
        ]
    record = {"seed": settings.seed, "data": ["fairface", "free", "face3d"], "overrides": list(recipe.overrides)}
    write_stages(recipe.output / f"{OPEN}.npz", stages, SAME_BOX, record | {RESEARCH_ONLY: False, OPEN_SOURCES: True})
