"""Does GlomFace's hierarchy help on covered faces? `python -m bench.glomface_claims DATA hierarchy` runs this.

The network is the paper's, with its loss, at an eighth of its widths. Two things make it cheap and leave the question
as it is. Faces are at half the paper's scale, which is all the detail that most training photos have. And the patch
convolutions run once over the crop, and are read at the points: a token still sees only the pixels near its point.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import gpuforest
from bench.common import mean_and_spread, print_table
from gpuforest.backend import Window
from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import square_grid
from gpuforest.evaluation import evaluate
from gpuforest.io.atomic import atomic_write
from gpuforest.io.datasets import read_dataset
from gpuforest.nets.layers import Tensor
from gpuforest.stages.glomface import Glomface, GlomfaceSettings
from gpuforest.stages.glomface.published import PublishedNetwork
from gpuforest.training.config import compose_settings
from gpuforest.training.job import Job
from gpuforest.training.run import Sources, prepare_job

STEPS = 4000
NARROW = (
    *("preset=glomface", "data.face_size=80", "glomface.size=112", "glomface.face_size=72"),
    *("glomface.patch_channels=[8,16,16]", "glomface.memory=128", "glomface.part_widths=[128,64,32,8]"),
    *("glomface.optimiser=muon", "glomface.rate=0.004", "glomface.batch=16", "glomface.epochs=100000"),
    *("augment.box_shift=0.04", "augment.box_scale=0.08", "augment.roll=10", "augment.blink=0"),
)
VARIANTS: dict[str, dict] = {
    "Five levels": {},
    # Its one group and one region are as wide as the three and the six that they replace.
    "Two levels: patch and face": {"levels": 2, "part_widths": [384, 384, 192, 48]},
    "No part-whole module": {"part_whole": False},
}
SUITES = {
    "Masked 300-W": "300w/masked.json",
    "COFW-68": "cofw/test68.json",
    "Challenging": "300w/challenging.json",
}
WINDOWS = (Window(3, padding=1), Window(6, 2, padding=2), Window(4, 2, padding=1))  # A token sees 14 px.
SETTLED = 0.03  # The most that a run's held-out loss may fall, as a share, when its steps are doubled.


class SharedPatches(PublishedNetwork):
    """At half scale, a 3x3 convolution stands for the paper's 7x7 one and its pooling. The others stride."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.cells = self.crop.shrunk(4)
        self.patch = self.ops.constant(as_pairs(square_grid(2) + self.cells.centre))

    def maps(self, pixels: Tensor) -> Tensor:
        for number, (window, width) in enumerate(zip(WINDOWS, self.settings.patch_channels, strict=True)):
            pixels = self.ops.convolve(f"patch{number}", pixels, width, window, relu=True)
        return pixels

    def patch_tokens(self, maps: Tensor, shape: Tensor) -> Tensor:
        return self.ops.sample(maps, (shape[:, :, None] * self.cells.face + self.patch).reshape(len(shape), -1, 2))


class SharedPatchStage(Glomface):
    network_type = SharedPatches


def one_run(job: Job, settings: GlomfaceSettings, data: Path) -> dict[str, float]:
    """Its figures. They are kept in the job's folder, as its checkpoint is until then."""
    from gpuforest.training.glomface import GlomfaceTrainer  # Only this experiment needs PyTorch.

    class Trainer(GlomfaceTrainer):
        network_type = SharedPatches

    job.folder.mkdir(exist_ok=True)
    if not (path := job.folder / "figures.json").exists():
        weights = (trainer := Trainer(job, settings)).run()
        stage = SharedPatchStage(
            settings, weights | {"mean_shape": job.corpus.mean_shape}, job.corpus.scheme, job.backend
        )
        model = gpuforest.Model([stage])
        figures = {name: evaluate(model, read_dataset(data / file)).figures["nme"] for name, file in SUITES.items()}
        figures |= {"loss": trainer.state["best_loss"], "weights": sum(array.size for array in weights.values())}
        with atomic_write(path) as file:
            file.write(json.dumps(figures).encode())
        (job.folder / "glomface.pt").unlink()
    return json.loads(path.read_text())


def report(data: Path, device: str, steps: int, seeds: list[int], work: Path) -> None:
    """The variants of one seed see the same batches. Processes with other seeds may share the folder."""
    settings = compose_settings(NARROW)
    job = prepare_job(Sources([data / "300w/train.json"], data / "occluders", device=device), settings, work)

    def run(variant: int, seed: int, count: int) -> dict[str, float]:
        network = replace(settings.glomface, max_steps=count, **list(VARIANTS.values())[variant])
        return one_run(replace(job, seed=seed, folder=job.folder / f"{count}-{variant}-{seed}"), network, data)

    # A falling rate flattens any run's curve, so convergence is judged against a whole run of half the length.
    half, whole = (run(0, seeds[0], count)["loss"] for count in (steps // 2, steps))
    print(f"From {steps // 2} steps to {steps}, the held-out loss fell by {1 - whole / half:.1%}.", flush=True)
    if whole < (1 - SETTLED) * half:
        print(f"NOT CONVERGED: what follows compares speeds of learning. Try --steps {2 * steps}.", flush=True)
    runs = np.array([[run(variant, seed, steps) for variant in range(len(VARIANTS))] for seed in seeds]).T
    errors = np.array([[[figures[suite] for figures in row] for suite in SUITES] for row in runs])
    rows = [
        (name, f"{row[0]['weights'] / 1e6:.1f} M", *map(mean_and_spread, own))
        for name, row, own in zip(VARIANTS, runs, errors, strict=True)
    ]
    print_table(("Network", "Weights", *SUITES), rows)
    gaps = [(name, *map(mean_and_spread, own - errors[0])) for name, own in zip(VARIANTS, errors, strict=True)]
    print_table(("Error over five levels', seed by seed", *SUITES), gaps[1:])
