"""What `predict` and `crop` share: their inputs, model, video and scale options, and running the job."""

import argparse
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.core.errors import DeviceError, InputError

if TYPE_CHECKING:
    from gpuforest.batch.job import Engine


def add_input_arguments(parser: argparse.ArgumentParser, size_option: str, size_default: str) -> None:
    """`size_option` is the command's name for the smallest face to detect. Its value is `detect_size`."""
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
    add("--model", metavar="M", help="accurate, fast, points, open or a model file (default: accurate)")
    add_device_argument(parser)

    faces = parser.add_argument_group("where the faces are (default: detect them)")
    add = faces.add_mutually_exclusive_group().add_argument
    add("--boxes", type=Path, metavar="FILE", help="take the boxes from a COCO file or an earlier faces.jsonl")
    add("--cropped", action="store_true", help="each whole image is one face's box")
    add(
        size_option,
        dest="detect_size",
        type=positive,
        metavar="PX",
        help=f"the smallest face to detect (default: {size_default})",
    )
    faces.add_argument(
        "--rolls",
        choices=("auto", "all", "upright"),
        default="auto",
        help="look for sideways and upside-down faces where there is no upright one (auto), always or never",
    )


def add_running_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("video").add_argument
    add(
        "--detect-every",
        type=positive,
        default=10,
        metavar="N",
        help="frames between searches for new faces (default: 10)",
    )
    add("--no-smoothing", action="store_true", help="give each frame's own fit")

    add = parser.add_argument_group("scale").add_argument
    add("--threads", type=positive, metavar="N", help="batches in work at once (default: the cores, up to 16)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster; 'local' starts one with a worker per GPU")
    add("--workers", type=positive, metavar="N", help="the number of workers for --scheduler local")


def run_from(arguments: argparse.Namespace, **own: Any) -> int:
    """Run the job that the shared arguments and the command's `own` fields of `Job` make. Gives the exit status."""
    import cv2

    from gpuforest.batch.job import Job
    from gpuforest.batch.runner import Plan, run_job

    cv2.setNumThreads(0)  # The job's threads fill the cores, and OpenCV's would spin beside them.
    if arguments.workers and arguments.scheduler != "local":
        raise InputError("--workers needs --scheduler local")
    job = Job(
        arguments.output,
        boxes=arguments.boxes,
        cropped=arguments.cropped,
        rolls=arguments.rolls,
        detect_every=arguments.detect_every,
        smooth=not arguments.no_smoothing,
        **own,
    )
    plan = Plan(arguments.inputs, job)
    with _engine(arguments) as engine:
        try:
            summary = run_job(plan, engine)
        except (KeyboardInterrupt, OSError, DeviceError):
            print("Stopped. The same command goes on from here.", file=sys.stderr)
            raise
    print(summary)
    return SOME_FAILED if summary.total.failures else 0


def _engine(arguments: argparse.Namespace) -> AbstractContextManager["Engine"]:
    from gpuforest.batch.engine import Threads
    from gpuforest.model import DEFAULT_MODEL, load

    model = arguments.model or DEFAULT_MODEL
    if arguments.scheduler:
        from gpuforest.batch.cluster import connect

        return connect(arguments.scheduler, model, arguments.device, arguments.workers, arguments.threads)
    return nullcontext(Threads(load(model, arguments.device), arguments.threads))


def printable(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def number_to(most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        with suppress(ValueError):
            if 0 <= (value := float(text)) <= most:
                return value
        raise argparse.ArgumentTypeError(f"expected a number from 0 to {most:g}, not {text!r}")

    return number


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)
