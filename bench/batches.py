"""Time and memory of `gpuforest predict`, from process start to end: by count, by image size and by output.

Usage: python bench/batches.py DATA [--model M] [--device D] [--boxes] [--quick]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from gpuforest.io.datasets import read_dataset
from gpuforest.io.datasets.samples import Sample
from gpuforest.io.images import read_image, write_image

OUTPUTS = ("", "--format csv", "--format coco", "--format pts", "--masks", "--overlays", "--masks --overlays")


def make_photos(folder: Path, samples: list[Sample], count: int, width: int, height: int) -> None:
    """`count` JPEGs, each with a face a third as high as the frame, and their boxes in boxes.json."""
    folder.mkdir()
    images, annotations = [], []
    for number, sample in enumerate(islice(cycle(samples), count)):
        name = f"{number:06d}.jpg"
        sides = sample.box[2:] - sample.box[:2]
        scale = height / 3 / sides[1]
        corner = (np.array([width, height]) - sides * scale) / 2
        if number < len(samples):
            matrix = np.c_[np.eye(2) * scale, corner - sample.box[:2] * scale]
            photo = cv2.warpAffine(
                read_image(sample.image), matrix, (width, height), borderMode=cv2.BORDER_REPLICATE
            )
            write_image(folder / name, photo)
        else:
            os.link(folder / f"{number % len(samples):06d}.jpg", folder / name)
        images.append({"id": number, "file_name": name})
        annotations.append({"image_id": number, "bbox": [*corner.tolist(), *(sides * scale).tolist()]})
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": annotations}))


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(folder: Path, arguments: argparse.Namespace, options: str = "") -> tuple[float, float]:
    """Seconds and peak megabytes of one run."""
    output = folder.with_name("out")
    command = [
        sys.executable,
        "-m",
        "gpuforest",
        "predict",
        folder,
        "-o",
        output,
        "--device",
        arguments.device,
    ]
    command += ["--model", arguments.model] if arguments.model else []
    command += ["--boxes", folder / "boxes.json"] if arguments.boxes else []
    started = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", _MEASURE, *command, *options.split()]))
    seconds = time.perf_counter() - started
    shutil.rmtree(output)
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds 300w/common.json")
    parser.add_argument("--model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--boxes", action="store_true", help="give the boxes, and so leave detection out")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script")
    arguments = parser.parse_args()
    counts, megapixels = ((20, 200), (1, 10)) if arguments.quick else ((2_000, 20_000), (12, 120))
    samples = read_dataset(arguments.data / "300w/common.json").samples[: counts[0]]

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        make_photos(root / "warm", samples, 1, 640, 480)
        measure(root / "warm", arguments)  # Fills the cache of compiled kernels.

        print("| 640x480 JPEGs | Seconds | Images a second | Peak MB |\n|---:|---:|---:|---:|")
        for count in (1, *counts):
            make_photos(root / str(count), samples, count, 640, 480)
            seconds, peak = measure(root / str(count), arguments)
            print(f"| {count:,} | {seconds:.1f} | {count / seconds:,.0f} | {peak:,.0f} |", flush=True)

        print("\n| One JPEG, megapixels | Seconds | Peak MB |\n|---:|---:|---:|")
        for size in megapixels:
            height = round((size * 1e6 * 3 / 4) ** 0.5)
            make_photos(root / f"{size}mp", samples, 1, height * 4 // 3, height)
            seconds, peak = measure(root / f"{size}mp", arguments)
            print(f"| {size} | {seconds:.1f} | {peak:,.0f} |", flush=True)

        print(f"\n| Options, on {counts[0]:,} JPEGs | Images a second | Peak MB |\n|---|---:|---:|")
        for options in OUTPUTS:
            if "--masks" not in options or arguments.model != "points":
                seconds, peak = measure(root / str(counts[0]), arguments, options)
                label = f"`{options}`" if options else "none"
                print(f"| {label} | {counts[0] / seconds:,.0f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
