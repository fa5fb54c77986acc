"""The steps of a model."""

from gpuforest.stages.align import Align
from gpuforest.stages.base import FaceBatch, Stage
from gpuforest.stages.context import Context
from gpuforest.stages.forest import Forest
from gpuforest.stages.glomface import Glomface
from gpuforest.stages.locate import Locate
from gpuforest.stages.visibility import Visibility

__all__ = ["STAGES", "FaceBatch", "Stage"]

STAGES: dict[str, type[Stage]] = {stage.kind: stage for stage in (Locate, Align, Glomface, Forest, Context, Visibility)}
