"""Is each departure from the forest paper needed? Small forests, with one switched off, on held-out faces.

python -m bench.forest_departures DATA [lfw|cofw] ["KEY=VALUE ..." ...]

Each further argument is a trial, in place of the departures.
"""

import tempfile
from pathlib import Path

import gpuforest
from bench.common import data_parser, print_table
from bench.forest_claims import DEPARTURES, TOGETHER, training_sets
from gpuforest.evaluation import evaluate
from gpuforest.training.config import compose_settings
from gpuforest.training.run import Sources, prepare_job
from gpuforest.training.stages import train_stage

SMALL = (*TOGETHER, "forest.trees=4", "data.validation=0.2")


def trial(data: Path, device: str, first: str, words: str) -> tuple[object, ...]:
    settings = compose_settings([*SMALL, *words.split()])
    with tempfile.TemporaryDirectory() as scratch:
        job = prepare_job(Sources(training_sets(data, first), device=device), settings, Path(scratch))
        with job.backend.active():
            model = gpuforest.Model([train_stage(job, kind, own) for kind, own in settings.plan])
    figures = evaluate(model, job.corpus.held_out[0]).figures
    return f"`{words or 'preset=paper'}`", *(figures[name] for name in ("nme", "global", "average"))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("first", nargs="?", choices=["lfw", "cofw"], default="lfw")
    parser.add_argument("trials", nargs="*", default=["", *DEPARTURES])
    arguments = parser.parse_args()
    rows = (trial(arguments.data, arguments.device, arguments.first, words) for words in arguments.trials)
    print_table(("Forest", "Error", "Mask: global", "average"), rows)


if __name__ == "__main__":
    main()
