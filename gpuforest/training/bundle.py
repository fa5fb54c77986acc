"""Retrain the bundled models: python -m gpuforest.training.bundle DATA [NAME...]

The names are face3d, points, fast, accurate, open, open_detector, pose and detector. DATA holds 300w, merlrav, cofw,
lfw, scenes, celeba, fairface, wider and free, each with its train.json; occluders; and face3d/ict68.npz.
open and open_detector need only fairface, free and face3d, and are labelled by MediaPipe. For the other models:
A teacher is trained first, and labels what the data sets do not. `teacher.KEY=VALUE` changes its GlomFace settings.
"""

import argparse
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpuforest.core.terms import RESEARCH_ONLY
from gpuforest.faces.pose import NETWORKS
from gpuforest.model import SAME_BOX, load
from gpuforest.stages import Stage
from gpuforest.stages.files import BUNDLED, OPEN, OPEN_DETECTOR, PRETRAINED, read_stages, write_stages
from gpuforest.training import bundle_data
from gpuforest.training.augmentation import Augmenter
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import Corpus
from gpuforest.training.detector import STEPS as DETECTOR_STEPS
from gpuforest.training.detector.research_data import load_data
from gpuforest.training.face3d import train_face3d
from gpuforest.training.job import Arrays, Job, read_arrays, write_arrays
from gpuforest.training.merlrav_pose import train_merlrav_pose
from gpuforest.training.model_labels import labels_by, make_labels, with_labels
from gpuforest.training.open_model.recipe import OpenRecipe, retrain_open
from gpuforest.training.run import Sources, clear_checkpoints, prepare_job
from gpuforest.training.stages import train_stage

# Each file's stages, and the files whose stages run before them while they train.
PARTS = {
    "accurate": (("locate", "glomface"), ()),
    "align": (("align",), ()),
    "forest": (("forest",), ("align",)),
    "fast": (("context", "visibility"), ("align", "forest")),
}
FAST_STAGES = tuple(kind for part in BUNDLED["fast"] for kind in PARTS[part][0])
# The bundled models see more faces, for longer, than the presets give a user's.
LONG_RUN = (
    "data.validation=0.03",
    *("locate.epochs=1000", "locate.max_steps=8000"),
    *("glomface.batch=48", "glomface.epochs=1000", "glomface.max_steps=28000"),
)
OWN_RUNS = {
    "fast": (
        *("augment.occlusion=0.65", "augment.blink=0.1"),
        *("align.max_examples=72000", "align.starts=3", "align.epochs=8", "align.pools=3"),
        *("context.max_examples=54000", "context.epochs=12", "visibility.max_examples=20000"),
    ),
}
TEACHER = (
    *("size=160", "face_size=100", "trunk=[32,96,160,256]", "width=96", "memory=256", "part_widths=[128,128,128,96]"),
    *("iterations=3", "batch=96", "rate=0.003", "epochs=1000", "max_steps=5000"),
)
BACKBONE = "facebook/dinov2-small"


@dataclass(frozen=True)
class Recipe:
    """labels: a file in which the teacher's labels are kept between runs. teachers: models to label with.

    init: a model whose networks `accurate` or `open` goes on from.
    fast_from, detector_from: the stages or steps before this one are kept as they are bundled.
    detector_onward: the default detector's networks go on from their bundled weights.
    """

    data: Path
    output: Path
    device: str = "auto"
    overrides: Sequence[str] = ()
    labels: Path | None = None
    backbone: str = BACKBONE
    teachers: Sequence[str] = ()
    init: str | None = None
    fast_from: str = FAST_STAGES[0]
    detector_from: str = DETECTOR_STEPS[0]
    detector_onward: bool = False
    mediapipe: Path | None = None
    mediapipe_labels: Path | None = None

    def settings(self, preset: str, teacher: bool = False) -> Any:
        common = [word for word in self.overrides if not word.startswith("teacher.")]
        own = [*TEACHER, *(word.removeprefix("teacher.") for word in self.overrides if word not in common)]
        words = [f"preset={preset}", *LONG_RUN, *OWN_RUNS.get(preset, ()), *common]
        return compose_settings([*words, *(f"glomface.{word}" for word in own * teacher)])


