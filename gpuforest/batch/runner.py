"""A whole job: find the inputs, resume, write each chunk's lines in order, and export."""

import hashlib
import io
import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from gpuforest import __version__
from gpuforest.batch.inputs import Input, Inputs
from gpuforest.batch.job import Done, Engine, Job, ModelFacts
from gpuforest.batch.output import MASKS, OVERLAYS, RESULTS, Output, Tally, open_output
from gpuforest.batch.work import digest_of
from gpuforest.core.errors import InputError
from gpuforest.core.progress import progress
from gpuforest.core.threads import chunked
from gpuforest.io.boxes import BoxFile
from gpuforest.io.results import EXPORTS
from gpuforest.streaming import pipeline

logger = logging.getLogger(__name__)
_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Summary:
    """`total` counts the whole job, and `earlier` the part that earlier runs did."""

    total: Tally
    earlier: Tally
    passed_over: int
    seconds: float
    device: str

    def __str__(self) -> str:
        total, earlier = self.total, self.earlier
        counts = [_counted(total.images, "image")]
        counts += [_counted(total.frames, "video frame")] if total.frames else []
        counts += [_counted(total.faces, "face"), _counted(total.failures, "failure")]
        counts += [f"{_counted(self.passed_over, 'other file')} passed over"] if self.passed_over else []
        lines = [", ".join(counts)]
        if earlier.inputs:
            lines.append(f"{earlier.inputs:,} of {_counted(total.inputs, 'input')} done by an earlier run")
        if total.inputs > earlier.inputs:
            rate = (total.images + total.frames - earlier.images - earlier.frames) / self.seconds
            lines.append(f"{self.seconds:,.1f} s, {rate:,.1f} images a second, on {self.device}")
        return "\n".join(lines)


class Plan:
    """The inputs of a job, counted and paired with their boxes. A wrong call fails here, before any work."""

    def __init__(self, paths: Sequence[str], job: Job) -> None:
        self.job, self.inputs = job, Inputs(paths)
        self.count, usable, first_error = 0, False, None
        for item in self.inputs:
            self.count += 1
            usable |= item.error is None
            first_error = first_error or item.error
        if not usable:
            passed_over = _counted(self.inputs.passed_over, "other file")
            raise InputError(first_error or f"no photos or videos in {', '.join(paths)} ({passed_over})")
        self._boxes = job.boxes and BoxFile(job.boxes, (item.source for item in self.inputs if not item.error))

    def __iter__(self) -> Iterator[Input]:
        for index, item in enumerate(self.inputs):
            if not self._boxes or item.error:
                yield replace(item, index=index)
            elif boxes := self._boxes.find(item.source):
                yield replace(item, index=index, boxes=boxes)
            else:
                yield replace(item, index=index, error=f"{item.source} is not among the images of {self.job.boxes}")


def run_job(plan: Plan, engine: Engine) -> Summary:
    job, facts = plan.job, engine.facts
    if job.masks and not facts.has_masks:
        raise InputError("--masks needs a model with a mask stage, such as 'fast' or 'accurate'")
    exports = [EXPORTS[name] for name in job.formats]
    products = [
        RESULTS,
        *[MASKS] * job.masks,
        *[OVERLAYS] * job.overlays,
        *(export.name for export in exports),
    ]
    with open_output(job.output, _settings(job, facts), products) as output:
        inputs = iter(plan)
        total = earlier = output.resume(lambda count: digest_of(islice(inputs, count)))
        started = time.perf_counter()
        results = engine.run(job, chunked(inputs, facts.batch_size, _pixels))
        try:
            for tally in progress(_record(results, output, job), "Predicting", plan.count, earlier.inputs):
                total = total + tally if tally else total
        finally:
            results.close()
        output.finish()
        for export in exports:
            output.export(export, facts.scheme)
        return Summary(total, earlier, plan.inputs.passed_over, time.perf_counter() - started, facts.device)


def _record(results: Iterable[Done], output: Output, job: Job) -> Iterator[Tally | None]:
    """Write each chunk. Gives one step of progress for each input, the first with its chunk's tally."""
    errors = 0
    for done in results:
        with io.BytesIO(done.lines) if isinstance(done.lines, bytes) else (job.output / done.lines).open("rb") as lines:
            output.append(done.digest, lines, done.tally)
        if isinstance(done.lines, Path):
            (job.output / done.lines).unlink()
        for message in done.errors:
            errors += 1
            if errors <= _ERRORS_SHOWN:
                logger.warning("%s", message)
            elif errors == _ERRORS_SHOWN + 1:
                logger.warning("More inputs failed: see the lines with an error in %s", job.output / RESULTS)
        yield done.tally
        yield from [None] * (done.tally.inputs - 1)


def _settings(job: Job, facts: ModelFacts) -> dict[str, Any]:
    """All that shapes the records, under the names by which the user knows it."""
    boxes = None
    if job.boxes:
        with job.boxes.open("rb") as file:
            boxes = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "gpuforest version": __version__,
        "--model": facts.fingerprint,
        "--boxes": boxes,
        "--cropped": job.cropped,
        "--masks": job.masks,
        "--overlays": job.overlays,
        "--min-size": job.min_size,
        "--detect-every": job.detect_every,
        "--no-smoothing": not job.smooth,
    }


def _pixels(item: Input) -> float:
    return math.inf if item.is_video else item.size * pipeline.PIXELS_PER_FILE_BYTE


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
