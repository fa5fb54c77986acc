"""What each output besides the points costs, through the API and the command line, on one face and on thousands.

python -m bench.outputs DATA [--model M] [--device D] [--faces N]
"""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuforest
from bench.common import GPUFOREST, cost_of, data_parser, framed_faces, make_photos, print_table
from gpuforest.io.datasets import read_dataset
from gpuforest.model import DEFAULT_MODEL

DISTINCT_FACES, LEAST_SECONDS = 200, 0.2
OF_POINTS: dict[str, Callable[[gpuforest.Faces, Any], object]] = {
    "head_pose": lambda faces, _: faces.head_pose,
    "openness": lambda faces, _: faces.openness,
    "crop_matrices()": lambda faces, _: faces.crop_matrices(),
    'crops(images, "arcface")': lambda faces, images: faces.crops(images, "arcface"),
    'crops(images, "ffhq", 256)': lambda faces, images: faces.crops(images, "ffhq", 256),
    "to_dict()": lambda faces, _: faces.to_dict(),
}
OF_MASKS: dict[str, Callable[[gpuforest.Faces, Any], object]] = {
    "least_visibility": lambda faces, _: faces.least_visibility,
    "covered": lambda faces, _: faces.covered,
    "aligned_masks()": lambda faces, _: faces.aligned_masks(),
    "whole_mask(i)": lambda faces, _: [faces.whole_mask(row).shape for row in range(len(faces))],
}
FILTERS = "--max-yaw 30 --min-eye-openness 0.2 --min-sharpness 0.3"
COMMANDS = (
    *("predict", "predict --format csv", "predict --overlays", "predict --axes"),
    *("crop", f"crop {FILTERS}", "crop --alpha", "crop --template ffhq --size 256 --jpeg"),
)


def cpu_seconds(call: Callable[[], object], warm: bool) -> float:
    if not warm:
        call()
    calls, started = 0, time.process_time()
    while (spent := time.process_time() - started) < LEAST_SECONDS:
        call()
        calls += 1
    return spent / calls


def api_rows(model: gpuforest.Model, data: Path, count: int) -> Iterator[list[object]]:
    frames, boxes = framed_faces(data, DISTINCT_FACES)
    rows = np.arange(count) % len(frames)
    batches = [(frames[:1], boxes[:1]), (frames[rows], boxes[rows])]

    def microseconds(calls: list[Callable[[], object]]) -> np.ndarray:
        return 1e6 * np.array([cpu_seconds(calls[0], False), cpu_seconds(calls[1], True) / count])

    whole = microseconds([partial(model.predict, *batch) for batch in batches])
    yield ["`predict`, with boxes", *(f"{each:,.0f}" for each in whole)]
    results = [(model.predict(images, given), images) for images, given in batches]
    for name, output in (OF_POINTS | OF_MASKS if model.has_masks else OF_POINTS).items():
        own = microseconds([partial(output, *result) for result in results])
        yield [f"`{name}`", *(f"{each:,.1f} ({each / base:.1%})" for each, base in zip(own, whole, strict=True))]


def command_rows(data: Path, count: int, options: list[str], has_masks: bool) -> Iterator[list[object]]:
    samples = read_dataset(data / "300w/common.json").samples[:DISTINCT_FACES]
    with tempfile.TemporaryDirectory() as scratch:
        one, many, output = (Path(scratch, name) for name in ("one", "many", "out"))
        make_photos(one, samples, 1, 640, 480)
        make_photos(many, samples, count, 640, 480)

        def seconds(command: str, folder: Path) -> float:
            cost = cost_of(
                *GPUFOREST, *command.split(), folder, "--boxes", folder / "boxes.json", "-o", output, *options
            )
            shutil.rmtree(output)
            return cost.cpu_seconds

        seconds("crop", one)  # Fills the cache of compiled kernels.
        for command in COMMANDS:
            if has_masks or "--alpha" not in command:
                first = seconds(command, one)
                yield [f"`{command}`", first, 1000 * (seconds(command, many) - first) / (count - 1)]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--faces", type=int, default=2000)
    arguments = parser.parse_args()
    model, count = gpuforest.load(arguments.model, arguments.device), arguments.faces
    print_table(["CPU microseconds a face", "One face", f"{count:,} faces"], api_rows(model, arguments.data, count))
    options = ["--model", arguments.model, "--device", arguments.device]
    print_table(
        ["640x480 JPEGs with boxes", "One photo, CPU seconds", f"Each more of {count:,}, CPU ms"],
        command_rows(arguments.data, count, options, model.has_masks),
    )


if __name__ == "__main__":
    main()
