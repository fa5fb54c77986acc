"""gpuforest beside dlib and MediaPipe on the CPU, in one run (Linux).

python -m bench.speed DATA [--peers PYTHON]

Each contender is a process of its own, held to its cores. They take turns over the same distinct faces, and the
median turn counts.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from bench.common import (
    PEERS,
    add_peers_argument,
    data_parser,
    framed_face,
    held_to,
    peers_python,
    print_table,
)
from gpuforest.io.datasets import read_dataset

TURNS = 7
MODELS = {"points": "dlib", "fast": "dlib", "accurate": "mediapipe"}
PHOTO_SPAN = 256 / 120  # In face widths.
FACE_SIZES = {
    "Faces of 40 to 600 px": np.random.default_rng(0).permutation(np.geomspace(40, 600, 512).round().astype(int)),
    "Faces of 120 px": [120] * 512,
}


def rates(contenders: list[tuple[str, int]], peers: Path, faces: Path) -> dict[tuple[str, int], float]:
    """Faces a second, for each name and number of cores."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    processes = {
        (name, cores): subprocess.Popen(
            [*held_to(cores), peers if name in MODELS.values() else sys.executable, PEERS, "serve", name, faces],
            **pipes,
        )
        for name, cores in contenders
    }
    turns = {contender: [] for contender in contenders}
    for _ in range(TURNS + 1):
        for contender, process in processes.items():
            print(file=process.stdin, flush=True)
            turns[contender].append(float(process.stdout.readline()))
    for process in processes.values():
        process.communicate()
    return {contender: median(values[1:]) for contender, values in turns.items()}


def write_faces(data: Path, path: Path, sizes: Sequence[int]) -> None:
    """Distinct faces of these widths, each in a photo of its own size, which all contenders map from one file.

    Every face has the same place and share in its photo, so that a tracker keeps it.
    """
    samples, sides, boxes = read_dataset(data / "300w/common.json").samples, [], []
    with path.with_suffix(".pixels").open("wb") as pixels:
        for sample, size in zip(samples, sizes, strict=False):
            sides.append(round(size * PHOTO_SPAN))
            image, box = framed_face(sample, sides[-1], size)
            pixels.write(image.tobytes())
            boxes.append(box[None])
    np.savez(path, sides=sides, boxes=boxes)


def api_rows(data: Path, peers: Path, scratch: Path, sizes: Sequence[int], cores: int):
    write_faces(data, scratch / "faces.npz", sizes)
    ways = [("batched", 1), ("singly", 1), *[("batched", 2)] * (cores > 1)]
    ours = [(f"{model} {calls}", cores) for model in MODELS for calls, cores in ways]
    rate = rates([("dlib", 1), ("mediapipe", 1), *ours], peers, scratch / "faces.npz")

    def row(work: str, contender: tuple[str, int], peer_name: str, peer: tuple[str, int]) -> tuple[str, ...]:
        return work, f"{rate[contender]:,.0f}", peer_name, f"{rate[peer]:,.0f}", f"{rate[contender] / rate[peer]:.2f}x"

    names = {"dlib": "dlib's predictor", "mediapipe": "MediaPipe, tracking"}
    for calls, label in (("batched", "one core"), ("singly", "one face a call")):
        for model, peer in MODELS.items():
            yield row(f"`{model}`, {label}", (f"{model} {calls}", 1), names[peer], (peer, 1))
    yield row("`fast`, one core", ("fast batched", 1), "`accurate`", ("accurate batched", 1))
    for model in MODELS if cores > 1 else ():
        yield row(f"`{model}`, two cores", (f"{model} batched", 2), "itself on one core", (f"{model} batched", 1))


def main() -> None:
    parser = data_parser(__doc__)
    add_peers_argument(parser)
    arguments = parser.parse_args()
    peers = peers_python(arguments.peers)
    with tempfile.TemporaryDirectory() as scratch:
        for title, sizes in FACE_SIZES.items():
            header = (title, "Faces a second", "Peer", "Its faces a second", "Ratio")
            print_table(header, api_rows(arguments.data, peers, Path(scratch), sizes, len(os.sched_getaffinity(0))))


if __name__ == "__main__":
    main()
