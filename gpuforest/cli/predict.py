"""Find landmarks, their visibility and masks in photos and videos."""

import argparse
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.core.errors import DeviceError, InputError

if TYPE_CHECKING:
    from gpuforest.batch.job import Engine

_FORMATS = ("jsonl", "csv", "coco", "pts")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="photos, videos, folders, or .txt files that list them")
    add(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="DIR",
        help="a later run does only what is missing, failed or changed here",
    )
    add("--model", metavar="M", help="accurate, fast, points or a model file (default: accurate)")
    add_device_argument(parser)

    faces = parser.add_argument_group("where the faces are (default: detect them)")
    add = faces.add_mutually_exclusive_group().add_argument
    add("--boxes", type=Path, metavar="FILE", help="take the boxes from a COCO file or an earlier faces.jsonl")
    add("--cropped", action="store_true", help="each whole image is one face's box")
    add(
        "--min-size",
        type=_positive,
        default=32,
        metavar="PX",
        help="the smallest face to detect (default: 32)",
    )

    faces.add_argument(
        "--rolls",
        choices=("auto", "all", "upright"),
        default="auto",
        help="look for sideways and upside-down faces where there is no upright one (auto), always or never",
    )

    add = parser.add_argument_group("which faces to keep in each photo or frame").add_argument
    add("--min-score", type=_score, metavar="S", help="those that score at least this, from 0 to 1")
    add("--max-faces", type=_positive, metavar="N", help="the surest so many")

    add = parser.add_argument_group("what to write besides faces.jsonl").add_argument
    add("--masks", action="store_true", help="a PNG of the visible face, for each face")
    add("--rle-masks", action="store_true", help="each face's mask as COCO run lengths in its record, for crowds")
    add("--overlays", action="store_true", help="each photo or video with its faces drawn on it")
    add(
        "--format",
        action="extend",
        type=_formats,
        default=[],
        metavar="F",
        help="csv, coco or pts; commas for several",
    )

    add = parser.add_argument_group("video").add_argument
    add(
        "--detect-every",
        type=_positive,
        default=10,
        metavar="N",
        help="frames between searches for new faces (default: 10)",
    )
    add("--no-smoothing", action="store_true", help="give each frame's own fit")

    add = parser.add_argument_group("scale").add_argument
    add(
        "--threads",
        type=_positive,
        metavar="N",
        help="batches in work at once (default: the cores, up to 16)",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster; 'local' starts one with a worker per GPU",
    )
    add("--workers", type=_positive, metavar="N", help="the number of workers for --scheduler local")


def run(arguments: argparse.Namespace) -> int:
    from gpuforest.batch.folder import RESULTS
    from gpuforest.batch.job import Job
    from gpuforest.batch.picture import Product
    from gpuforest.batch.products import Masks, Overlays, RunLengthMasks
    from gpuforest.batch.runner import Plan, run_job

    if arguments.workers and arguments.scheduler != "local":
        raise InputError("--workers needs --scheduler local")
    products: dict[str, Product] = {"masks": Masks(), "rle_masks": RunLengthMasks(), "overlays": Overlays()}
    job = Job(
        arguments.output,
        boxes=arguments.boxes,
        cropped=arguments.cropped,
        products=tuple(product for option, product in products.items() if getattr(arguments, option)),
        formats=tuple(name for name in dict.fromkeys(arguments.format) if name != "jsonl"),
        min_size=arguments.min_size,
        min_score=arguments.min_score,
        max_faces=arguments.max_faces,
        rolls=arguments.rolls,
        detect_every=arguments.detect_every,
        smooth=not arguments.no_smoothing,
    )
    plan = Plan(arguments.inputs, job)
    with _engine(arguments) as engine:
        try:
            summary = run_job(plan, engine)
        except (KeyboardInterrupt, OSError, DeviceError):
            print("Stopped. The same command goes on from here.", file=sys.stderr)
            raise
    print(summary)
    print(f"Results are in {str(job.output / RESULTS).encode(errors='replace').decode()}")
    return SOME_FAILED if summary.total.failures else 0


def _engine(arguments: argparse.Namespace) -> AbstractContextManager["Engine"]:
    from gpuforest.batch.engine import Threads
    from gpuforest.model import DEFAULT_MODEL, load

    model = arguments.model or DEFAULT_MODEL
    if arguments.scheduler:
        from gpuforest.batch.cluster import connect

        return connect(arguments.scheduler, model, arguments.device, arguments.workers, arguments.threads)
    return nullcontext(Threads(load(model, arguments.device), arguments.threads))


def _score(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (score := float(text)) <= 1:
            return score
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, not {text!r}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def _formats(text: str) -> list[str]:
    names = text.lower().split(",")
    if not set(names) <= set(_FORMATS):
        raise argparse.ArgumentTypeError(f"expected some of {', '.join(_FORMATS)}, not {text!r}")
    return names
