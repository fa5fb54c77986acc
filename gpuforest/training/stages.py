"""Training one stage of any kind."""

from importlib import import_module
from typing import Any

from gpuforest.nets.weights import dequantise, quantise
from gpuforest.stages import STAGES, Stage
from gpuforest.stages.base import CalibratedStage
from gpuforest.training.calibration import activation_ranges
from gpuforest.training.job import Arrays, Job


def _trained(job: Job, kind: str, settings: Any) -> Arrays:
    """A trainer is imported on use, since some need PyTorch."""
    return getattr(import_module(f"gpuforest.training.{kind}"), f"train_{kind}")(job, settings)


def stored_form(job: Job, kind: str, settings: Any, trained: Arrays) -> Arrays:
    """A trainer's arrays as a model file keeps them: with 8-bit weights, and ranges if the stage runs in 8 bits."""
    arrays = {"mean_shape": job.corpus.mean_shape} | trained
    stage = STAGES[kind](settings, arrays, job.corpus.scheme, job.backend)
    if isinstance(stage, CalibratedStage) and stage.eight_bit:
        arrays |= dequantise(arrays) | activation_ranges(job, stage)
    return quantise(arrays)


def train_stage(job: Job, kind: str, settings: Any) -> Stage:
    """Train the next stage, or take it from its checkpoint, and add it to the job."""
    arrays = job.saved(kind) or job.save(kind, stored_form(job, kind, settings, _trained(job, kind, settings)))
    job.stages.append(STAGES[kind](settings, arrays, job.corpus.scheme, job.backend))
    return job.stages[-1]
