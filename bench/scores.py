"""How well `scores` tells a good fit from a poor one and from a non-face, and how well visibility is calibrated.

python -m bench.scores DATA [--model M ...]
"""

from pathlib import Path

import numpy as np

import gpuforest
from bench.common import data_parser, print_table
from gpuforest.evaluation import evaluate
from gpuforest.evaluation.metrics import FAILURE_LIMIT, face_errors, point_errors, roc_auc
from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image

SUITES = ("300w/common", "300w/challenging", "300w/masked", "cofw/test68")


def non_faces(data: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Five random squares in each test scene that has no face."""
    random = np.random.default_rng(0)
    scenes = [
        read_image(scene.image)
        for scene in read_dataset(data / "scenes/test.json").backgrounds
        if not len(scene.ignore)
    ]
    sides = [random.uniform(48, 200, (5, 1)) for _ in scenes]
    corners = [random.uniform(0, scene.shape[1::-1] - side) for scene, side in zip(scenes, sides, strict=True)]
    return scenes, [np.c_[corner, corner + side] for corner, side in zip(corners, sides, strict=True)]


def rows(data: Path, names: list[str], device: str):
    samples = [sample for suite in SUITES for sample in read_dataset(data / f"{suite}.json").samples]
    truth, boxes = np.array([sample.points for sample in samples]), np.array([sample.box for sample in samples])
    for name in names:
        model = gpuforest.load(name, device)
        faces = model.predict([sample.image for sample in samples], boxes[:, None])
        good = face_errors(point_errors(faces.points, truth, model.scheme.unit_lengths(truth, boxes))) <= FAILURE_LIMIT
        scores = np.r_[faces.scores, model.predict(*non_faces(data)).scores]
        calibration = evaluate(model, read_dataset(data / "cofw/test68.json")).figures.get("hidden_ece")
        areas = roc_auc(faces.scores, good), roc_auc(scores, np.arange(len(scores)) < len(faces))
        yield (
            f"`{name}`",
            (~good).sum(),
            *(f"{area / 100:.4f}" for area in areas),
            f"{calibration / 100:.3f}" if calibration else "",
        )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=["points", "fast", "accurate", "open"])
    arguments = parser.parse_args()
    header = ("Model", "Poor fits", "AUC: good or poor fit", "AUC: face or not", "Visibility's calibration error")
    print_table(header, rows(arguments.data, arguments.model, arguments.device))


if __name__ == "__main__":
    main()
