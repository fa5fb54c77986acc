"""One training run: from data files to a saved and scored model."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from itertools import count
from os import PathLike
from pathlib import Path

import numpy as np
import psutil
import yaml

from gpuforest import __version__
from gpuforest.backend import get_backend
from gpuforest.checks import require_usable
from gpuforest.core.errors import InputError, ModelFileError
from gpuforest.core.parts import ANCHORS
from gpuforest.core.schemes import Scheme
from gpuforest.core.settings import DescentSettings
from gpuforest.core.terms import OPEN_SOURCES, RESEARCH_ONLY
from gpuforest.evaluation import evaluate, format_table
from gpuforest.io.atomic import atomic_write
from gpuforest.io.datasets import Dataset, read_dataset
from gpuforest.io.datasets.boxes import has_only_bounds, with_face_boxes
from gpuforest.io.model_files import read_model_file
from gpuforest.io.scheme_files import read_scheme
from gpuforest.model import Model, load
from gpuforest.stages import STAGES, order_fault
from gpuforest.training import adapting
from gpuforest.training.augmentation import Augmenter
from gpuforest.training.box_convention import detection_box
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import BoxedFaces, Corpus, leading_scheme, load_corpus
from gpuforest.training.job import Job
from gpuforest.training.memory import estimated_bytes
from gpuforest.training.model_labels import with_masks_of
from gpuforest.training.occluders import read_cut_outs
from gpuforest.training.settings import Settings
from gpuforest.training.shapes import shows_outline
from gpuforest.training.stages import train_stage

logger = logging.getLogger(__name__)
PathName = str | PathLike[str]


@dataclass(frozen=True)
class Sources:
    """What a run reads, and where it runs. Paths never pass through Hydra."""

    data: Sequence[Path]
    occluders: Path | None = None
    scheme: Scheme | None = None
    masks: Path | None = None
    init: PathName | None = None
    device: str = "auto"

    def overrides(self, given: Sequence[str]) -> list[str]:
        """The user's overrides, after those that the starting model implies."""
        if self.init is None or any(override.startswith("preset=") for override in given):
            return list(given)
        named = {override.partition("=")[0] for override in given}
        inherited = adapting.inherited_overrides(load(self.init, "cpu"))
        return [*(override for override in inherited if override.partition("=")[0] not in named), *given]


def train(
    data: PathName | Sequence[PathName],
    output: PathName,
    overrides: Sequence[str] = (),
    *,
    occluders: PathName | None = None,
    scheme: Scheme | PathName | None = None,
    masks: PathName | None = None,
    init: PathName | None = None,
    config_dir: PathName | None = None,
    device: str = "auto",
) -> Model:
    """Train a model, save it as `output` and return it, as `gpuforest train` does.

    overrides: Hydra's, such as ["preset=paper", "forest.trees=5"].
    The model's `training["validation"]` has its figures on the held-out faces.
    """
    paths = [Path(path) for path in ([data] if isinstance(data, str | PathLike) else data)]
    if scheme is not None and not isinstance(scheme, Scheme):
        scheme = read_scheme(str(scheme))
    sources = Sources(paths, _path(occluders), scheme, _path(masks), init, device)
    overrides = overrides.split() if isinstance(overrides, str) else overrides
    return run(sources, compose_settings(sources.overrides(overrides), _path(config_dir)), Path(output))


def _path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


def prepare_job(
    sources: Sources,
    settings: Settings,
    checkpoints: Path,
    start: Model | None = None,
    boxed: Sequence[BoxedFaces] = (),
) -> Job:
    """Check and load the data. The job's checkpoints get a folder of their own for these exact inputs."""
    if settings.needs_pytorch and not find_spec("torch"):
        raise InputError(
            "locate and glomface train with PyTorch: install gpuforest's 'torch' extra, or use preset=fast"
        )
    backend = get_backend(sources.device)
    same_points = None if settings.data.own_points else start
    datasets = [
        with_face_boxes(read_dataset(path, sources.scheme, sources.masks), same_points) for path in sources.data
    ]
    scheme, mean = leading_scheme(datasets[:1] if settings.data.scheme == "first" else datasets), None
    if same_points:
        scheme, mean = same_points.scheme, same_points.mean_shape
    for dataset in datasets:
        if dataset.samples:
            require_usable(dataset)
    cut_outs = read_cut_outs(sources.occluders) if sources.occluders else {}
    faces = sum(min(len(dataset.samples), settings.data.max_faces or len(dataset.samples)) for dataset in datasets)
    faces += sum(len(some.samples) for some in boxed)
    needed, fitted = estimated_bytes(settings, faces, len(scheme)), psutil.virtual_memory().total
    logger.info(
        "Training on %d faces of %d points, on %s, in about %.1f GB",
        faces,
        len(scheme),
        backend.describe(),
        needed / 1e9,
    )
    if needed > 1.5 * fitted:
        raise InputError(
            f"this run needs about {needed / 1e9:.0f} GB and the machine has {fitted / 1e9:.0f} GB; lower "
            "data.max_faces, data.face_size, forest.faces_per_tree or align.max_examples"
        )
    if settings.augment.mirror and scheme.mirror is None:
        logger.warning("The scheme has no mirror table, so no face is mirrored.")
    corpus = load_corpus(datasets, scheme, settings.data, settings.seed, mean, boxed)
    boxes_hold_faces = same_points or shows_outline(scheme, corpus.mean_shape) or not has_only_bounds(datasets[0])
    if start and start.has_masks and boxes_hold_faces and all(each.learns_from != ("masks",) for each in start.stages):
        # One network learns both points and masks, and would forget its masks on faces without any.
        corpus = with_masks_of(start, corpus)
    digest = hashlib.sha256(
        repr((__version__, settings, corpus.digest(), start and start.fingerprint, backend.name)).encode()
    )
    for kind, pictures in cut_outs.items():
        digest.update(kind.encode() + b"".join(map(np.ndarray.tobytes, pictures)))
    folder = checkpoints / digest.hexdigest()[:16]
    if folder.exists() and any(folder.iterdir()):
        logger.info("Resuming from %s", folder)
    folder.mkdir(parents=True, exist_ok=True)
    return Job(
        backend,
        corpus,
        Augmenter(corpus, settings.augment, cut_outs),
        settings.seed,
        folder,
        settings.data.face_size,
    )


