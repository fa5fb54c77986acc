"""Find landmarks, their visibility and masks in photos and videos."""

import argparse

from gpuforest.cli.jobs import add_input_arguments, add_running_arguments, number_to, positive, printable, run_from

_FORMATS = ("jsonl", "csv", "coco", "pts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, "--min-size", "32")

    add = parser.add_argument_group("which faces to keep in each photo or frame").add_argument
    add("--min-score", type=number_to(1), metavar="S", help="those that score at least this, from 0 to 1")
    add("--max-faces", type=positive, metavar="N", help="the surest so many")

    add = parser.add_argument_group("what to write besides faces.jsonl").add_argument
    add("--masks", action="store_true", help="a PNG of the visible face, for each face")
    add("--rle-masks", action="store_true", help="each face's mask as COCO run lengths in its record, for crowds")
    add("--overlays", action="store_true", help="each photo or video with its faces drawn on it")
    add("--axes", action="store_true", help="overlays that also show each head's pose")
    add(
        "--format", action="extend", type=_formats, default=[], metavar="F", help="csv, coco or pts; commas for several"
    )
    add_running_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from gpuforest.batch.folder import RESULTS
    from gpuforest.batch.products import Masks, Overlays, RunLengthMasks
    from gpuforest.io.inputs import DEFAULT_MIN_SIZE

    products = [
        (arguments.masks, Masks()),
        (arguments.rle_masks, RunLengthMasks()),
        (arguments.overlays or arguments.axes, Overlays(arguments.axes)),
    ]
    status = run_from(
        arguments,
        products=tuple(product for wanted, product in products if wanted),
        formats=tuple(name for name in dict.fromkeys(arguments.format) if name != "jsonl"),
        min_size=arguments.detect_size or DEFAULT_MIN_SIZE,
        min_score=arguments.min_score,
        max_faces=arguments.max_faces,
    )
    print(f"Results are in {printable(arguments.output / RESULTS)}")
    return status


def _formats(text: str) -> list[str]:
    names = text.lower().split(",")
    if not set(names) <= set(_FORMATS):
        raise argparse.ArgumentTypeError(f"expected some of {', '.join(_FORMATS)}, not {text!r}")
    return names
