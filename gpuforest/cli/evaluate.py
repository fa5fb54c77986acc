"""Score models on labelled faces, and write a report."""

import argparse
import sys
from pathlib import Path

from gpuforest.cli import SOME_FAILED, add_device_argument
from gpuforest.cli.data_options import DATA_HELP, add_data_arguments, chosen_scheme, short_names
from gpuforest.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", type=Path, metavar="FILE", help=DATA_HELP)
    parser.add_argument(
        "--model",
        action="append",
        metavar="M",
        help="a bundled model's name or a model file; repeat it to compare several",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="write evaluation.json and report.html here")
    add_device_argument(parser)
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    import gpuforest
    from gpuforest.checks import require_usable
    from gpuforest.evaluation import Evaluation, evaluate, format_table
    from gpuforest.evaluation.report import describe, write_report
    from gpuforest.io.datasets import read_dataset

    scheme = chosen_scheme(arguments)
    paths = short_names(arguments.data)
    datasets = {name: read_dataset(path, scheme, arguments.masks) for name, path in paths.items()}
    for dataset in datasets.values():
        require_usable(dataset)
    models = {name: gpuforest.load(name, device=arguments.device) for name in arguments.model or [_default_model()]}
    if arguments.output is not None:
        arguments.output.mkdir(parents=True, exist_ok=True)

    results: dict[str, dict[str, Evaluation]] = {}
    refusals = []
    for name, dataset in datasets.items():
        scored = {}
        for model_name, model in models.items():
            try:
                scored[model_name] = evaluate(model, dataset)
            except InputError as error:
                refusals.append(f"{model_name}: {error}")
        if scored:
            results[name] = scored
            table = format_table({model_name: result.figures for model_name, result in scored.items()})
            print(f"{dataset.path}: {describe(scored)}\n{table}\n", flush=True)
    if not results:
        raise InputError("\n".join(refusals))
    if arguments.output is not None:
        print("Wrote", " and ".join(map(str, write_report(results, arguments.output))))
    for refusal in refusals:
        print(f"gpuforest: {refusal}", file=sys.stderr)
    return SOME_FAILED if refusals else 0


def _default_model() -> str:
    from gpuforest.model import DEFAULT_MODEL

    return DEFAULT_MODEL
