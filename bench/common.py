"""What the benchmarks share: their arguments, their tables, test photos, and measuring a command."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gpuforest.io.datasets import Sample, read_dataset
from gpuforest.io.images import read_image, write_image

ROOT = Path(__file__).resolve().parents[1]
GPUFOREST = (sys.executable, "-m", "gpuforest")
PEERS = ROOT / "bench/peers.py"


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the data folder that docs/training/bundled.md describes")
    parser.add_argument("--device", default="auto")
    return parser


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time, since rows can take minutes."""
    print(f"\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:.2f}' if isinstance(cell, float) else str(cell) for cell in row)} |", flush=True)


def framed_face(sample: Sample, size: int, face: int) -> tuple[np.ndarray, np.ndarray]:
    """A (size, size, 3) photo with the face in its middle, and the face's box."""
    scale = face / np.sqrt(np.prod(sample.box[2:] - sample.box[:2]))
    matrix = np.c_[np.eye(2) * scale, size / 2 - scale * (sample.box[:2] + sample.box[2:]) / 2]
    photo = cv2.warpAffine(read_image(sample.image), matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return photo, np.repeat(np.float32([size - face, size + face]), 2) / 2


def mean_and_spread(values: Sequence[float], digits: int = 2) -> str:
    """Of runs with several seeds: their mean and standard deviation."""
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}"


def framed_faces(data: Path, count: int, size: int = 256, face: int = 120) -> tuple[np.ndarray, np.ndarray]:
    """(N, size, size, 3) distinct test faces, all at one place so that a tracker keeps them, and (N, 1, 4) boxes."""
    framed = [framed_face(sample, size, face) for sample in read_dataset(data / "300w/common.json").samples[:count]]
    return np.array([photo for photo, _ in framed]), np.array([box[None] for _, box in framed])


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
            photo = cv2.warpAffine(read_image(sample.image), matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
            write_image(folder / name, photo)
        else:
            os.link(folder / f"{number % len(samples):06d}.jpg", folder / name)
        images.append({"id": number, "file_name": name})
        annotations.append({"image_id": number, "bbox": [*corner.tolist(), *(sides * scale).tolist()]})
    (folder / "boxes.json").write_text(json.dumps({"images": images, "annotations": annotations}))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def held_to(cores: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]


def output_of(*command: object) -> str:
    return subprocess.check_output([*map(str, command)], text=True)


def cost_of(*command: object) -> Cost:
    """Of one command, from the start of its process to the end."""
    seconds, cpu, peak = map(float, output_of(sys.executable, "-c", _MEASURE, *command).split())
    return Cost(seconds, cpu, peak / (2**20 if sys.platform == "darwin" else 2**10))


def add_peers_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peers", type=Path, help="a Python that has the peers (default: one made in .venv-peers)")


def peers_python(given: Path | None) -> Path:
    """MediaPipe needs an older Python and NumPy, so the peers have an environment of their own."""
    folder = ROOT / ".venv-peers"
    if given is None and not (folder / "installed").exists():
        from gpuforest.training.open_model.teacher import install_mediapipe

        install_mediapipe(folder, "dlib-bin")
        (folder / "installed").touch()
    return given or folder / "bin/python"
