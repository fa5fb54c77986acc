"""The trainer of each kind of stage."""

from collections.abc import Callable
from typing import Any

from gpuforest.stages import STAGES, Stage
from gpuforest.training.align import train_align
from gpuforest.training.context import train_context
from gpuforest.training.forest import train_forest
from gpuforest.training.job import Arrays, Job
from gpuforest.training.visibility import train_visibility


def _train_glomface(job: Job, settings: Any) -> Arrays:
    from gpuforest.training.glomface import train_glomface

    return train_glomface(job, settings)


TRAINERS: dict[str, Callable[[Job, Any], Arrays]] = {
    "align": train_align,
    "glomface": _train_glomface,
    "forest": train_forest,
    "context": train_context,
    "visibility": train_visibility,
}


def train_stage(job: Job, kind: str, settings: Any) -> Stage:
    """Train the next stage, or take it from its checkpoint, and add it to the job."""
    arrays = job.saved(kind) or job.save(kind, {"mean_shape": job.corpus.mean_shape} | TRAINERS[kind](job, settings))
    job.stages.append(STAGES[kind](settings, arrays, job.corpus.scheme, job.backend))
    return job.stages[-1]
