"""Finding faces, beside OpenCV's YuNet: in one run, taking turns on the same pictures and the same cores.

Run from the checkout: python -m bench.detection DATA [--cores 1]
Each picture is a test scene, or several side by side, with a test face pasted in.
"""

import os
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numba
import numpy as np

from bench.common import data_parser, framed_faces, print_table
from gpuforest.backend import Backend, get_backend
from gpuforest.detect import bundled_detector
from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image
from gpuforest.io.inputs import DEFAULT_MIN_SIZE, HostImages

SCENE = (640, 480)
# Width, height, pictures in all, and pictures in each of our calls. YuNet takes one at a time.
WORK = [
    (160, 160, 64, 1),
    (320, 240, 64, 1),
    (640, 480, 64, 1),
    (640, 480, 64, 32),
    (1920, 1080, 16, 1),
    (4000, 3000, 3, 1),
]
REPEATS = 3


def pictures(data: Path, width: int, height: int, count: int) -> Iterator[np.ndarray]:
    scenes = cycle(read_dataset(data / "scenes/test.json").backgrounds)
    side = min(width, height) // 2
    for face in framed_faces(data, count, size=side, face=2 * side // 3)[0]:
        rows = [
            np.hstack([cv2.resize(read_image(next(scenes).image), SCENE) for _ in range(0, width, SCENE[0])])
            for _ in range(0, height, SCENE[1])
        ]
        picture = np.vstack(rows)[:height, :width].copy()
        picture[side // 2 :, side // 2 :][:side, :side] = face
        yield picture


def compare(data: Path, backend: Backend, width: int, height: int, count: int, batch: int) -> list[object]:
    ours, images = bundled_detector(backend), list(pictures(data, width, height, count))
    yunet = cv2.FaceDetectorYN.create(str(data / "yunet/face_detection_yunet_2023mar.onnx"), "", (width, height))
    in_bgr = [image[..., ::-1].copy() for image in images]
    seconds = np.zeros((REPEATS + 1, 2))
    for repeat in range(REPEATS + 1):
        started = time.perf_counter()
        for first in range(0, count, batch):
            ours(HostImages(backend, images[first : first + batch]), DEFAULT_MIN_SIZE)
        between = time.perf_counter()
        for image in in_bgr:
            yunet.detect(image)
        seconds[repeat] = between - started, time.perf_counter() - between
    our_time, their_time = (np.median(seconds[1:], axis=0) * 1000 / count).tolist()
    return [f"{width}x{height}", batch, our_time, their_time, f"{their_time / our_time:.1f}x"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--cores", type=int, default=numba.config.NUMBA_NUM_THREADS)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    os.environ["NUMBA_NUM_THREADS"] = str(arguments.cores)
    numba.config.reload_config()
    cv2.setNumThreads(arguments.cores)
    backend = get_backend(arguments.device)
    print(f"gpuforest on {backend.describe()}; YuNet in OpenCV {cv2.__version__}, threads: {cv2.getNumThreads()}")
    header = ("Picture", "Pictures a call", "gpuforest, ms a picture", "YuNet, ms a picture", "Speed-up")
    print_table(header, (compare(arguments.data, backend, *work) for work in WORK))


if __name__ == "__main__":
    main()
