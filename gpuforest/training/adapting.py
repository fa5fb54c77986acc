"""Starting from an existing model: which settings it brings, and which of its stages are taken up."""

import json
from dataclasses import asdict
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.model import Model
from gpuforest.stages import STAGES, Stage
from gpuforest.training.corpus import Corpus
from gpuforest.training.settings import Settings


def _structure(stage: Stage) -> dict[str, Any]:
    """The settings that a stage's arrays were made for."""
    return {name: value for name, value in asdict(stage.settings).items() if name not in stage.adjustable}


def inherited_overrides(model: Model) -> list[str]:
    """Hydra overrides that give a run the model's stages and their structure."""
    overrides = [f"preset={stage.preset}" for stage in model.stages if stage.preset]
    overrides.append(f"stages=[{','.join(stage.kind for stage in model.stages)}]")
    for stage in model.stages:
        overrides += [f"{stage.kind}.{name}={json.dumps(value)}" for name, value in _structure(stage).items()]
    return overrides


def starting_stages(model: Model, settings: Settings) -> dict[str, Stage]:
    """The model's stages that this run goes on from, by kind. A stage whose inputs change starts afresh."""
    changed = {stage.kind for stage in model.stages} ^ set(settings.stages)
    starts = {stage.kind: stage for stage in model.stages if changed.isdisjoint([stage.kind, *stage.reads])}
    for kind, stage in starts.items():
        for name, theirs in _structure(stage).items():
            if theirs != getattr(getattr(settings, kind), name):
                raise InputError(f"{kind}.{name} must stay {theirs}, as in the model that the run starts from")
    return starts


def has_nothing_to_learn(kind: str, corpus: Corpus) -> bool:
    """A stage that learnt from real masks would only lose by learning from the outlines of faces without any."""
    labelled = {
        "points": True,
        "masks": any(face.mask is not None for face in corpus.training),
        "flags": any(face.flags.max() >= 0 for face in corpus.training),
    }
    return not any(labelled[labels] for labels in STAGES[kind].learns_from)
