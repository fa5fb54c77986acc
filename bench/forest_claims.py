"""The forest paper's results: full forests on LFW, COFW and 300-W together, its Table 1, its claims and its curves.

python -m bench.forest_claims DATA [--seeds 0 1 2] [--work FOLDER] [--curves FILE.svg] [KEY=VALUE ...]

The folder keeps the models and each finished part's results, so the command resumes. Empty it after changing the code.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import gpuforest
from bench.common import data_parser, mean_and_spread, print_table
from bench.forest_rivals import CentrePixel, OptimisedSelection, SimpleFusion, WithCrf
from gpuforest.evaluation import evaluate, metrics
from gpuforest.io.datasets import read_dataset
from gpuforest.stages.forest import Forest
from gpuforest.stages.visibility import Visibility
from gpuforest.training.config import compose_settings
from gpuforest.training.forest import Trainer, TreeData
from gpuforest.training.job import Arrays, Job, read_arrays, write_arrays
from gpuforest.training.run import Sources, clear_checkpoints, prepare_job

PRESET, LITERAL = "`preset=paper`", "Every departure off"
TOGETHER = ("preset=paper", "data.scheme=first")
DEPARTURES = (
    *("forest.gate=0.78", "forest.patch=12 forest.central_share=0", "forest.single_share=0"),
    "forest.label_bits=0 forest.label_pairs=256",
    *("forest.patches_unmasked=100", "forest.cover_share=0 forest.face_share=0.5", "forest.variance_floor=0.25"),
    *("forest.prior=0", "forest.mask_prior=0", "visibility.within_face=false"),
)
DEPARTURES_OFF = " ".join(DEPARTURES).split()
TEN_IN_COFW = [8, 10, 22, 23, 27, 24, 11, 9, 18, 19]
CRF_STRENGTHS = (0.5, 1, 2, 4)
TABLE_1 = {
    "BaselineRF": (68.8, 71.2),
    "BaselineRF + CRF": (81.7, 86.6),
    "StructureRF + simple fusion": (73.6, 74.2),
    "FullRF + simple fusion": (74.8, 75.1),
    "FullRF + optimised selection": (78.8, 81.7),
    "The structured criterion, with regression nodes": (83.9, 88.6),
}
NO_GATE, PAPERS_GATE, MASKED_ONLY = "Without the gate", "With the gate at 0.78", "Without the unmasked faces"


def training_sets(data: Path, first: str) -> list[Path]:
    """The first gives the model its points and its kind of box."""
    return [data / name / "train.json" for name in dict.fromkeys([first, "lfw", "cofw", "300w"])]


def mask_results(model: gpuforest.Model, data: Path) -> Arrays:
    figures = evaluate(model, read_dataset(data / "cofw/masktest.json")).figures
    return {name: np.array(figures[name]) for name in ("global", "average")}


def cofw_results(model: gpuforest.Model, data: Path) -> Arrays:
    """`errors` are of the ten points that the paper scores."""
    result = evaluate(model, read_dataset(data / "cofw/test29.json"))
    probability, hidden = result.hidden_points
    errors = metrics.face_errors(result.errors[:, TEN_IN_COFW])
    return {"errors": errors, "probability": probability, "hidden": hidden, **mask_results(model, data)}


def lfw_results(model: gpuforest.Model, data: Path) -> Arrays:
    return {"errors": evaluate(model, read_dataset(data / "lfw/test.json")).face_errors}


def masked_only(data: TreeData) -> TreeData:
    patches, first = data.patches, slice(data.patches.masked)
    kept = {name: getattr(patches, name)[first] for name in ("sites", "mask_sites", "affinity", "faceness")}
    offsets = data.offsets._replace(centres=data.offsets.centres[first], faces=data.offsets.faces[first])
    return replace(data, patches=replace(patches, **kept), offsets=offsets)


def grow_forests(job: Job, ours: Trainer) -> dict[str, tuple]:
    """The settings and arrays of each forest. Tree by tree, they all learn from the same patches."""
    settings, middle = ours.settings, slice(ours.settings.label_patch // 2, ours.settings.label_patch // 2 + 1)
    rival = replace(settings, votes_per_leaf=0, move=0, mask_prior=0, label_pairs=0, label_bits=1)
    trainers = {
        "ours": ours,
        "masked": ours,
        "centre": Trainer(job, rival),
        "pixel": Trainer(job, replace(rival, label_patch=1, stride=1, leaf_label="mean")),
        "full": Trainer(job, replace(rival, label_bits=2)),
    }
    for number in range(settings.trees):
        if not (job.folder / f"full-{number}.npz").exists():
            data = ours.tree_data(number)
            fewer, by_centre = masked_only(data), trainers["centre"].grow(data, number, CentrePixel)
            plans = {
                "ours": (data, ours.grow(data, number)),
                "masked": (fewer, ours.grow(fewer, number)),
                "centre": (data, by_centre),
                "pixel": (replace(data, labels=data.labels[:, middle, middle]), by_centre),
                "full": (data, trainers["full"].grow(data, number, CentrePixel)),
            }
            for name, plan in plans.items():
                job.save(f"{name}-{number}", trainers[name].tree(*plan, number))
    return {
        name: (trainer.settings, trainer.forest([job.saved(f"{name}-{tree}") for tree in range(settings.trees)]))
        for name, trainer in trainers.items()
    }


def compared(data: Path, device: str, words: Sequence[str], path: Path) -> Arrays:
    """One seed's Table 1 and claims, as "row/figure". Its model of `preset=paper` is saved as `path`."""
    settings = compose_settings(words)
    job = prepare_job(Sources(training_sets(data, "cofw"), device=device), settings, path.with_suffix(".checkpoints"))
    scheme, backend = job.corpus.scheme, job.backend
    with backend.active():
        forests = grow_forests(job, Trainer(job, settings.forest))
    visibility = Visibility(settings.visibility, {"mean_shape": job.corpus.mean_shape}, scheme, backend)

    def model(forest: str, kind: type[Forest] = Forest, **changes: float) -> gpuforest.Model:
        section, arrays = forests[forest]
        return gpuforest.Model([kind(replace(section, **changes), arrays, scheme, backend), visibility])

    held_out = replace(job.corpus.held_out[0], samples=[s for s in job.corpus.held_out[0].samples if s.read_mask])
    with_crf, accuracies = model("pixel", WithCrf), {}
    for with_crf.stages[0].strength in CRF_STRENGTHS:
        accuracies[with_crf.stages[0].strength] = evaluate(with_crf, held_out).figures["global"]
    with_crf.stages[0].strength = max(CRF_STRENGTHS, key=accuracies.__getitem__)
    rivals = [model("pixel", SimpleFusion), with_crf, model("centre", SimpleFusion), model("full", SimpleFusion)]
    rivals += [model("full", OptimisedSelection), model("ours", SimpleFusion)]
    rows = {name: mask_results(rival, data) for name, rival in zip(TABLE_1, rivals, strict=True)}
    claims = {PRESET: ("ours", settings.forest.gate), NO_GATE: ("ours", 0), PAPERS_GATE: ("ours", 0.78)}
    for name, (forest, gate) in (claims | {MASKED_ONLY: ("masked", settings.forest.gate)}).items():
        rows[name] = cofw_results(model(forest, gate=gate), data)
    model("ours").save(path)
    clear_checkpoints(job)
    return {f"{row}/{figure}": values for row, results in rows.items() for figure, values in results.items()}


