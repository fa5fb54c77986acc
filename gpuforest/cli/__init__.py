"""The command line. Each command's module has `add_arguments` and `run`, and imports its heavy parts late."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from gpuforest import __version__
from gpuforest.core.errors import GpuforestError

COMMANDS = ("predict", "crop", "train", "evaluate", "check", "demo", "info")
SOME_FAILED, WRONG_CALL, INTERRUPTED = 1, 2, 130


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", metavar="D", help="auto (default), cpu, cuda or cuda:N")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="gpuforest", description="Facial landmarks, their visibility and a mask of the visible face."
    )
    parser.add_argument("--version", action="version", version=f"gpuforest {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        if argv and argv[0] in COMMANDS and argv[0] != name:
            continue
        command = import_module(f"gpuforest.cli.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    if argv and argv[0] in COMMANDS:
        # Only a command's own parser lets options stand between its inputs.
        arguments = subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    else:
        arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name must not stop a run in an ASCII locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gpuforest").setLevel(logging.INFO)
    try:
        return arguments.run(arguments)
    except GpuforestError as error:
        return _fail(error, WRONG_CALL)
    except OSError as error:
        return _fail(error, SOME_FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)


def _fail(reason: object, status: int) -> int:
    print(f"gpuforest: {reason}", file=sys.stderr)
    return status
