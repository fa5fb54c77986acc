"""The forest paper's three claims, on small forests trained on COFW.

python -m bench.forest_claims DATA [--trees N]
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.evaluation import evaluate
from gpuforest.io.datasets import read_dataset

VARIANTS = {
    "`preset=paper`": [],
    "a label for each pixel alone": [
        "forest.label_patch=1",
        "forest.stride=1",
        "forest.label_pairs=0",
        "forest.label_bits=1",
    ],
    "without the unmasked faces": ["forest.patches_unmasked=0"],
}


def with_gate(model: gpuforest.Model, gate: float) -> gpuforest.Model:
    forest, *rest = model.stages
    return gpuforest.Model(
        [type(forest)(replace(forest.settings, gate=gate), forest.arrays, model.scheme, model.backend), *rest]
    )


def rows(data: Path, trees: int, device: str, scratch: Path):
    points, masks = read_dataset(data / "cofw/test29.json"), read_dataset(data / "cofw/masktest.json")

    def figures(model: gpuforest.Model) -> list[float]:
        on_points, on_masks = evaluate(model, points).figures, evaluate(model, masks).figures
        return [
            on_points["nme"],
            on_points["hidden_recall80"],
            on_masks["global"],
            on_masks["average"],
            on_masks["iou"],
        ]

    for number, (name, overrides) in enumerate(VARIANTS.items()):
        settings = ["preset=paper", f"forest.trees={trees}", *overrides]
        model = gpuforest.train(data / "cofw/train.json", scratch / f"{number}.npz", settings, device=device)
        yield name, *figures(model)
        if not overrides:
            yield "without the mask gate", *figures(with_gate(model, 0))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--trees", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        header = (f"{arguments.trees} trees", "Error", "Hidden recall at 80%", "Mask: global", "average", "IoU")
        print_table(header, rows(arguments.data, arguments.trees, arguments.device, Path(scratch)))


if __name__ == "__main__":
    main()
