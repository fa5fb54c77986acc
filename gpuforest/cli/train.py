"""Train a model on labelled faces."""

import argparse
import re
from pathlib import Path

from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.cli.data_options import DATA_HELP, add_data_arguments, chosen_scheme
from gpuforest.core.errors import InputError

_OVERRIDE = re.compile(r"[+~]{0,2}[\w./@]+=")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides: preset=paper forest.trees=5"
    )
    parser.add_argument("--data", nargs="+", action="extend", required=True, metavar="FILE", help=DATA_HELP)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="MODEL",
        help="the model file; a folder for a sweep",
    )
    parser.add_argument("--occluders", type=Path, metavar="DIR", help="cut-outs with transparency, to paste over faces")
    parser.add_argument("--init", metavar="MODEL", help="a bundled model's name or a model file to start from")
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="a folder with presets of your own in preset/")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values such as forest.trees=4,8")
    add_data_arguments(parser)
    add_device_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from gpuforest.training.config import compose_settings
    from gpuforest.training.run import Sources
    from gpuforest.training.run import run as run_training

    # `--data` takes every word up to the next option, and so also the overrides that follow it.
    strays = [word for word in arguments.data if _OVERRIDE.match(word) and not Path(word).exists()]
    data, overrides = (
        [Path(word) for word in arguments.data if word not in strays],
        strays + arguments.overrides,
    )
    if not data:
        raise InputError("--data names no file")
    sources = Sources(
        data, arguments.occluders, chosen_scheme(arguments), arguments.masks, arguments.init, arguments.device
    )
    if not arguments.multirun:
        run_training(sources, compose_settings(sources.overrides(overrides), arguments.config_dir), arguments.output)
        return 0
    from gpuforest.training.sweep import sweep

    folder = arguments.output.with_suffix("") if arguments.output.suffix == ".npz" else arguments.output
    table, failures = sweep(sources, overrides, folder, arguments.config_dir)
    print(table)
    return SOME_FAILED if failures else 0