def clear_checkpoints(job: Job) -> None:
    shutil.rmtree(job.folder)
    with suppress(OSError):  # Other runs' checkpoints stay.
        job.folder.parent.rmdir()


def run(sources: Sources, settings: Settings, output: Path) -> Model:
    _require_replaceable(output)
    start = None if sources.init is None else load(sources.init, sources.device)
    starts = adapting.starting_stages(start, settings) if start else {}
    if settings.data.own_points and not all(isinstance(getattr(settings, kind), DescentSettings) for kind in starts):
        raise InputError("data.own_points needs a model like accurate to start from; this one is tied to its points")
    job = prepare_job(sources, settings, output.with_name(output.name + ".checkpoints"), start)
    learns_masks = bool(start and start.has_masks and not settings.data.own_points) or _shows_faces(job.corpus)
    with job.backend.active():
        for kind in settings.stages if learns_masks else _stages_for_points(settings):
            job.start = starts.get(kind)
            if job.start and adapting.has_nothing_to_learn(kind, job.corpus):
                logger.info("Keeping the %s stage as it is, since the data has no labels for it", kind)
                job.stages.append(job.start)
            else:
                train_stage(job, kind, getattr(settings, kind))
        box = start.detection_box if start and not settings.data.own_points else detection_box(job, start)
    record = {
        "settings": asdict(settings),
        "data": [path.name for path in sources.data],
        "faces": len(job.corpus.training),
        "learnt_masks": learns_masks,
        RESEARCH_ONLY: start.training.get(RESEARCH_ONLY) if start else False,
        OPEN_SOURCES: bool(start and start.training.get(OPEN_SOURCES)),
    }
    model = Model(job.stages, box, record, start.own_detector if start else None)
    _keep_earlier_model(output, model)
    model.save(output)
    with atomic_write(output.with_name(output.name + ".yaml")) as file:
        yaml.safe_dump(record["settings"], file, encoding="utf-8", sort_keys=False, default_flow_style=None)
    logger.info("Saved %s (%.1f MB)", output, output.stat().st_size / 1e6)
    figures = {
        str(dataset.path): evaluate(model, dataset).figures
        for dataset in job.corpus.held_out
        if _scorable(model, dataset)
    }
    if figures:
        logger.info("On the held-out faces:\n%s", format_table(figures))
    model.training["validation"] = figures
    clear_checkpoints(job)
    return model


def _shows_faces(corpus: Corpus) -> bool:
    return any(face.mask is not None for face in corpus.training) or shows_outline(corpus.scheme, corpus.mean_shape)


def _stages_for_points(settings: Settings) -> list[str]:
    """The stages up to the last that gives points."""
    gives = [STAGES[kind].gives(own) for kind, own in settings.plan]
    if any("mask" in fields for fields in gives):
        logger.warning(
            "The model will give no mask or visibility, since nothing shows where a face ends. Give some masks, "
            "trace the jaw, or name five of the points %s.",
            ", ".join(ANCHORS),
        )
    count = 1 + max(place for place, fields in enumerate(gives) if "points" in fields)
    return settings.stages if order_fault(settings.plan[:count]) else settings.stages[:count]


def _scorable(model: Model, dataset: Dataset) -> bool:
    same_points = dataset.scheme is not None and dataset.scheme.names == model.scheme.names
    return same_points or (model.has_masks and any(sample.read_mask for sample in dataset.samples))


def _require_replaceable(output: Path) -> None:
    if output.exists():
        try:
            read_model_file(output)
        except ModelFileError as reason:
            raise InputError(f"{output} is not a model that may be replaced: {reason}") from None


def _keep_earlier_model(output: Path, model: Model) -> None:
    """Hours of training may have gone into the file that is about to be replaced."""
    if not output.exists():
        return
    with suppress(ModelFileError):
        if load(output, "cpu").fingerprint == model.fingerprint:
            return
    names = (output.with_stem(f"{output.stem}.replaced-{number}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    shutil.copy2(output, kept)
    logger.info("The model that was there is now %s", kept)
