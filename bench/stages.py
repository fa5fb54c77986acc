"""Each stage's faces a second and peak memory, and with --train its training time, on the device that is present.

python -m bench.stages DATA [--model M ...] [--train FILE [Hydra overrides]]
"""

import tempfile
import threading
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

import gpuforest
from bench.common import data_parser, framed_faces, print_table
from gpuforest.backend import Backend
from gpuforest.core.geometry import box_similarities
from gpuforest.stages import FaceBatch
from gpuforest.training.config import compose_settings
from gpuforest.training.run import Sources, prepare_job
from gpuforest.training.stages import train_stage


def wait_for(backend: Backend) -> None:
    if backend.name != "cpu":
        backend.xp.cuda.Device().synchronize()


def pool_bytes(backend: Backend) -> int:
    return 0 if backend.name == "cpu" else backend.xp.get_default_memory_pool().total_bytes()


def inference_rows(model: gpuforest.Model, name: str, images: np.ndarray, boxes: np.ndarray):
    """One chunk at a time on one core or stream, as the model runs them."""
    backend, xp = model.backend, model.backend.xp
    rows = np.arange(max(len(images), model.chunk)) % len(images)
    whole = np.tile([0, 0, images.shape[2] - 1, images.shape[1] - 1], (len(rows), 1))
    views = backend.view_stack(backend.upload(images), xp.asarray(rows), xp.asarray(whole))
    similarities, seconds, peaks = backend.upload(box_similarities(boxes[rows, 0])), defaultdict(float), {}

    def run(span: slice, watch_memory: bool = False) -> None:
        faces = FaceBatch(views[span], similarities[span])
        for stage in model.stages:
            tracemalloc.reset_peak()
            started = time.perf_counter()
            stage.apply(faces)
            wait_for(backend)
            if watch_memory:
                peaks[stage.kind] = tracemalloc.get_traced_memory()[1] + pool_bytes(backend)
            else:
                seconds[stage.kind] += time.perf_counter() - started

    chunks = [slice(start, start + model.chunk) for start in range(0, len(rows), model.chunk)]
    backend.map(run, chunks[:1])
    seconds.clear()
    for chunk in chunks:
        backend.map(run, [chunk])
    tracemalloc.start()
    run(chunks[0], watch_memory=True)
    tracemalloc.stop()
    for kind, total in seconds.items():
        yield (
            f"`{name}`",
            kind,
            f"{len(rows) / total:,.0f}",
            f"{1e6 * total / len(rows):,.0f}",
            f"{peaks[kind] / 1e6:.0f}",
        )


@contextmanager
def watched(backend: Backend) -> Generator[list[str]]:
    """Afterwards the list holds seconds, CPU seconds and peak gigabytes."""
    figures, done, peak = [], threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss + pool_bytes(backend))

    threading.Thread(target=watch, daemon=True).start()
    started, cpu = time.perf_counter(), time.process_time()
    yield figures
    done.set()
    figures += [f"{time.perf_counter() - started:.0f}", f"{time.process_time() - cpu:.0f}", f"{peak[0] / 1e9:.1f}"]


def timed(function: Callable[..., object], seconds: list[float]) -> Callable[..., object]:
    """It adds each call's CPU seconds, in whichever thread, to the list."""

    def call(*arguments: object, **options: object) -> object:
        started = time.thread_time()
        result = function(*arguments, **options)
        seconds.append(time.thread_time() - started)
        return result

    return call


def training_rows(sources: Sources, overrides: list[str]):
    settings, augmenting = compose_settings(overrides), []
    with tempfile.TemporaryDirectory() as scratch:
        job = prepare_job(sources, settings, Path(scratch))
        job.augmenter.examples = timed(job.augmenter.examples, augmenting)
        for kind in settings.stages:
            augmenting.clear()
            with watched(job.backend) as figures, job.backend.active():
                train_stage(job, kind, getattr(settings, kind))
            yield f"`{settings.name}`", kind, *figures, f"{sum(augmenting):.1f}"


INFERENCE = ("Model", "Stage", "Faces a second", "Microseconds a face", "Peak MB for a chunk")
TRAINING = ("Preset", "Stage", "Seconds", "CPU seconds", "Peak GB", "CPU seconds in augmentation")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=["points", "fast", "accurate"])
    parser.add_argument("--train", nargs="+", metavar="WORD", help="a file in DATA, and Hydra overrides")
    arguments = parser.parse_args()
    if arguments.train:
        sources = Sources([arguments.data / arguments.train[0]], device=arguments.device)
        print_table(TRAINING, training_rows(sources, arguments.train[1:]))
        return
    faces = framed_faces(arguments.data, 512)
    models = {name: gpuforest.load(name, arguments.device) for name in arguments.model}
    print_table(INFERENCE, (row for name, model in models.items() for row in inference_rows(model, name, *faces)))


if __name__ == "__main__":
    main()
