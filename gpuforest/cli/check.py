"""Look for faults in labelled data, and draw a contact sheet of it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gpuforest.cli import SOME_FAILED
from gpuforest.cli.data_options import DATA_HELP, add_data_arguments, chosen_scheme, short_names

if TYPE_CHECKING:
    from gpuforest.io.datasets import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="DATA", help=DATA_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where to put the contact sheet (default: here)",
    )
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from gpuforest.checks import check_dataset
    from gpuforest.checks.contact_sheet import contact_sheet
    from gpuforest.io.datasets import read_what_is_sound
    from gpuforest.io.images import write_image

    scheme, status = chosen_scheme(arguments), 0
    for name, path in short_names(arguments.data).items():
        dataset, faults = read_what_is_sound(path, scheme, arguments.masks)
        problems = faults + check_dataset(dataset, decode=True)
        errors = sum(problem.is_error for problem in problems)
        print(*problems, *_summary(dataset), f"  errors: {errors}, warnings: {len(problems) - errors}", sep="\n")
        if (sheet := contact_sheet(dataset, problems)) is not None:
            arguments.output.mkdir(parents=True, exist_ok=True)
            target = arguments.output / f"{name.replace('/', '-')}.contact-sheet.jpg"
            write_image(target, sheet)
            print(f"  contact sheet: {target}")
        if errors:
            status = SOME_FAILED
    return status


def _summary(dataset: "Dataset") -> list[str]:
    samples, scheme = dataset.samples, dataset.scheme
    lines = [
        str(dataset.path),
        f"  faces: {len(samples)}, photos with faces: {len({sample.image for sample in samples})}, "
        f"photos without: {len(dataset.backgrounds)}",
    ]
    if scheme is not None:
        mirror = "no mirror table, so nothing will be mirrored" if scheme.mirror is None else "with a mirror table"
        lines += [
            f"  scheme: {scheme.name}, {len(scheme)} points, {mirror}; unit of error: {scheme.unit_name}",
            f"  faces with a mask: {sum(sample.read_mask is not None for sample in samples)}, "
            f"with hidden flags: {sum(sample.hidden is not None for sample in samples)}",
        ]
    return lines
