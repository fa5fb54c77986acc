"""Check and time the CUDA backend with one command. It needs a checkout and a GPU, and no network.

python -m bench.gpu [--data DATA] [-o gpu.md]

It runs the parity tests, the same under compute-sanitizer, and the benchmarks, and writes one report with the
card's name. Without DATA the faces are drawn. The ResNet-18 row needs torch and torchvision with CUDA.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import gpuforest
from bench import stages
from bench.common import GPUFOREST, ROOT, cost_of, framed_faces, print_table
from gpuforest.backend import Backend, get_backend
from gpuforest.core.errors import DeviceError
from gpuforest.io.images import read_image, write_image
from tests.drawn_faces import drawn_batch, write_faces

CHECK_SECONDS = 150


def check_rows():
    pytest = [sys.executable, "-m", "pytest", "-q", "-m", "gpu"]
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
    commands = {"parity tests": pytest} | {
        f"compute-sanitizer {tool}": [*sanitizer, tool, *pytest, "tests/backend/test_kernels.py"]
        for tool in ("memcheck", "racecheck")
    }

    def outcome(command: list[str]) -> str:
        if not shutil.which(command[0]):
            return f"NOT RUN: no {command[0]}"
        try:
            done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=CHECK_SECONDS)
        except subprocess.TimeoutExpired:
            return f"FAILED: over {CHECK_SECONDS} s"
        print(done.stdout if done.returncode else "", file=sys.stderr)
        return f"{'FAILED' if done.returncode else 'ok'}: {done.stdout.strip().splitlines()[-1].strip('= ')}"

    with ThreadPoolExecutor() as pool:
        yield from zip(commands, pool.map(outcome, commands.values()), strict=True)


def rate(backend: Backend, count: int, call: Callable[[], object]) -> float:
    """Items a second in the best of a few calls, the first of which compiles."""
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        call()
        stages.wait_for(backend)
        seconds.append(time.perf_counter() - started)
    return count / min(seconds)


def resnet_rate(backend: Backend) -> float:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    network = torchvision.models.resnet18().eval().to(backend.name, torch.half, memory_format=torch.channels_last)
    crops = torch.randn(1024, 3, 256, 256).to(backend.name, torch.half, memory_format=torch.channels_last)
    with torch.inference_mode():
        return rate(backend, len(crops), lambda: network(crops))


def inference_rows(
    backend: Backend, models: dict[str, gpuforest.Model], images: np.ndarray, boxes: np.ndarray, count: int
):
    rows = np.arange(count) % len(images)
    stack, device_boxes, listed = (
        backend.upload(images[rows]),
        backend.upload(boxes[rows]),
        [images[row] for row in rows],
    )
    peer = resnet_rate(backend) if backend.name != "cpu" and find_spec("torchvision") else None
    yield "ResNet-18, half precision, 256 px", f"{peer:,.0f}" if peer else "not run", "", "", ""
    for name, model in models.items():
        ways = ((stack, device_boxes), (listed, boxes[rows]), (stack[: count // 8], None))
        rates = [rate(backend, len(way[0]), lambda model=model, way=way: model.predict(*way)) for way in ways]
        yield f"`{name}`", *(f"{each:,.0f}" for each in rates), f"{rates[0] / peer:.1f}x" if peer else ""


def cli_rows(device: str, images: np.ndarray, count: int, scratch: Path):
    (folder := scratch / "photos").mkdir()
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        image = images[number % len(images)]
        write_image(path, np.pad(image, [(0, 480 - len(image)), (0, 640 - len(image)), (0, 0)], "edge"))
    with ThreadPoolExecutor() as pool:
        decoding = rate(get_backend("cpu"), count, lambda: sum(pool.map(lambda path: len(read_image(path)), paths)))
    ours = count / cost_of(*GPUFOREST, "predict", folder, "-o", scratch / "out", "--device", device).seconds
    yield f"{count:,}", f"{ours:,.0f}", f"{decoding:,.0f}", f"{ours / decoding:.0%}"


def benchmarks(device: str, data: Path | None, count: int, overrides: dict[str, list[str]], scratch: Path) -> None:
    backend, models, seconds = get_backend(device), {}, {}
    images, boxes = framed_faces(data, 512) if data else drawn_batch(min(count, 512))[:2]
    training = data / "lfw/train.json" if data else write_faces(scratch / "drawn", min(count, 2000))
    for preset, settings in overrides.items():
        started = time.perf_counter()
        models[preset] = gpuforest.train(training, scratch / f"{preset}.npz", settings, device=device)
        seconds[preset] = time.perf_counter() - started
    print(f"\nOn {backend.describe()}, with {'real' if data else 'drawn'} faces.")
    print_table(("Training", "Seconds"), ((f"`{preset}`", spent) for preset, spent in seconds.items()))
    models = {name: gpuforest.load(name, device) for name in ("points", "fast", "accurate")} | {
        "paper": models["paper"]
    }
    with backend.active():
        header = ("Faces a second", "On the device", "From the host", "With detection", "Against the ResNet")
        print_table(header, inference_rows(backend, models, images, boxes, count))
        print_table(stages.INFERENCE, stages.inference_rows(models["accurate"], "accurate", images, boxes))
    print_table(
        ("JPEGs of 640x480", "The CLI, a second", "Decoding alone", "Share"), cli_rows(device, images, count, scratch)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with 300w/common.json and lfw/train.json")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu.md"))
    arguments = parser.parse_args()
    try:
        get_backend(arguments.device)
    except DeviceError as reason:
        parser.error(str(reason))
    checks, report = list(check_rows()), io.StringIO()
    try:
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(report):
            print_table(("Check", "Result"), checks)
            presets = {preset: [f"preset={preset}"] for preset in ("paper", "fast")}
            benchmarks(arguments.device, arguments.data, 16_384, presets, Path(scratch))
    finally:
        print(report.getvalue())
        arguments.output.write_text(report.getvalue())
    return int(not all(result.startswith("ok") for _, result in checks))


if __name__ == "__main__":
    sys.exit(main())
