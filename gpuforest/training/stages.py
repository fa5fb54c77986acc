"""The trainer of each kind of stage."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from gpuforest.nets.weights import dequantise, quantise
from gpuforest.stages import STAGES, Stage
from gpuforest.stages.base import CalibratedStage
from gpuforest.training.align import train_align
from gpuforest.training.calibration import activation_ranges
from gpuforest.training.context import train_context
from gpuforest.training.forest import train_forest
from gpuforest.training.job import Arrays, Job
from gpuforest.training.visibility import train_visibility


def _with_pytorch(kind: str) -> Callable[[Job, Any], Arrays]:
    """A trainer that is imported on use, since PyTorch may not be installed."""
    return lambda job, settings: getattr(import_module(f"gpuforest.training.{kind}"), f"train_{kind}")(job, settings)


TRAINERS: dict[str, Callable[[Job, Any], Arrays]] = {
    "locate": _with_pytorch("locate"),
    "align": train_align,
    "glomface": _with_pytorch("glomface"),
    "forest": train_forest,
    "context": train_context,
    "visibility": train_visibility,
}


def stored_form(job: Job, kind: str, settings: Any, trained: Arrays) -> Arrays:
    """A trainer's arrays as a model file keeps them: with 8-bit weights, and ranges if the stage runs in 8 bits."""
    arrays = {"mean_shape": job.corpus.mean_shape} | trained
    stage = STAGES[kind](settings, arrays, job.corpus.scheme, job.backend)
    if isinstance(stage, CalibratedStage) and stage.eight_bit:
        arrays |= dequantise(arrays) | activation_ranges(job, stage)
    return quantise(arrays)


def train_stage(job: Job, kind: str, settings: Any) -> Stage:
    """Train the next stage, or take it from its checkpoint, and add it to the job."""
    arrays = job.saved(kind) or job.save(kind, stored_form(job, kind, settings, TRAINERS[kind](job, settings)))
    job.stages.append(STAGES[kind](settings, arrays, job.corpus.scheme, job.backend))
    return job.stages[-1]
