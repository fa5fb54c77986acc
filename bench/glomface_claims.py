"""The experiments of GlomFace's supplement, at a size that fits a CPU.

python -m bench.glomface_claims DATA blocks|hierarchy|overfit [--steps N] [--seeds 0 1 2] [--work FOLDER]

blocks      the bundled models on 300-W under a square of noise
hierarchy   a narrow copy of the paper's network with and without its hierarchy, scored on covered faces
overfit     preset=glomface, at the paper's size, on a few faces
"""

import tempfile
from pathlib import Path

import numpy as np

import gpuforest
from bench import glomface_hierarchy
from bench.common import data_parser, print_table
from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import similarity_boxes
from gpuforest.evaluation.metrics import face_errors, point_errors
from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image
from gpuforest.training.config import compose_settings
from gpuforest.training.run import Sources, prepare_job
from gpuforest.training.stages import train_stage

BLOCKS = (0, 20, 40, 60, 80, 100)
FACE_SIZE = 200  # The supplement does not say how large its faces are. Blocks are scaled as if the box were this wide.


def block_rows(data: Path, device: str):
    datasets = [read_dataset(data / f"300w/{name}.json") for name in ("common", "challenging")]
    samples = [sample for dataset in datasets for sample in dataset.samples]
    truth, boxes = np.array([sample.points for sample in samples]), np.array([sample.box for sample in samples])
    models = [gpuforest.load(name, device) for name in ("accurate", "fast")]
    for block in BLOCKS:
        random, images = np.random.default_rng(block), [read_image(sample.image).copy() for sample in samples]
        for image, box in zip(images, boxes, strict=True):
            side = round(block / FACE_SIZE * np.sqrt(np.prod(box[2:] - box[:2])))
            x, y = np.maximum(random.uniform(box[:2], box[2:] - side), 0).astype(int)
            region = image[y : y + side, x : x + side]
            region[...] = random.integers(0, 256, region.shape)
        units = datasets[0].scheme.unit_lengths(truth, boxes)
        errors = (point_errors(model.predict(images, boxes[:, None]).points, truth, units) for model in models)
        yield block, *(float(face_errors(each).mean()) for each in errors)


def overfit_rows(data: Path, device: str, steps: int, scratch: Path):
    plain = [f"augment.{name}=0" for name in vars(compose_settings().augment) if name != "mirror"]
    few = [
        "preset=glomface",
        "data.max_faces=4",
        "data.validation=0",
        "glomface.batch=4",
        "augment.mirror=false",
        *plain,
    ]
    for count in (1, steps):
        settings = compose_settings([*few, f"glomface.max_steps={count}", "glomface.rate=0.0003"])
        job = prepare_job(Sources([data / "300w/train.json"], device=device), settings, scratch)
        model, faces = gpuforest.Model([train_stage(job, "glomface", settings.glomface)]), job.corpus.training
        boxes = similarity_boxes(np.array([face.box for face in faces]))
        truth = as_pairs(np.array([face.points for face in faces]))
        found = model.predict([face.image for face in faces], boxes[:, None]).points
        weights = sum(array.size for name, array in model.stages[0].arrays.items() if name.endswith(".weight"))
        yield (
            count,
            f"{weights / 1e6:.0f} M",
            float(point_errors(found, truth, model.scheme.unit_lengths(truth, boxes)).mean()),
        )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("which", choices=["blocks", "hierarchy", "overfit"])
    parser.add_argument(
        "--steps", type=int, help=f"of training (default: {glomface_hierarchy.STEPS}, or 60 to overfit)"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--work", type=Path, default=Path("build/hierarchy"), help="keeps the runs, so that they resume"
    )
    arguments = parser.parse_args()
    given = (arguments.data, arguments.device)
    if arguments.which == "blocks":
        print_table(("Block, px", "`accurate`", "`fast`"), block_rows(*given))
    elif arguments.which == "hierarchy":
        glomface_hierarchy.report(*given, arguments.steps or glomface_hierarchy.STEPS, arguments.seeds, arguments.work)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            rows = overfit_rows(*given, arguments.steps or 60, Path(scratch))
            print_table(("Steps", "Weights", "Error on the 4 faces"), rows)


if __name__ == "__main__":
    main()
