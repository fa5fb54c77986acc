"""Time of `gpuforest predict` into a folder that holds results, after one photo has changed; and of a crowd's masks.

python -m bench.reruns DATA [--model M] [--device D] [--count N] [--options "--masks --format csv"] [--crowd]
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from bench.common import GPUFOREST, Cost, cost_of, data_parser, framed_faces, print_table
from gpuforest.io.images import write_image

_DISTINCT_PHOTOS = 100


def reruns(data: Path, root: Path, count: int, command: list[str]) -> Iterator[tuple[str, Cost]]:
    """The photos are small, to shorten the first run. A later run does not open those that are unchanged."""
    folder = root / "photos"
    folder.mkdir()
    names = [folder / f"{number:07d}.jpg" for number in range(count)]
    faces, _ = framed_faces(data, _DISTINCT_PHOTOS, size=64, face=56)
    for number, name in enumerate(names):
        if number < len(faces):
            write_image(name, faces[number])
        else:
            shutil.copyfile(names[number % len(faces)], name)
    changes = {
        "first run": lambda: None,
        "nothing changed": lambda: None,
        "the first photo edited": lambda: write_image(names[0], faces[1]),
        "a photo added at the end": lambda: write_image(folder / "last.jpg", faces[2]),
        "the first photo removed, which renumbers all": names[0].unlink,
    }
    for name, change in changes.items():
        change()
        yield name, cost_of(*command, folder, "-o", root / "out", "--cropped")


def crowd(data: Path, root: Path, command: list[str]) -> Iterator[tuple[str, Cost, float]]:
    """880 faces in 20 megapixels. Also gives the megabytes written."""
    faces, _ = framed_faces(data, _DISTINCT_PHOTOS, size=150, face=80)
    tiles = faces[np.arange(880) % len(faces)].reshape(22, 40, *faces.shape[1:])
    write_image(root / "crowd.jpg", cv2.vconcat([cv2.hconcat(list(row)) for row in tiles]))
    for options in ([], ["--masks"], ["--rle-masks"]):
        output = root / "crowd"
        cost = cost_of(*command, root / "crowd.jpg", "-o", output, *options)
        written = sum(map(os.path.getsize, [output / "faces.jsonl", *output.glob("masks/*")]))
        yield f"`{options[0]}`" if options else "no masks", cost, written / 1e6
        shutil.rmtree(output)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--options", default="", help="more options for the reruns")
    parser.add_argument("--crowd", action="store_true", help="time the crowd instead")
    arguments = parser.parse_args()
    command = [*GPUFOREST, "predict", "--device", arguments.device]
    command += ["--model", arguments.model] if arguments.model else []
    costs = ("Seconds", "CPU seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.crowd:
            rows = ((name, *cost, size) for name, cost, size in crowd(arguments.data, Path(scratch), command))
            print_table(("880 faces in 20 megapixels", *costs, "MB written"), rows)
        else:
            runs = reruns(arguments.data, Path(scratch), arguments.count, command + arguments.options.split())
            print_table((f"{arguments.count:,} photos", *costs), ((name, *cost) for name, cost in runs))


if __name__ == "__main__":
    main()
