"""Time and memory of `gpuforest predict`, from process start to end: by count, by image size and by output.

python -m bench.batches DATA [--model M] [--device D] [--boxes] [--quick]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from bench.common import GPUFOREST, cost_of, data_parser, make_photos
from gpuforest.io.datasets import read_dataset

OUTPUTS = ("", "--format csv", "--format coco", "--format pts", "--masks", "--overlays", "--masks --overlays")


def measure(folder: Path, arguments: argparse.Namespace, options: str = "") -> tuple[float, float]:
    """Seconds and peak megabytes of one run."""
    output = folder.with_name("out")
    command = [*GPUFOREST, "predict", folder, "-o", output, "--device", arguments.device]
    command += ["--model", arguments.model] if arguments.model else []
    command += ["--boxes", folder / "boxes.json"] if arguments.boxes else []
    cost = cost_of(*command, *options.split())
    shutil.rmtree(output)
    return cost.seconds, cost.megabytes


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model")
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
