"""The Python API on small and large inputs: thumbnails, crowds, 48 megapixels, full-size masks and `evaluate`.

python -m bench.sizes DATA [--model M ...]
"""

import timeit
from pathlib import Path

import cv2
import numpy as np

import gpuforest
from bench.common import data_parser, framed_faces, print_table
from gpuforest.drawing import draw_faces
from gpuforest.evaluation import evaluate
from gpuforest.io.datasets import read_dataset


def jobs(data: Path):
    """Each kind of work: its name, and a function from a model to a call that does it (None if it cannot)."""
    images, boxes = framed_faces(data, 100)
    thumbnails = [cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA) for image in images]
    crowd = np.vstack([np.hstack(row) for row in images.reshape(10, 10, *images.shape[1:])])
    crowd_boxes = boxes[:, 0] + 256 * np.tile(np.c_[np.arange(100) % 10, np.arange(100) // 10], 2)
    large, large_box = (
        np.pad(cv2.resize(images[0], (6000, 6000)), [(0, 0), (0, 2000), (0, 0)], "edge"),
        boxes[0] * 6000 / 256,
    )
    test = read_dataset(data / "cofw/test68.json")

    def masks(model):
        faces = model.predict(crowd, crowd_boxes)
        return (lambda: [faces.mask(row) for row in range(100)]) if model.has_masks else None

    def overlay(model):
        faces = model.predict(crowd, crowd_boxes)
        return lambda: draw_faces(crowd, faces)

    yield "100 thumbnails of 64 px, with boxes", lambda model: lambda: model.predict(thumbnails, boxes / 4)
    yield "the same, detected", lambda model: lambda: model.predict(thumbnails)
    yield "100 faces in a 6.5-megapixel photo, with boxes", lambda model: lambda: model.predict(crowd, crowd_boxes)
    yield "the same, detected", lambda model: lambda: model.predict(crowd)
    yield "their 100 masks at full size", masks
    yield "their overlay", overlay
    yield "one face in 48 megapixels, with its box", lambda model: lambda: model.predict(large, large_box)
    yield "the same, detected", lambda model: lambda: model.predict(large)
    yield "the same, with `min_size=400`", lambda model: lambda: model.predict(large, min_size=400)
    yield "`evaluate` on 507 JPEGs", lambda model: lambda: evaluate(model, test)


def milliseconds(call) -> str:
    return f"{1000 * min(timeit.repeat(call, number=1, repeat=3)):,.1f}" if call else ""


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=["points", "fast", "accurate"])
    arguments = parser.parse_args()
    models = [gpuforest.load(name, arguments.device) for name in arguments.model]
    rows = ((name, *(milliseconds(make(model)) for model in models)) for name, make in jobs(arguments.data))
    print_table(("Milliseconds for", *(f"`{name}`" for name in arguments.model)), rows)


if __name__ == "__main__":
    main()
