"""A whole job: find the inputs, keep the results that still hold, and work on the rest."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from gpuforest import __version__
from gpuforest.batch.folder import RESULTS
from gpuforest.batch.inputs import Input, Inputs, short_digest
from gpuforest.batch.job import Engine, Job, ModelFacts, Result, Tally
from gpuforest.batch.output import Output, open_output
from gpuforest.core.errors import InputError
from gpuforest.core.progress import progress
from gpuforest.core.threads import chunked
from gpuforest.io.boxes import BoxFile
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
    """The inputs of a job, paired with their boxes. A wrong call fails here, before any work."""

    def __init__(self, paths: Sequence[str], job: Job) -> None:
        self.job, self.inputs = job, Inputs(paths)
        if all(item.error for item in self.inputs):
            first_error = next((item.error for item in self.inputs), None)
            passed_over = _counted(self.inputs.passed_over, "other file")
            raise InputError(first_error or f"no photos or videos in {', '.join(paths)} ({passed_over})")
        self._boxes = job.boxes and BoxFile(job.boxes, (item.source for item in self.inputs if not item.error))

    def numbered(self, settings: dict[str, Any]) -> Iterator[Input]:
        """The inputs with their places and recipes. An input's own boxes are part of its recipe."""
        recipe = short_digest(settings)
        for index, item in enumerate(map(self.with_boxes, self.inputs)):
            own = short_digest(recipe, item.boxes.size, item.boxes.frames) if item.boxes else recipe
            yield Input(item.source, item.stamp, item.error, index, recipe=own)

    def with_boxes(self, item: Input) -> Input:
        if not self._boxes or item.error:
            return item
        if boxes := self._boxes.find(item.source):
            return replace(item, boxes=boxes)
        return replace(item, error=f"{item.source} is not among the images of {self.job.boxes}")


def run_job(plan: Plan, engine: Engine) -> Summary:
    job, facts = plan.job, engine.facts
    for product in job.products:
        product.check(facts.scheme, facts.has_masks)
    settings = _settings(job, facts)
    with open_output(job, settings, plan.numbered(settings)) as output:
        total, started = output.kept, time.perf_counter()
        chunks = chunked(map(plan.with_boxes, output.missing()), facts.batch_size, _pixels)
        with closing(engine.run(job, chunks)) as results:
            for result in progress(_added(results, output), "Predicting", output.count, output.kept.inputs):
                total = total.plus(result.tally)
                if result.error and total.failures <= _ERRORS_SHOWN:
                    logger.warning("%s", result.error)
                elif result.error and total.failures == _ERRORS_SHOWN + 1:
                    logger.warning("More inputs failed: see the lines with an error in %s", job.output / RESULTS)
        output.finish(facts.scheme)
        return Summary(total, output.kept, plan.inputs.passed_over, time.perf_counter() - started, facts.device)


def _added(chunks: Iterable[list[Result]], output: Output) -> Iterator[Result]:
    for results in chunks:
        output.add(results)
        yield from results


def _settings(job: Job, facts: ModelFacts) -> dict[str, Any]:
    """All that shapes the results, under the names by which the user knows it."""
    return {
        "gpuforest version": __version__,
        "--model": facts.fingerprint,
        "--boxes": job.boxes is not None,
        "--cropped": job.cropped,
        **{name: value for product in job.products for name, value in product.settings.items()},
        **{f"--{name.replace('_', '-')}": value for name, value in job.detection.items()},
        "--detect-every": job.detect_every,
        "--no-smoothing": not job.smooth,
    }


def _pixels(item: Input) -> float:
    return math.inf if item.is_video else item.stamp.size * pipeline.PIXELS_PER_FILE_BYTE


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
