"""Result files. JSON Lines is written as the run goes; the other formats are made from it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gpuforest.core.schemes import Scheme
from gpuforest.io.results.coco import write_coco
from gpuforest.io.results.csv import write_csv
from gpuforest.io.results.pts import write_pts


class Export(NamedTuple):
    """`write` takes the JSON Lines file, its scheme and the path to make, which is called `name`."""

    name: str
    write: Callable[[Path, Scheme, Path], None]


EXPORTS = {
    "csv": Export("faces.csv", write_csv),
    "coco": Export("faces.json", write_coco),
    "pts": Export("pts", write_pts),
}