def _job_on(whole: Job, corpus: Corpus, name: str) -> Job:
    (whole.folder / name).mkdir(exist_ok=True)
    augmenter = Augmenter(corpus, whole.augmenter.settings, whole.augmenter.cut_outs)
    return replace(whole, corpus=corpus, augmenter=augmenter, folder=whole.folder / name, stages=[])


def _labels(recipe: Recipe, whole: Job, corpus: Corpus) -> Arrays:
    settings = recipe.settings("accurate", teacher=True).glomface
    name = f"teacher-{zlib.crc32(repr((settings, recipe.backbone, recipe.teachers)).encode()):08x}"
    path = recipe.labels or whole.folder / f"{name}.npz"
    if not path.exists() and recipe.teachers:
        teachers = [load(teacher, recipe.device) for teacher in recipe.teachers]
        write_arrays(path, labels_by(teachers, corpus), compress=True)
    elif not path.exists():
        from gpuforest.training.teacher import Teacher  # It alone needs the `retrain` extra.

        job = _job_on(whole, bundle_data.balanced(bundle_data.without_beard_flags(corpus)), name)
        teacher = Teacher(job, settings, recipe.backbone)
        teacher.fit()
        write_arrays(path, make_labels(corpus, teacher.crop, teacher.opinion), compress=True)
    return read_arrays(path)


def retrain(recipe: Recipe, names: Sequence[str]) -> None:
    recipe.output.mkdir(parents=True, exist_ok=True)
    face3d = recipe.data / "face3d/ict68.npz"
    if "face3d" in names:
        train_face3d(face3d, recipe.output / NETWORKS["face3d"].name)
    if {OPEN, OPEN_DETECTOR} & set(names):
        own = (recipe.mediapipe_labels, recipe.mediapipe, recipe.detector_from, recipe.init)
        overrides = [word for word in recipe.overrides if not word.startswith("teacher.")]
        retrain_open(OpenRecipe(recipe.data, recipe.output, recipe.device, overrides, *own), names)
    if set(names) - {"face3d", "pose", OPEN, OPEN_DETECTOR}:
        _retrain_models(recipe, names)
    if "pose" in names:
        files = [recipe.output / f"{part}.npz" for part in ("accurate", "align")]
        models = [load(file if file.exists() else PRETRAINED / file.name, recipe.device) for file in files]
        train_merlrav_pose(recipe.data / "merlrav/train.json", face3d, models, recipe.output / NETWORKS["merlrav"].name)


def _kept_stages(recipe: Recipe, part: str, job: Job) -> list[Stage]:
    kinds = set(FAST_STAGES[: FAST_STAGES.index(recipe.fast_from)]) & set(PARTS[part][0])
    bundled = read_stages(PRETRAINED / f"{part}.npz", job.backend)[0] if kinds else []
    return [stage for stage in bundled if stage.kind in kinds]


