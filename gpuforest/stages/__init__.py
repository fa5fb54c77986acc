"""The steps of a model."""

from collections.abc import Sequence
from typing import Any

from gpuforest.stages.align import Align
from gpuforest.stages.base import FaceBatch, Stage
from gpuforest.stages.context import Context
from gpuforest.stages.forest import Forest
from gpuforest.stages.glomface import Glomface
from gpuforest.stages.locate import Locate
from gpuforest.stages.visibility import Visibility

__all__ = ["STAGES", "FaceBatch", "Stage", "order_fault"]

STAGES: dict[str, type[Stage]] = {stage.kind: stage for stage in (Locate, Align, Glomface, Forest, Context, Visibility)}
"""Every kind of stage, in the order in which a model runs them."""


def order_fault(plan: Sequence[tuple[str, Any]]) -> str | None:
    """Why stages of these kinds and settings cannot make a model, if they cannot."""
    kinds = [kind for kind, _ in plan]
    if not kinds or kinds != [kind for kind in STAGES if kind in kinds]:
        return f"expected some of {', '.join(STAGES)}, once each and in that order; got {kinds}"
    known: set[str] = set()
    for kind, settings in plan:
        if fault := STAGES[kind].fault(settings, known):
            return fault
        gives = STAGES[kind].gives(settings)
        if "mask" in gives:
            known.discard("visibility")  # It must agree with the last mask.
        known |= {kind, *gives}
    if "points" not in known:
        return f"{kinds[-1]} gives no points, so a stage that does must follow it"
    if "mask" in known and "visibility" not in known:
        return "a mask and visibility go together, so a stage that gives visibility must follow the last mask"
    return None
