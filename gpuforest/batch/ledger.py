"""The record of a job in SQLite: for each finished input, what it was, its lines and its files."""

import os
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from gpuforest.batch.files import OwnFile
from gpuforest.batch.inputs import Input, Stamp
from gpuforest.batch.job import Result, Tally
from gpuforest.io.results.names import output_stem, renumbered

# With exclusive locking the log needs no shared memory, which network file systems lack.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
BEGIN;
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, place INT, source BLOB, occurrence INT, details BLOB);
CREATE INDEX IF NOT EXISTS entries_in_order ON entries (place);
CREATE TABLE IF NOT EXISTS lines (entry INTEGER, written_at INT, text BLOB);
CREATE INDEX IF NOT EXISTS lines_of_entry ON lines (entry);
CREATE TABLE IF NOT EXISTS exports (name TEXT PRIMARY KEY, details BLOB);
CREATE TABLE IF NOT EXISTS job (id INTEGER PRIMARY KEY, base BLOB);
CREATE TEMP TABLE inputs (place INTEGER PRIMARY KEY, source BLOB, occurrence INT, details BLOB, error BLOB);
CREATE UNIQUE INDEX inputs_by_source ON inputs (source, occurrence);
COMMIT;
"""
_PAGE = 1000


@dataclass(slots=True)
class Entry:
    """A finished input. `index` is the place that its files are named after, and `digest` is of its contents."""

    id: int
    index: int
    source: str
    occurrence: int
    stamp: Stamp
    recipe: str
    digest: str
    tally: Tally
    files: list[OwnFile]

    @property
    def stem(self) -> str:
        return output_stem(self.index, self.source)


@dataclass
class ExportEntry:
    """A format that the folder holds. `basis` is what its paths start from, or None while it is out of date."""

    basis: str | None
    files: list[OwnFile]


@contextmanager
def open_ledger(path: Path) -> Generator["Ledger"]:
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SETUP)
            yield Ledger(database)
    except sqlite3.Error as error:
        raise OSError(f"{path}: {error}") from error


class Ledger:
    """Changes last from the next `commit`. The present inputs are kept here too, so that memory stays flat."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def commit(self) -> None:
        self._database.commit()

    def swap_base(self, base: Path) -> Path:
        """Note the folder from which relative sources start, and give the last run's."""
        row = self._database.execute("SELECT base FROM job").fetchone()
        self._database.execute("REPLACE INTO job VALUES (0, ?)", [os.fsencode(base)])
        return Path(os.fsdecode(row[0])) if row else base

    def set_inputs(self, inputs: Iterable[Input]) -> int:
        """Gives their number."""
        rows = (
            {
                "place": item.index,
                "source": os.fsencode(item.source),
                "details": _pack(item.stamp, item.recipe),
                "error": item.error and item.error.encode(errors="surrogatepass"),
            }
            for item in inputs
        )
        occurrence = "(SELECT coalesce(max(occurrence) + 1, 0) FROM inputs WHERE source = :source)"
        insert = f"INSERT INTO inputs VALUES (:place, :source, {occurrence}, :details, :error)"
        return self._database.executemany(insert, rows).rowcount

    def inputs_without_entry(self) -> Iterator[Input]:
        query = "SELECT * FROM inputs WHERE place > ? AND place NOT IN (SELECT place FROM entries) ORDER BY place"
        return (_input(*row) for row in self._pages(query))

    def entries(self) -> Iterator[Entry]:
        return (_entry(*row) for row in self._pages("SELECT * FROM entries WHERE id > ? ORDER BY id"))

    def entries_and_inputs(self) -> Iterator[tuple[Entry, Input | None]]:
        """Each entry, with the present input of the same source."""
        join = "entries LEFT JOIN inputs USING (source, occurrence)"
        for row in self._pages(f"SELECT entries.*, inputs.* FROM {join} WHERE id > ? ORDER BY id"):
            yield _entry(*row[:5]), None if row[5] is None else _input(*row[5:])

    def entry(self, id: int) -> Entry:
        return _entry(*self._database.execute("SELECT * FROM entries WHERE id = ?", [id]).fetchone())

    def lines(self, first: int = 0, last: float = float("inf")) -> Iterator[tuple[int, bytes]]:
        """The text of faces.jsonl for these places, in blocks of whole lines, each with its input's place."""
        query = """SELECT place, written_at, text FROM entries JOIN lines ON entry = id
            WHERE place BETWEEN ? AND ? ORDER BY place, id, lines.rowid"""
        for place, written_at, text in self._database.execute(query, [first, last]):
            yield place, text if place == written_at else renumbered(text, place)

    def add(self, result: Result, blocks: Iterable[bytes]) -> None:
        item = result.item
        details = _pack(item.stamp, item.recipe, result.digest, result.tally, result.files)
        row = [item.index, os.fsencode(item.source), item.occurrence, details]
        id = self._database.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
        self._database.executemany("INSERT INTO lines VALUES (?, ?, ?)", ((id, item.index, text) for text in blocks))

    def update(self, entry: Entry) -> None:
        details = _pack(entry.stamp, entry.recipe, entry.digest, entry.tally, entry.files)
        self._database.execute("UPDATE entries SET details = ? WHERE id = ?", [details, entry.id])

    def move(self, id: int, index: int) -> None:
        self._database.execute("UPDATE entries SET place = ? WHERE id = ?", [index, id])

    def remove(self, id: int) -> None:
        self._database.execute("DELETE FROM entries WHERE id = ?", [id])
        self._database.execute("DELETE FROM lines WHERE entry = ?", [id])

    def exports(self) -> dict[str, ExportEntry]:
        rows = {name: orjson.loads(details) for name, details in self._database.execute("SELECT * FROM exports")}
        return {name: ExportEntry(basis, list(map(OwnFile._make, files))) for name, (basis, files) in rows.items()}

    def set_export(self, name: str, export: ExportEntry | None) -> None:
        if export is None:
            self._database.execute("DELETE FROM exports WHERE name = ?", [name])
        else:
            self._database.execute("REPLACE INTO exports VALUES (?, ?)", [name, _pack(export.basis, export.files)])

    def _pages(self, query: str) -> Iterator[Any]:
        """The rows, read a page at a time by their first column, so that the tables may change meanwhile."""
        last = -1
        while rows := self._database.execute(f"{query} LIMIT {_PAGE}", [last]).fetchall():
            yield from rows
            last = rows[-1][0]


def _pack(*values: object) -> bytes:
    return orjson.dumps(values, default=list)


def _input(index: int, source: bytes, occurrence: int, details: bytes, error: bytes | None) -> Input:
    stamp, recipe = orjson.loads(details)
    message = None if error is None else error.decode(errors="surrogatepass")
    return Input(os.fsdecode(source), Stamp(*stamp), message, index, occurrence, recipe)


def _entry(id: int, index: int, source: bytes, occurrence: int, details: bytes) -> Entry:
    stamp, recipe, digest, tally, files = orjson.loads(details)
    own = list(map(OwnFile._make, files))
    return Entry(id, index, os.fsdecode(source), occurrence, Stamp(*stamp), recipe, digest, Tally(*tally), own)
