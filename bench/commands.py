"""The command line from start to end, beside its peers, in one run (Linux).

python -m bench.commands DATA [--peers PYTHON] [--quick]
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from bench.common import (
    GPUFOREST,
    PEERS,
    add_peers_argument,
    cost_of,
    data_parser,
    held_to,
    make_photos,
    output_of,
    peers_python,
    print_table,
)
from gpuforest.io.datasets import read_boxed_faces, read_dataset
from gpuforest.io.images import read_image, write_image
from gpuforest.io.video import VideoWriter, read_frames

CORES = 2
LARGE, DISTINCT, GRAIN = (4000, 3000), 20, 3
FRAME_RATE = 30


def predict(inputs: Path, *options: str, environment: Sequence[str] = ()) -> float:
    output = inputs.with_name("out")
    command = *GPUFOREST, "predict", inputs, "-o", output, "--device", "cpu", *options
    cost = cost_of("env", *environment, *held_to(CORES), *command)
    shutil.rmtree(output)
    return cost.seconds


def make_large_photos(data: Path, folder: Path, count: int) -> None:
    """Real photos, enlarged. A sensor's grain gives them the size of a phone's files."""
    folder.mkdir()
    paths = dict.fromkeys(sample.image for sample in read_boxed_faces(data / "wider/test.json"))
    photos = (photo for photo in map(read_image, paths) if 1.2 < photo.shape[1] / photo.shape[0] < 1.55)
    grain = np.random.default_rng(0).normal(128, GRAIN, (*LARGE[::-1], 1)).astype(np.uint8).repeat(3, axis=2)
    for number in range(count):
        if number < DISTINCT:
            write_image(folder / f"{number}.jpg", cv2.addWeighted(cv2.resize(next(photos), LARGE), 1, grain, 1, -128))
        else:
            (folder / f"{number}.jpg").hardlink_to(folder / f"{number % DISTINCT}.jpg")


def make_video(data: Path, path: Path, count: int) -> None:
    """A clip of one person, played to and fro."""
    frames = [frame.image for frame in read_frames(data / "video/bird.mkv")]
    with closing(VideoWriter(path)) as writer:
        for number, frame in enumerate(islice(cycle(frames + frames[::-1]), count)):
            writer.write(frame, number / FRAME_RATE)


def rows(data: Path, peers: Path, scratch: Path, share: float):
    def row(work: str, inputs: Path, peer: str, seconds: float, *options: str) -> tuple[object, ...]:
        ours = predict(inputs, *options)
        return work, ours, peer, seconds, f"{seconds / ours:.2f}x"

    small, large, frames = (max(int(share * count), CORES) for count in (2000, 200, 3000))
    make_photos(scratch / "small", read_dataset(data / "300w/common.json").samples, small, 640, 480)
    shutil.copy(scratch / "small/000000.jpg", one := scratch / "one.jpg")
    cache = f"NUMBA_CACHE_DIR={scratch / 'kernels'}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    predict(one)  # It leaves Python's bytecode, as an install by pip does.
    yield "The first run ever, on one photo", predict(one, environment=[cache]), "", "", ""
    yield "A later run, on one photo", median(predict(one) for _ in range(3)), "", "", ""
    yield "`gpuforest --help`", cost_of(*GPUFOREST, "--help").seconds, "", "", ""

    dlib = cost_of(*held_to(CORES), peers, PEERS, "folder", scratch / "small", CORES).seconds
    yield row(f"{small:,} JPEGs of 640x480", scratch / "small", "dlib's HOG and predictor", dlib)

    make_large_photos(data, scratch / "large", large)
    decoding = cost_of(*held_to(CORES), sys.executable, PEERS, "decode", scratch / "large", CORES).seconds
    yield row(f"{large:,} JPEGs of 12 megapixels", scratch / "large", "Decoding them alone", decoding)
    yield row("The same, with `--min-size 80`", scratch / "large", "Decoding them alone", decoding, "--min-size", "80")

    make_video(data, clip := scratch / "clip.mp4", frames)
    mediapipe = float(output_of(*held_to(CORES), peers, PEERS, "video", clip))
    yield row(f"A video of one face, {frames:,} frames", clip, "MediaPipe, on its decoded frames", mediapipe)


def main() -> None:
    parser = data_parser(__doc__)
    add_peers_argument(parser)
    parser.add_argument("--quick", action="store_true", help="a twentieth of the inputs, to try the script")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measured = rows(arguments.data, peers_python(arguments.peers), Path(scratch), 0.05 if arguments.quick else 1)
        print_table(("`gpuforest predict`", "Seconds", "Peer", "Its seconds", "Ratio"), measured)


if __name__ == "__main__":
    main()
