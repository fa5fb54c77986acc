"""The parts of `python -m bench.gpu`. Each prints a table, and raises if what it checks is wrong."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

import gpuforest
from bench import stages
from bench.common import GPUFOREST, cost_of, framed_faces, print_table
from gpuforest.backend import Backend
from gpuforest.cli.portraits import portraits
from gpuforest.io.images import read_image, write_image
from tests.drawn_faces import drawn_batch, write_faces

MODELS = ("points", "fast", "accurate")
AGREEMENT = 0.1  # The mean distance allowed between two devices' points, in pixels of a 100 px face.
ENLARGEMENT = 5  # Such faces are cropped on the host.
KERNEL_TESTS = ["tests/backend/test_kernels.py::test_kernels_match_the_oracle", "tests/backend/test_layers.py"]


class Sizes(NamedTuple):
    distinct: int
    faces: int
    photos: int
    photo: tuple[int, int]
    repeats: int
    training_faces: int
    training: tuple[str, ...]
    tests: tuple[str, ...]
    test_processes: int


FULL = Sizes(128, 16_384, 8192, (480, 640), 3, 1000, (), ("tests",), 8)
_TINY_FOREST = (
    "trees=1 size=24 face_size=18 patch=6 label_patch=4 box_radii=[1] tests=4 depth=2 patches_masked=20 "
    "label_pairs=8 label_bits=8 map_size=8 bandwidths=[2]"
)
_TINY_TRAINING = tuple(f"forest.{setting}" for setting in _TINY_FOREST.split())
TINY = Sizes(1, 1, 2, (128, 128), 0, 6, _TINY_TRAINING, ("tests/backend/test_layers.py::test_the_small_layers",), 2)


@dataclass
class Bench:
    backend: Backend
    data: Path | None
    sizes: Sizes
    scratch: Path

    @cached_property
    def faces(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, S, S, 3) distinct images, and their (N, 1, 4) boxes."""
        return framed_faces(self.data, self.sizes.distinct) if self.data else drawn_batch(self.sizes.distinct)[:2]

    def models(self) -> Iterator[tuple[str, gpuforest.Model]]:
        return ((name, gpuforest.load(name, self.backend.name)) for name in MODELS)

    def seconds(self, call: Callable[[], object], times: int = 1) -> float:
        """The median of a few calls, to the end of the device's work, after one call that compiles."""
        seconds = []
        for _ in range(1 + times * self.sizes.repeats):
            started = time.perf_counter()
            call()
            stages.wait_for(self.backend)
            seconds.append(time.perf_counter() - started)
        return median(seconds[1:] or seconds)