def _retrain_models(recipe: Recipe, names: Sequence[str]) -> None:
    parts = [part for part in PARTS if any(part in BUNDLED.get(name, ()) for name in names)]
    needs_teacher = bool(parts) and not recipe.teachers and not (recipe.labels and recipe.labels.exists())
    settings = recipe.settings("accurate" if needs_teacher or "accurate" in names else "fast")
    sources = Sources(bundle_data.labelled_files(recipe.data), recipe.data / "occluders", device=recipe.device)
    start = load(recipe.init, recipe.device) if recipe.init else None
    whole = prepare_job(
        sources, settings, recipe.output / "bundle.checkpoints", boxed=bundle_data.boxed_faces(recipe.data)
    )
    record = {
        "seed": settings.seed,
        "data": [source.folder for source in bundle_data.SOURCES],
        "overrides": list(recipe.overrides),
        RESEARCH_ONLY: True,
    }
    trained: dict[str, list[Any]] = {}
    with whole.backend.active():
        if parts:
            corpus = bundle_data.as_believed(whole.corpus)
            labels = _labels(recipe, whole, corpus)
            corpus = bundle_data.balanced(
                with_labels(corpus, labels, bundle_data.BEARD_POINTS, bundle_data.has_full_beard)
            )
            student = _job_on(
                whole,
                corpus,
                f"students-{zlib.crc32(labels['points'].tobytes()):08x}-{start and start.fingerprint[:8]}",
            )
        for part in parts:
            kinds, before = PARTS[part]
            own = recipe.settings("accurate" if part == "accurate" else "fast")
            job = replace(
                student,
                corpus=corpus if part == "accurate" else bundle_data.with_coarse_masks(corpus),
                augmenter=Augmenter(corpus, own.augment, whole.augmenter.cut_outs),
                stages=[stage for name in before for stage in trained[name]],
                face_size=own.data.face_size,
            )
            starts = {stage.kind: stage for stage in start.stages} if start and part == "accurate" else {}
            kept = _kept_stages(recipe, part, job)
            job.stages.extend(kept)
            trained[part] = kept + [
                train_stage(replace(job, start=starts.get(kind), onward=True), kind, getattr(own, kind))
                for kind in kinds[len(kept) :]
            ]
            if len(kept) < len(kinds):
                write_stages(recipe.output / f"{part}.npz", trained[part], SAME_BOX, record)
        if "detector" in names:
            from gpuforest.training.detector import recipe as steps  # It needs PyTorch.

            align: list[Any] = trained.get("align") or read_stages(PRETRAINED / "align.npz", whole.backend)[0]
            data = load_data(whole, align[0], recipe.data)
            model, own = partial(load, device=recipe.device), steps.Recipe(onward=recipe.detector_onward)
            steps.train_detector(whole, *data, recipe.output / "detector.npz", model, own, recipe.detector_from)
    clear_checkpoints(whole)


def main() -> None:
    every = ["face3d", *BUNDLED, OPEN_DETECTOR, "pose", "detector"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*", metavar="NAME|KEY=VALUE", help="models (default: all), and Hydra overrides")
    parser.add_argument("-o", "--output", type=Path, default=PRETRAINED, help="default: the package's own folder")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="keep the teacher's labels here, or reuse them")
    parser.add_argument(
        "--backbone", default=BACKBONE, help="the teacher's DINOv2: a name on huggingface.co or a folder"
    )
    parser.add_argument(
        "--teacher", action="append", default=[], metavar="MODEL", help="label with these models, and train no teacher"
    )
    parser.add_argument("--init", metavar="MODEL", help="train accurate or open onward from this model, not afresh")
    parser.add_argument(
        "--fast-from", choices=FAST_STAGES, default=FAST_STAGES[0], help="keep the bundled stages before this one"
    )
    parser.add_argument(
        "--detector-from",
        choices=DETECTOR_STEPS,
        default=DETECTOR_STEPS[0],
        help="keep the bundled detector's steps before this one",
    )
    parser.add_argument("--detector-onward", action="store_true", help="train its networks on, not afresh")
    parser.add_argument("--mediapipe", type=Path, metavar="PYTHON", help="one that has MediaPipe (default: install it)")
    parser.add_argument("--mediapipe-labels", type=Path, metavar="FILE", help="keep its labels here, or reuse them")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_intermixed_args()
    names = [word for word in arguments.words if "=" not in word] or every
    if unknown := set(names) - set(every):
        parser.error(f"unknown model {unknown.pop()}; expected {', '.join(every)}")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("gpuforest").setLevel(logging.INFO)
    overrides = [word for word in arguments.words if "=" in word]
    retrain(
        Recipe(
            arguments.data,
            arguments.output,
            arguments.device,
            overrides,
            arguments.labels,
            arguments.backbone,
            arguments.teacher,
            arguments.init,
            arguments.fast_from,
            arguments.detector_from,
            arguments.detector_onward,
            arguments.mediapipe,
            arguments.mediapipe_labels,
        ),
        names,
    )


if __name__ == "__main__":
    main()
