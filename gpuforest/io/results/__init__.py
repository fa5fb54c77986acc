"""Result files. JSON Lines is written as the run goes; the other formats are made from it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.coco import write_coco
from gpuforest.io.results.crop_table import write_crop_table
from gpuforest.io.results.csv import write_csv
from gpuforest.io.results.jsonl import Record
from gpuforest.io.results.pts import pts_files


class FileExport(NamedTuple):
    """One file for the whole job. `write` takes the JSON Lines file, its scheme and the open file."""

    name: str
    write: Callable[[Path, Scheme, BinaryIO], None]


class FolderExport(NamedTuple):
    """A folder with a file for each face. `files` gives the end of each one's name and its contents."""

    name: str
    files: Callable[[Record], Iterator[tuple[str, bytes]]]


EXPORTS: dict[str, FileExport | FolderExport] = {
    "csv": FileExport("faces.csv", write_csv),
    "coco": FileExport("faces.json", write_coco),
    "crops": FileExport("crops.csv", write_crop_table),
    "pts": FolderExport("pts", pts_files),
}
