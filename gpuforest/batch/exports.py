"""The formats that are made from the lines. Once asked for, each is kept up to date until the user deletes it."""

import os
from collections.abc import Iterator
from itertools import islice

from gpuforest.batch.files import BLOCK, Files, OwnFile
from gpuforest.batch.folder import RESULTS, not_ours
from gpuforest.batch.inputs import short_digest
from gpuforest.batch.job import Job
from gpuforest.batch.ledger import Entry, ExportEntry, Ledger
from gpuforest.core.progress import progress
from gpuforest.core.schemes import Scheme
from gpuforest.io.results import EXPORTS, FileExport, FolderExport
from gpuforest.io.results.jsonl import decode_line

_INPUTS_PER_COMMIT = 1000


class Exports:
    def __init__(self, job: Job, ledger: Ledger, files: Files) -> None:
        self._job, self._ledger, self._files = job, ledger, files
        self._basis = short_digest(job.base, job.folder.resolve())
        self._entries: dict[str, ExportEntry] = {}

    @property
    def names(self) -> set[str]:
        return set(self._entries)

    def check(self) -> None:
        """Find the formats to keep, and whether each is still as it was written."""
        earlier = self._ledger.exports()
        for format, export in EXPORTS.items():
            path, entry = self._job.output / export.name, earlier.get(export.name)
            there = os.path.lexists(path)
            if format not in self._job.formats and not (entry and (there or entry.basis is None)):
                continue
            if there and isinstance(export, FileExport) and not (entry and entry.files):
                raise not_ours(path)
            present = self._files.check(entry.files) if entry else []
            self._entries[export.name] = ExportEntry(entry.basis if entry and present else None, present)

    def withdraw(self, everything: bool) -> None:
        """Take away the files that are out of date. The ledger first notes that they are owed."""
        for entry in self._entries.values():
            if everything or entry.basis != self._basis:
                entry.basis = None
        for export in EXPORTS.values():
            self._ledger.set_export(export.name, self._entries.get(export.name))
        self._ledger.commit()
        for entry in self._entries.values():
            if entry.basis is None:
                self._files.withdraw(entry.files)

    def write(self, scheme: Scheme) -> None:
        for export in EXPORTS.values():
            entry = self._entries.get(export.name)
            if entry is None or entry.basis is not None:
                continue
            if isinstance(export, FileExport):
                self._write_file(export, entry, scheme)
            else:
                self._write_folder(export)
            entry.basis = self._basis
            self._ledger.set_export(export.name, entry)
            self._ledger.commit()

    def _write_file(self, export: FileExport, entry: ExportEntry, scheme: Scheme) -> None:
        with self._files.drafting(export.name) as draft, draft.open("wb", BLOCK) as file:
            export.write(self._job.output / RESULTS, scheme, file)
        entry.files = [self._files.written("", export.name, draft)]
        self._ledger.set_export(export.name, entry)
        self._ledger.commit()
        self._files.place(entry.files)

    def _write_folder(self, export: FolderExport) -> None:
        (self._job.output / export.name).mkdir(exist_ok=True)
        entries = iter(progress(self._ledger.entries(), export.name))
        while group := list(islice(entries, _INPUTS_PER_COMMIT)):
            drafted = [(entry, files) for entry in group if (files := list(self._draft_missing(export, entry)))]
            for entry, files in drafted:
                entry.files += files
                self._ledger.update(entry)
            self._ledger.commit()
            for entry, files in drafted:
                self._files.place(files, entry.stem)

    def _draft_missing(self, export: FolderExport, entry: Entry) -> Iterator[OwnFile]:
        present = {file.ending for file in entry.files if file.folder == export.name}
        if len(present) == entry.tally.faces:
            return
        for _, text in self._ledger.lines(entry.index, entry.index):
            for line in text.splitlines():
                for ending, data in export.files(decode_line(line)):
                    if ending not in present:
                        yield self._files.write(export.name, entry.stem, ending, data)
