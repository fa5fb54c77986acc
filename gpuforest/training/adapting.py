"""Starting from an existing model: which settings it brings, and which of its stages are taken up."""

import json
from dataclasses import asdict

from gpuforest.core.errors import InputError
from gpuforest.core.settings import Settings
from gpuforest.model import Model
from gpuforest.stages import Stage
from gpuforest.training.corpus import Corpus

# The settings that decide the shapes of a stage's arrays.
STRUCTURE = {
    "locate": ("size", "face_size", "widths", "hidden"),
    "align": ("face_sizes", "points_read", "point_width", "width"),
    "glomface": (
        *("size", "face_size", "trunk", "patch_channels", "patch_size", "width", "memory", "part_widths"),
        *("levels", "iterations", "part_whole", "residual", "patch_attention", "standalone", "lift"),
    ),
    "forest": ("planes", "size", "face_size", "box_radii", "patch", "label_patch", "votes_per_leaf"),
    "context": ("width", "dilations"),
    "visibility": ("method",),
}


def inherited_overrides(model: Model) -> list[str]:
    """Hydra overrides that give a run the model's stages and their structure."""
    gabor = any(stage.kind == "forest" and stage.settings.planes == "gabor" for stage in model.stages)
    overrides = ["preset=paper"] * gabor + [f"stages=[{','.join(stage.kind for stage in model.stages)}]"]
    for stage in model.stages:
        values = asdict(stage.settings)
        overrides += [f"{stage.kind}.{name}={json.dumps(values[name])}" for name in STRUCTURE[stage.kind]]
    return overrides


def starting_stages(model: Model, settings: Settings) -> dict[str, Stage]:
    """The model's stages that this run goes on from, by kind."""
    starts = {stage.kind: stage for stage in model.stages if stage.kind in settings.stages}
    if ("glomface" in settings.stages) != any(stage.kind == "glomface" for stage in model.stages):
        # These read GlomFace's outputs, so their layers would not fit.
        starts = {kind: stage for kind, stage in starts.items() if kind not in ("context", "visibility")}
    for kind, stage in starts.items():
        for name in STRUCTURE[kind]:
            if (theirs := getattr(stage.settings, name)) != getattr(getattr(settings, kind), name):
                raise InputError(f"{kind}.{name} must stay {theirs}, as in the model that the run starts from")
    return starts


def has_nothing_to_learn(kind: str, corpus: Corpus) -> bool:
    """A stage that learnt from real masks would only lose by learning from the outlines of faces without any."""
    masks = any(face.mask is not None for face in corpus.training)
    flags = any(face.flags.max() >= 0 for face in corpus.training)
    return {"forest": not masks, "context": not masks, "visibility": not (masks or flags)}.get(kind, False)
