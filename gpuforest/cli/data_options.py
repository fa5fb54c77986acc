"""The options of every command that reads labelled faces."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuforest.core.schemes import Scheme

DATA_HELP = "COCO keypoints, a CVAT export, dlib XML, a WFLW or Dantone list, or a folder of .pts files"


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--scheme`, parsed as text for `chosen_scheme`, and `--masks`, parsed as a path."""
    parser.add_argument(
        "--scheme",
        metavar="S",
        help="the points' layout: ibug68, wflw98, cofw29, lfw10 or a YAML file (default: from the data)",
    )
    parser.add_argument(
        "--masks",
        type=Path,
        metavar="DIR",
        help="a folder of PNG masks of the visible face, named after the photos",
    )


def chosen_scheme(arguments: argparse.Namespace) -> "Scheme | None":
    from gpuforest.io.scheme_files import read_scheme

    return None if arguments.scheme is None else read_scheme(arguments.scheme)


def short_names(paths: Sequence[Path]) -> dict[str, Path]:
    """Each distinct path under its stem, led by as many of its folders as it takes to tell them apart."""
    distinct = {path.resolve(): path for path in paths}
    for depth in range(1, max(len(path.parts) for path in distinct)):
        names = ["/".join([*path.parent.parts[1:], path.stem][-depth:]) for path in distinct]
        if len(set(names)) == len(names):
            return dict(zip(names, distinct.values(), strict=True))
    return {f"{path.stem}-{place}": path for place, path in enumerate(distinct.values(), 1)}