def trained(data: Path, device: str, first: str, words: Sequence[str], path: Path) -> Arrays:
    if not path.exists():
        gpuforest.train(training_sets(data, first), path, words, device=device)
    model = gpuforest.load(path, device)
    return (lfw_results if first == "lfw" else cofw_results)(model, data)


def kept(work: Path, name: str, measure: Callable[[Path], Arrays]) -> Arrays:
    if not (path := work / f"{name}.results.npz").exists():
        write_arrays(path, measure(work / f"{name}.npz"))
    return read_arrays(path)


def recall(results: Arrays) -> float:
    return metrics.recall_at_precision(results["probability"], results["hidden"])


def draw_curves(path: Path, lfw: dict[str, list[Arrays]], cofw: dict[str, list[Arrays]]) -> None:
    """The seeds of a row are pooled."""

    def pooled(runs: list[Arrays], name: str) -> np.ndarray:
        return np.concatenate([run[name] for run in runs])

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuforest"}):
        figure = Figure((12, 3.6), layout="constrained")
        *error_charts, hidden_chart = figure.subplots(1, 3)
        for axes, title, rows in zip(error_charts, ("LFW", "COFW"), (lfw, cofw), strict=True):
            limits = np.linspace(0, 25, 101)
            for name, runs in rows.items():
                axes.plot(limits, 100 * (pooled(runs, "errors") <= limits[:, None]).mean(axis=1), label=name.strip("`"))
            axes.set(title=f"{title}, ten points", xlabel="Error (% of the eye distance)", ylabel="Faces within it (%)")
        for name in (PRESET, LITERAL):
            precision, found = metrics.precision_recall_curve(
                *(pooled(cofw[name], n) for n in ("probability", "hidden"))
            )
            shown = np.linspace(0, len(found) - 1, 200, dtype=int)
            hidden_chart.plot(found[shown], precision[shown], label=name.strip("`"))
        hidden_chart.plot(57, 80, "k*", label="Published")
        hidden_chart.set(title="COFW, hidden points", xlabel="Recall (%)", ylabel="Precision (%)")
        for axes in figure.axes:
            axes.set(xlim=(0, None), ylim=(0, 101))
            axes.grid(alpha=0.3)
            axes.legend(fontsize=8)
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="for every forest; give them a --work of their own"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--work", type=Path, default=Path("build/forest"))
    parser.add_argument("--curves", type=Path, help="default: curves.svg in that folder")
    arguments = parser.parse_intermixed_args()
    given, work, words = (arguments.data, arguments.device), arguments.work, [*TOGETHER, *arguments.overrides]
    work.mkdir(parents=True, exist_ok=True)

    lfw = {PRESET: [kept(work, "lfw", partial(trained, *given, "lfw", words))]}
    seeds = [
        kept(work, f"cofw-{seed}", partial(compared, *given, [*words, f"seed={seed}"])) for seed in arguments.seeds
    ]
    literal = [*words, *DEPARTURES_OFF]
    lfw[LITERAL] = [kept(work, "lfw-literal", partial(trained, *given, "lfw", literal))]

    def row(name: str) -> list[Arrays]:
        return [{key.split("/")[1]: run[key] for key in run if key.startswith(f"{name}/")} for run in seeds]

    cofw = {PRESET: row(PRESET), LITERAL: [kept(work, "cofw-literal", partial(trained, *given, "cofw", literal))]}
    cofw |= {name: row(name) for name in (NO_GATE, PAPERS_GATE, MASKED_ONLY)}

    def masks(runs: list[Arrays]) -> list[str]:
        return [mean_and_spread([run[name] for run in runs], 1) for name in ("global", "average")]

    def error(runs: list[Arrays]) -> str:
        return mean_and_spread([run["errors"].mean() for run in runs])

    print_table(("LFW", "Error"), ((name, error(runs)) for name, runs in lfw.items()))
    print_table(
        ("COFW", "Error", "Hidden recall at 80%", "Mask: global", "average"),
        ((name, error(runs), mean_and_spread(list(map(recall, runs)), 1), *masks(runs)) for name, runs in cofw.items()),
    )
    print_table(
        ("Table 1", "Published: global", "average", "Measured: global", "average"),
        ((name, *map(str, published), *masks(row(name))) for name, published in TABLE_1.items()),
    )
    draw_curves(arguments.curves or work / "curves.svg", lfw, cofw)


if __name__ == "__main__":
    main()
