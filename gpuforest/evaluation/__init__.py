"""Scoring models against labelled faces."""

from gpuforest.evaluation.scoring import Evaluation, evaluate
from gpuforest.evaluation.table import format_table

__all__ = ["Evaluation", "evaluate", "format_table"]
