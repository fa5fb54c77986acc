"""Comparing the ledger with the inputs and the output folder as they now are. No result is changed here."""

import io
import math
import os
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from gpuforest.batch.files import Files, OwnFile
from gpuforest.batch.folder import RESULTS, START_ANEW, edited
from gpuforest.batch.inputs import Input, content_digest
from gpuforest.batch.job import Job, Tally
from gpuforest.batch.ledger import Entry, Ledger
from gpuforest.core.errors import InputError
from gpuforest.core.progress import progress
from gpuforest.io.results import EXPORTS

_EXPORTED = frozenset(export.name for export in EXPORTS.values())


@dataclass
class Survey:
    """stale: the entries that no longer hold. moved: the new place of each that does, if it has one.

    kept: the tally of those that hold.
    sound_inputs, sound_bytes: how much of faces.jsonl is right as it stands.
    """

    stale: list[int] = field(default_factory=list)
    moved: dict[int, int] = field(default_factory=dict)
    kept: Tally = field(default_factory=Tally)
    sound_inputs: int = 0
    sound_bytes: int = 0


def survey(job: Job, ledger: Ledger, files: Files) -> Survey:
    found, first_change = Survey(), math.inf
    earlier_base, left_out, total = ledger.swap_base(job.base), 0, 0
    for entry, item in progress(ledger.entries_and_inputs(), "Checking earlier results"):
        present = files.check(entry.files, entry.stem) if entry.files else []
        same = item is not None and _is_same(job, entry, item)
        if item and same and _products(present) == _products(entry.files):
            found.kept = found.kept.plus(entry.tally)
            if (entry.stamp, entry.files) != (item.stamp, present):
                entry.stamp, entry.files = item.stamp, present
                ledger.update(entry)
            if item.index != entry.index:
                found.moved[entry.id], first_change = item.index, min(first_change, entry.index)
        else:
            found.stale.append(entry.id)
            first_change = min(first_change, entry.index)
        if not entry.occurrence and not entry.tally.failures:
            total += 1
            left_out += not same and _is_left_out(job, earlier_base / entry.source, item)
    # More likely another job, or a slip, than a wish to lose most of this one.
    if left_out > total / 2 and (job.folder / RESULTS).exists():
        raise InputError(
            f"{job.output} holds results for other inputs: this command leaves out {left_out:,} of its {total:,}; "
            f"name them too, {START_ANEW}"
        )
    found.sound_inputs, found.sound_bytes = _sound_start(job, ledger, first_change)
    return found


def _is_left_out(job: Job, earlier: Path, item: Input | None) -> bool:
    """Whether an earlier input is still there, and is not what its source now stands for."""
    named = item is not None and job.base / item.source == earlier
    return not named and os.path.exists(earlier)  # noqa: PTH110 (it must not raise where we cannot look)


def _is_same(job: Job, entry: Entry, item: Input) -> bool:
    if entry.tally.failures or item.error or (entry.recipe, entry.stamp.size) != (item.recipe, item.stamp.size):
        return False
    try:
        return entry.stamp == item.stamp or content_digest(job.base / item.source) == entry.digest
    except InputError:
        return False


def _products(files: list[OwnFile]) -> int:
    """How many of the files it takes the model to make again."""
    return sum(file.folder not in _EXPORTED for file in files)


def _sound_start(job: Job, ledger: Ledger, first_change: float) -> tuple[int, int]:
    """faces.jsonl is always the ledger's lines, as far as it goes. Anything else in it is the user's."""
    path = job.folder / RESULTS
    inputs = length = 0
    with path.open("rb") if path.exists() else io.BytesIO() as file:
        for index, blocks in groupby(ledger.lines(), itemgetter(0)):
            for _, text in blocks:
                found = file.read(len(text))
                if not text.startswith(found):
                    raise edited(job.output / RESULTS)
                if len(found) < len(text):
                    return inputs, length
            if index < first_change:
                inputs, length = index + 1, file.tell()
        if file.read(1):
            raise edited(job.output / RESULTS)
    return inputs, length
