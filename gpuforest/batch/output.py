"""Keeping the output folder a true view of the ledger.

A run first withdraws all that no longer holds, and only then adds. A file leaves its place before the
ledger forgets it, and takes its place after the ledger lists it. So wherever a run stops, what the
folder holds is right, and the next run knows every file of ours.
"""

import os
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpuforest.batch.exports import Exports
from gpuforest.batch.files import BLOCK, Files
from gpuforest.batch.folder import CHECKPOINTS, LEDGER, RESULTS, claim
from gpuforest.batch.inputs import Input
from gpuforest.batch.job import Job, Result
from gpuforest.batch.ledger import Ledger, open_ledger
from gpuforest.batch.survey import Survey, survey
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.io.atomic import naming_failures
from gpuforest.io.results import EXPORTS
from gpuforest.io.results.names import output_stem


@contextmanager
def open_output(job: Job, settings: dict[str, Any], inputs: Iterable[Input]) -> Generator["Output"]:
    """The job's folder, rid of all that is not true of `inputs`."""
    folders = [folder for product in job.products for folder in product.folders]
    names = [RESULTS, *folders, *(EXPORTS[format].name for format in job.formats)]
    output, is_rerun = None, (job.output / RESULTS).exists()
    try:
        with claim(job.output, settings, names), open_ledger(job.output / LEDGER) as ledger:
            output = Output(job, ledger, inputs)
            yield output
    except OSError as error:
        if output or not is_rerun:
            raise
        # The exit status of an OSError promises that nothing stale is left.
        raise InputError(f"{job.output} could not be brought up to date: {error}") from error


class Output:
    """`add` the results of the inputs that are `missing`, in order, and then `finish`.

    count: the number of inputs. kept: the tally of the earlier results that still hold.
    """

    def __init__(self, job: Job, ledger: Ledger, inputs: Iterable[Input]) -> None:
        self._job, self._ledger, self._files = job, ledger, Files(job.output)
        self._exports = Exports(job, ledger, self._files)
        self._listed = 0
        """How many inputs have their lines in faces.jsonl."""
        self._unfinished_videos: set[str] = set()
        self._place_drafts()
        self.count = ledger.set_inputs(inputs)
        self._exports.check()
        found = survey(job, ledger, self._files)
        self.kept = found.kept
        self._exports.withdraw(everything=bool(found.stale or found.moved or found.kept.inputs < self.count))
        self._withdraw(found)
        self._place_drafts()

    def missing(self) -> Iterator[Input]:
        return self._ledger.inputs_without_entry()

    def add(self, results: list[Result]) -> None:
        for result in results:
            self._ledger.add(result, _blocks(result.lines))
        self._ledger.commit()
        for result in results:
            self._files.place(result.files, output_stem(result.item.index, result.item.source))
            if result.checkpoints and result.error:
                self._unfinished_videos.add(result.checkpoints)
            elif result.checkpoints:
                shutil.rmtree(self._job.output / CHECKPOINTS / result.checkpoints)
        self._append_lines(results[-1].item.index)

    def finish(self, scheme: Scheme) -> None:
        self._append_lines(float("inf"))
        self._exports.write(scheme)
        self._files.discard_drafts()
        for folder in (self._job.output / CHECKPOINTS).glob("*"):
            if folder.name not in self._unfinished_videos:
                shutil.rmtree(folder)

    def _withdraw(self, found: Survey) -> None:
        path, self._listed = self._job.output / RESULTS, found.sound_inputs
        if path.exists() and path.stat().st_size > found.sound_bytes:
            with naming_failures(path), path.open("r+b") as file:
                file.truncate(found.sound_bytes)
                os.fsync(file.fileno())
        folders = set()
        for id in (*found.stale, *found.moved):
            entry = self._ledger.entry(id)
            self._files.withdraw(entry.files, entry.stem)
            folders |= {file.folder for file in entry.files}
            if id in found.moved:
                self._ledger.move(id, found.moved[id])
            else:
                self._ledger.remove(id)
        self._files.remove_if_empty(folders - self._exports.names)
        self._ledger.commit()

    def _place_drafts(self) -> None:
        """Put the drafts that the ledger lists in their places, and discard the rest."""
        if waiting := self._files.waiting():
            for entry in self._ledger.entries():
                if files := [file for file in entry.files if file.draft in waiting]:
                    self._files.place(files, entry.stem)
            self._files.discard_drafts()

    def _append_lines(self, last: float) -> None:
        path = self._job.output / RESULTS
        with naming_failures(path), path.open("ab", BLOCK) as file:
            for index, text in self._ledger.lines(self._listed, last):
                file.write(text)
                self._listed = index + 1


def _blocks(lines: bytes | Path) -> Iterator[bytes]:
    if isinstance(lines, bytes):
        yield lines
        return
    with lines.open("rb") as file:
        while block := file.readlines(BLOCK):
            yield b"".join(block)
    lines.unlink()
