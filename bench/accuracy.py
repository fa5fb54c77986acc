"""The bundled models and dlib's released predictor on the test sets, from the sets' own boxes.

python -m bench.accuracy DATA [--peers PYTHON]
"""

import subprocess
import tempfile
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path

import numpy as np

import gpuforest
from bench.common import PEERS, add_peers_argument, data_parser, peers_python, print_table
from bench.training import dlib_xml
from gpuforest.core.geometry import box_similarities, similarity_boxes
from gpuforest.evaluation import evaluate
from gpuforest.evaluation.metrics import face_errors, failure_rate, point_errors
from gpuforest.io.datasets import Dataset, read_dataset

MODELS = ("points", "fast", "accurate", "open")
# dlib depends on its own detector's kind of box, so each set gives it the best of these scales and drops.
DLIB_BOXES = list(product((0.95, 1.05, 1.15), (-0.12, -0.06, 0.0)))
FIGURES = {
    "300w/common": ("nme",),
    "300w/challenging": ("nme",),
    "300w/masked": ("nme",),
    "cofw/test68": ("nme", "failures", "hidden_recall80", "hidden_precision", "hidden_recall"),
    "cofw/masktest": ("iou", "global", "average"),
    "lfw/test": ("iou",),
}


def dlib_figures(dataset: Dataset, peers: Path, scratch: Path) -> dict[str, float]:
    if len(dataset.scheme) != 68:
        return {}
    truth, boxes = (np.array([getattr(sample, name) for sample in dataset.samples]) for name in ("points", "box"))
    similarities = box_similarities(boxes)
    tried = np.concatenate(
        [similarity_boxes(similarities @ np.array([[scale, 1j * drop], [0, 1]])) for scale, drop in DLIB_BOXES]
    )
    samples = [replace(sample, box=box) for sample, box in zip(cycle(dataset.samples), tried)]
    faces, output = dlib_xml(samples, scratch / "faces.xml"), scratch / "points.npy"
    subprocess.run([peers, PEERS, "predict", faces, output], check=True)
    units, attempts = dataset.scheme.unit_lengths(truth, boxes), np.load(output).reshape(-1, *truth.shape)
    errors = min((face_errors(point_errors(points, truth, units)) for points in attempts), key=np.mean)
    return {"nme": float(errors.mean()), "failures": failure_rate(errors)}


def rows(data: Path, device: str, peers: Path, scratch: Path):
    models = [gpuforest.load(name, device) for name in MODELS]
    for suite, names in FIGURES.items():
        dataset = read_dataset(data / f"{suite}.json")
        columns = [evaluate(model, dataset).figures if model.has_masks or "nme" in names else {} for model in models]
        columns.append(dlib_figures(dataset, peers, scratch))
        for name in names:
            yield f"{suite}: `{name}`", *(column.get(name, "") for column in columns)


def main() -> None:
    parser = data_parser(__doc__)
    add_peers_argument(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = rows(arguments.data, arguments.device, peers_python(arguments.peers), Path(scratch))
        print_table(("Figure", *(f"`{name}`" for name in MODELS), "dlib"), table)


if __name__ == "__main__":
    main()
