"""Finding what is wrong in a data set, before time is spent on it."""

import logging

from gpuforest.checks.files import file_problems
from gpuforest.checks.points import point_problems
from gpuforest.core.errors import InputError
from gpuforest.io.datasets import Dataset, Problem
from gpuforest.io.datasets.samples import list_problems

__all__ = ["Problem", "check_dataset", "require_usable"]

_log = logging.getLogger(__name__)


def check_dataset(dataset: Dataset, decode: bool = False) -> list[Problem]:
    """Errors first, then warnings.

    decode: read every photo and PNG mask in full. Otherwise only their headers are read,
        but for a few of the masks, which is enough to find a fault that they all share.
    """
    problems = [*file_problems(dataset, decode), *point_problems(dataset)]
    return sorted(problems, key=lambda problem: not problem.is_error)


def require_usable(dataset: Dataset) -> None:
    """Log the first warnings, and raise `InputError` with the first errors."""
    problems = check_dataset(dataset)
    if warnings := [problem for problem in problems if not problem.is_error]:
        _log.warning("%s", list_problems(warnings, most=5))
    if errors := [problem for problem in problems if problem.is_error]:
        raise InputError(f"{dataset.path} cannot be used:\n{list_problems(errors)}")