def throughput(bench: Bench) -> None:
    (images, boxes), upload = bench.faces, bench.backend.upload
    picks = np.arange(bench.sizes.faces) % len(images)
    stack, few = upload(images)[upload(picks)], picks[: max(len(picks) // 4, 1)]
    # Copies, since faces that share an image share its upload.
    ways = [(stack, upload(boxes[picks])), (list(images[few]), boxes[few]), (stack[: len(few)], None)]
    large = [cv2.resize(image, None, fx=ENLARGEMENT, fy=ENLARGEMENT) for image in images]
    ways.append(([large[pick] for pick in few], ENLARGEMENT * boxes[few]))

    def row(name: str, model: gpuforest.Model) -> tuple[str, ...]:
        return f"`{name}`", *(f"{len(way[0]) / bench.seconds(partial(model.predict, *way)):,.0f}" for way in ways)

    header = f"Faces a second, in images of {images.shape[1]} px", "On the device", "From the host", "With detection"
    print_table((*header, f"From the host, {ENLARGEMENT} times the size"), (row(*named) for named in bench.models()))


def latency(bench: Bench) -> None:
    image, box = (array[0] for array in bench.faces)
    ways = (bench.backend.upload(image), bench.backend.upload(box)), (image, box), (image, None)

    def row(name: str, model: gpuforest.Model) -> tuple[object, ...]:
        return f"`{name}`", *(1000 * bench.seconds(partial(model.predict, *way), 10) for way in ways)

    header = "Milliseconds for one face a call", "On the device", "From the host", "With detection"
    print_table(header, (row(*named) for named in bench.models()))


def _portrait_faces(count: int) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.array([80, 135, 270, 325]) + np.random.default_rng(0).normal(0, 8, (count, 1, 4))
    return np.array(list(portraits().values()))[np.arange(count) % 3], boxes


def agreement(bench: Bench) -> None:
    """The limit is for real faces. On drawn ones a model is unsure, and so moves more with rounding."""
    (images, boxes), means = bench.faces if bench.data else _portrait_faces(bench.sizes.distinct), []
    scale = 100 / np.sqrt(np.prod(boxes[:, 0, 2:] - boxes[:, 0, :2], axis=1))

    def row(name: str, model: gpuforest.Model) -> tuple[str, ...]:
        batched = model.predict(list(images), boxes).points
        on_cpu = gpuforest.load(name, "cpu").predict(list(images), boxes).points
        singly = np.concatenate([model.predict(*face).points for face in zip(images, boxes, strict=True)])
        gaps = [np.linalg.norm(batched - other, axis=2).mean(axis=1) * scale for other in (on_cpu, singly)]
        means.extend(gap.mean() for gap in gaps)
        return f"`{name}`", *(f"{figure:.4f}" for gap in gaps for figure in (gap.mean(), gap.max()))

    header = "Pixels of a 100 px face", "From the CPU, mean", "worst face", "From one face a call, mean", "worst face"
    print_table(header, (row(*named) for named in bench.models()))
    if not np.max(means) < AGREEMENT:
        sys.exit(f"points differ by {np.max(means):.3f} px on average")


def by_stage(bench: Bench) -> None:
    def rows() -> Iterator[tuple[str, ...]]:
        for name, model in bench.models():
            model.chunk = min(model.chunk, bench.sizes.faces)
            with bench.backend.active():
                yield from stages.inference_rows(model, name, *bench.faces)

    print_table(stages.INFERENCE, rows())


def command_line(bench: Bench) -> None:
    images, (height, width), count = bench.faces[0], bench.sizes.photo, bench.sizes.photos
    (folder := bench.scratch / "photos").mkdir()
    paths = [folder / f"{number:05d}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        if number >= len(images):
            os.link(paths[number % len(images)], path)
            continue
        image = images[number][:height, :width]
        write_image(path, np.pad(image, [(0, height - len(image)), (0, width - image.shape[1]), (0, 0)], "edge"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = time.perf_counter()
        sum(pool.map(lambda path: len(read_image(path)), paths))
        decoding = time.perf_counter() - started

    def predict(inputs: Path, output: str) -> float:
        options = "-o", bench.scratch / output, "--device", bench.backend.name
        return cost_of(*GPUFOREST, "predict", inputs, *options).seconds

    one = min(predict(paths[0], f"one{turn}") for turn in range(1 + bool(bench.sizes.repeats)))
    whole = predict(folder, "all")
    header = f"JPEGs of {width}x{height}", "Seconds for one", "for all", "Photos a second", "Decoding alone"
    print_table(header, [(f"{count:,}", one, whole, f"{count / whole:,.0f}", f"{count / decoding:,.0f}")])


def resnet(bench: Bench) -> None:
    """The usual backbone of landmark networks, as a yardstick."""
    torch = import_module("torch") if find_spec("torchvision") else None
    if torch is None or not torch.cuda.is_available():
        print("\nResNet-18 was not run: it needs torchvision and a PyTorch with CUDA.")
        return
    torch.backends.cudnn.benchmark, layout = True, {"memory_format": torch.channels_last}
    network = import_module("torchvision.models").resnet18().eval().to(bench.backend.name, torch.half, **layout)
    crops = torch.randn(min(bench.sizes.faces, 1024), 3, 256, 256, device=bench.backend.name).to(torch.half, **layout)
    with torch.inference_mode():
        rate = len(crops) / bench.seconds(partial(network, crops))
    print_table(("Peer", "Crops a second"), [("ResNet-18 in PyTorch, float16, 256 px", f"{rate:,.0f}")])


def training(bench: Bench) -> None:
    faces, settings = bench.sizes.training_faces, ["preset=paper", *bench.sizes.training]
    data, started = write_faces(bench.scratch / "drawn", faces), time.perf_counter()
    gpuforest.train(data, bench.scratch / "paper.npz", settings, device=bench.backend.name)
    print_table(("Training", "Drawn faces", "Seconds"), [("`paper`", f"{faces:,}", time.perf_counter() - started)])


def _check(commands: dict[str, list[str]]) -> None:
    """Run the commands side by side, each with its share of the cores."""
    threads = str(max(os.cpu_count() // len(commands), 1))
    environment = {**os.environ, "OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
    run = partial(subprocess.run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)
    with ThreadPoolExecutor(len(commands)) as pool:
        results = dict(zip(commands, pool.map(run, commands.values()), strict=True))
    summaries = ((name, done.stdout.strip().rpartition("\n")[2].strip("= ")) for name, done in results.items())
    print_table(("Check", "Result"), summaries)
    for name, done in results.items():
        if done.returncode:
            sys.exit(f"{done.stdout}\n{name}: exit status {done.returncode}")


def _pytest(*words: str) -> list[str]:
    return [sys.executable, "-m", "pytest", "-q", "--tb=line", "-m", "gpu", *words]


def tests(bench: Bench) -> None:
    """They spend their time on the host, in compiling and in training small models, so processes share them."""
    listing = subprocess.run(_pytest("--collect-only", *bench.sizes.tests), stdout=subprocess.PIPE, text=True)
    if listing.returncode:
        sys.exit(f"{listing.stdout}\nthe tests could not be listed")
    names = [line for line in listing.stdout.splitlines() if line.startswith("tests/") and "::" in line]
    count = min(bench.sizes.test_processes, max(os.cpu_count(), 2), len(names))
    _check({f"`pytest -m gpu`, part {part + 1} of {count}": _pytest(*names[part::count]) for part in range(count)})


def sanitizer(bench: Bench) -> None:
    if not shutil.which("compute-sanitizer"):
        print("\ncompute-sanitizer was not run: it is not installed.")
        return
    command = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    _check(
        {f"compute-sanitizer {tool}": [*command, tool, *_pytest(*KERNEL_TESTS)] for tool in ("memcheck", "racecheck")}
    )


PARTS: dict[str, Callable[[Bench], None]] = {
    "throughput": throughput,
    "latency": latency,
    "agreement": agreement,
    "cli": command_line,
    "stages": by_stage,
    "resnet": resnet,
    "tests": tests,
    "sanitizer": sanitizer,
    "training": training,
}
USUAL_SECONDS, CHECKS_SECONDS = 90, 300


def seconds_for(part: str) -> float:
    return CHECKS_SECONDS if part in ("tests", "sanitizer") else USUAL_SECONDS
