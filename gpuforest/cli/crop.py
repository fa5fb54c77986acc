"""Write aligned crops of the faces that pass some filters, and a table of why the others do not."""

import argparse
from dataclasses import fields

from gpuforest.cli.jobs import add_input_arguments, add_running_arguments, number_to, positive, printable, run_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, "--detect-size", "32, or --min-size if that is less")

    crops = parser.add_argument_group("the crops")
    add = crops.add_argument
    add("--template", choices=("arcface", "ffhq"), default="arcface", help="for recognisers (default), or generators")
    add("--size", type=positive, metavar="PX", help="default: 112 for arcface, 1024 for ffhq")
    add = crops.add_mutually_exclusive_group().add_argument
    add("--alpha", action="store_const", const="visible", help="the mask of the visible face as each PNG's alpha")
    add("--whole-alpha", dest="alpha", action="store_const", const="whole", help="the same with its covered parts")
    add("--jpeg", action="store_true", help="JPEG files, not PNG")

    add, share = parser.add_argument_group("which faces get one (default: all)").add_argument, number_to(1)
    add("--min-size", type=positive, metavar="PX", help="the side of the face's box")
    add("--min-score", type=share, metavar="S", help="from 0 to 1")
    add("--max-covered", type=share, metavar="SHARE", help="of the whole face, from 0 to 1")
    add(
        "--min-visible",
        action="extend",
        type=_regions,
        default=[],
        metavar="REGION[=P]",
        help="each point of it has this visibility (default: 0.5); commas for several: left_eye,right_eye,mouth=0.8",
    )
    for angle in ("yaw", "pitch", "roll"):
        add(f"--max-{angle}", type=number_to(180), metavar="DEGREES", help="to either side")
    add("--min-eye-openness", type=share, metavar="R", help="each eye's height over its width; 0.2 leaves out blinks")
    add("--min-sharpness", type=share, metavar="S", help="of the crop, from 0 to 1; at 112 px, 0.3 leaves out blur")
    add("--max-faces", type=positive, metavar="N", help="the surest so many that pass, in each photo or frame")
    add_running_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from gpuforest.batch.cropping import Crops
    from gpuforest.batch.filters import Filters
    from gpuforest.batch.folder import RESULTS
    from gpuforest.faces.templates import template_named
    from gpuforest.io.inputs import DEFAULT_MIN_SIZE
    from gpuforest.io.results import EXPORTS
    from gpuforest.io.results.crop_table import count_crops

    limits = {each.name: getattr(arguments, each.name) for each in fields(Filters)}
    limits["min_visible"] = dict(arguments.min_visible)
    crops = Crops(
        arguments.template,
        template_named(arguments.template, arguments.size).size,
        arguments.alpha,
        ".jpg" if arguments.jpeg else ".png",
        Filters(**limits),
    )
    detect_size = arguments.detect_size or min(arguments.min_size or DEFAULT_MIN_SIZE, DEFAULT_MIN_SIZE)
    status = run_from(arguments, products=(crops,), formats=("crops",), min_size=detect_size)
    count, reasons = count_crops(arguments.output / RESULTS)
    print(f"{count:,} crop{'s' * (count != 1)} in {printable(arguments.output / crops.folders[0])}")
    if reasons:
        print("Left out for", ", ".join(f"{name} ({faces:,})" for name, faces in reasons.most_common()))
    print(f"Every face is in {printable(arguments.output / EXPORTS['crops'].name)}")
    return status


def _regions(text: str) -> list[tuple[str, float]]:
    pairs = (word.partition("=") for word in text.split(","))
    return [(name.strip(), number_to(1)(least) if equals else 0.5) for name, equals, least in pairs]
