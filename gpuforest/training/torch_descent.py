"""Gradient descent with PyTorch, with checkpoints, for the networks that are too large for array code."""

import logging
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import cv2
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader, Dataset

from gpuforest.core.errors import DeviceError
from gpuforest.core.progress import progress
from gpuforest.core.settings import DescentSettings
from gpuforest.io.atomic import atomic_write
from gpuforest.nets.torch_layers import TorchLayers
from gpuforest.nets.weights import dequantise
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job, spans

logger = logging.getLogger(__name__)
Batch = dict[str, Tensor]

CHECKS, CHECKING_FACES = 10, 512
SAVE_SECONDS = 120
ADAPTING_RATE, NEW_POINTS_RATE, ONWARD_RATE = 0.1, 0.4, 0.55
WARM_STEPS, RATE_LEVELS = 100, 16
WEIGHT_DECAY = 0.05


def rate_at(step: int, steps: int) -> float:
    """The share of the peak rate. It falls in stairs, since a recorded CUDA graph holds one rate."""
    warming = (step + 1) / min(WARM_STEPS, steps / 10 + 1)
    stair = np.ceil(RATE_LEVELS * (1 - step / steps) / 0.75) - 0.75
    return float(min(warming, stair / RATE_LEVELS, 1.0))


class _Steps(Dataset):
    def __init__(self, batch_at: Callable[[int], Batch]) -> None:
        self.batch_at = batch_at

    def __getitem__(self, step: int) -> Batch:
        return self.batch_at(step)


class InFloat32(TorchFunctionMode):
    """Casts to bfloat16 give float32. Muon always makes them, and emulated they take most of a training step."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = {name: torch.float32 if value is torch.bfloat16 else value for name, value in (kwargs or {}).items()}
        return args[0].float() if function is Tensor.bfloat16 else function(*args, **options)


class _RecordedStep:
    """A training step as a CUDA graph. Launched one by one, its small kernels would leave the GPU mostly idle."""

    def __init__(self, step: Callable[[Batch], None], batch: Batch) -> None:
        self.inputs, self.graph = {name: values.clone() for name, values in batch.items()}, torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):  # The loader's thread pins memory.
            step(self.inputs)

    def __call__(self, batch: Batch) -> None:
        for name, values in batch.items():
            self.inputs[name].copy_(values)
        self.graph.replay()


class TorchLoop(ABC):
    """Subclasses build their network on `ops`, and say what a batch is and what it costs."""

    name: str

    def __init__(self, job: Job, settings: DescentSettings, steps: int) -> None:
        self.job, self.descent, self.steps, self.device = job, settings, steps, torch.device(job.backend.name)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            raise DeviceError("this PyTorch cannot use the GPU; install a CUDA build of it, or pass --device cpu")
        self.ops = TorchLayers(self.device, job.random(self.name, "weights"))
        # Bfloat16 needs no loss scaling, but is slower than float32 on hardware without it.
        self.mixed = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.on_gpu
            else bool(get_host_cpu_features().get("avx512bf16"))
        )

    @abstractmethod
    def batches(self, first: int) -> Iterator[Batch]:
        """Those of the steps from `first` on, on the device."""

    @abstractmethod
    def checking_batches(self) -> list[Batch]: ...

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the loss, by name."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Groups for AdamW, but for those marked `muon`. `share` is of the rate."""
        # Muon needs far fewer steps than Adam for the plain matrices.
        muon, matrices = self.descent.optimiser == "muon", list(self.ops.matrices.values())
        plain = {id(matrix) for matrix in matrices if muon and matrix.ndim == 2 and min(matrix.shape) >= 16}
        return [
            {"params": [matrix for matrix in matrices if id(matrix) in plain], "muon": True},
            {"params": [matrix for matrix in matrices if id(matrix) not in plain]},
            {"params": [*self.ops.biases.values(), *self.ops.norms.parameters()], "weight_decay": 0.0},
        ]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.mixed, cache_enabled=False)

    def on_device(self, batch: Batch) -> Batch:
        return {name: values.to(self.device, non_blocking=True) for name, values in batch.items()}

    def run(self) -> Arrays:
        """The float weights that did best on the held-out faces."""
        self.fit()
        return {name: values.numpy() for name, values in self.state["best"].items()}

    def fit(self) -> None:
        checks = self.checking_batches()
        self._check(checks[:1])  # Layers make their weights on first use.
        if self.job.start:
            self.ops.adopt(dequantise(self.job.start.arrays))
            if self.job.onward:
                with self.ops.measuring_norms():
                    self._check([next(self.batches(0))])
        self.optimisers, path = self._optimisers(), self.job.folder / f"{self.name}.pt"
        parts: list[Any] = [self.ops, *self.optimisers]
        self.state: dict[str, Any] = {"step": 0, "best_loss": float("inf"), "best": {}}
        if path.exists():
            self.state = torch.load(path, map_location="cpu", weights_only=True)
            for part, saved in zip(parts, self.state.pop("parts"), strict=True):
                part.load_state_dict(saved)
        state, saved_at = self.state, time.monotonic()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for step in self._descend(state["step"]):
                state["step"] = step
                if (self.steps - step) % max(self.steps // CHECKS, 100) == 0:
                    self._keep_if_best(self._check(checks))
                if time.monotonic() - saved_at >= SAVE_SECONDS or step == self.steps:
                    with atomic_write(path) as file:
                        torch.save(state | {"parts": [part.state_dict() for part in parts]}, file)
                    saved_at = time.monotonic()

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        groups = [group for group in self.parameter_groups() if group["params"]]
        plain, others = ([group for group in groups if group.get("muon", False) == muon] for muon in (True, False))
        adam = torch.optim.AdamW(
            others, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True, capturable=self.on_gpu
        )
        if not plain:
            return [adam]
        return [adam, torch.optim.Muon(plain, weight_decay=WEIGHT_DECAY, ns_steps=4, adjust_lr_fn="match_rms_adamw")]

    def _descend(self, first: int) -> Iterator[int]:
        """Take the steps from `first` on, and give the count after each."""
        peak, rate, start = self.descent.rate, None, self.job.start
        if start and self.job.onward:
            peak *= ONWARD_RATE
        elif start:
            peak *= ADAPTING_RATE if start.scheme == self.job.corpus.scheme else NEW_POINTS_RATE
        batches = progress(self.batches(first), f"Training {self.name}", self.steps, first)
        for step, batch in enumerate(batches, first):
            if rate != (rate := rate_at(step, self.steps)):
                take_step: Callable[[Batch], None] = self._step
                for optimiser in self.optimisers:
                    for group in optimiser.param_groups:
                        group["lr"] = peak * rate * group.get("share", 1)
            elif self.on_gpu and not isinstance(take_step, _RecordedStep):
                take_step = _RecordedStep(self._step, batch)
            take_step(batch)
            yield step + 1

    def _step(self, batch: Batch) -> None:
        self.ops.train(self.job.start is None or self.job.onward)
        with self.autocast():
            loss = torch.stack(list(self.losses(batch).values())).sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.ops.parameters(), 0.5, foreach=True)
        for optimiser in self.optimisers:
            with nullcontext() if self.mixed else InFloat32():
                optimiser.step()
            optimiser.zero_grad()

    @torch.no_grad()
    def _check(self, batches: list[Batch]) -> dict[str, float]:
        self.ops.eval()
        losses = [self.losses(self.on_device(batch)) for batch in batches]
        return {name: float(sum(terms[name] for terms in losses)) / len(losses) for name in losses[0]}

    def _keep_if_best(self, losses: dict[str, float]) -> None:
        state, terms = self.state, ", ".join(f"{name} {100 * loss:.3f}" for name, loss in losses.items())
        logger.info(
            "%s, step %d of %d: %s losses %s", self.name, state["step"], self.steps, self.job.checking_name, terms
        )
        if sum(losses.values()) < state["best_loss"] or not state["best"]:
            state |= {"best_loss": sum(losses.values()), "best": _tensors(self.ops.export())}


class TorchTrainer(TorchLoop):
    """A loop over the corpus's faces."""

    def __init__(self, job: Job, settings: DescentSettings) -> None:
        steps = max(min(round(settings.epochs * len(job.corpus.training) / settings.batch), settings.max_steps), 1)
        super().__init__(job, settings, steps)
        self.probabilities = job.corpus.by_points()

    @abstractmethod
    def examples(self, faces: list[TrainingSample], random: np.random.Generator, plain: bool) -> Arrays:
        """A batch. `plain` leaves the faces as they are."""

    def batch_at(self, step: int) -> Batch:
        """It depends on the seed and on `step` alone, so that workers and resumed runs agree."""
        random = self.job.random(self.name, step)
        return _tensors(self.examples(self.job.draw(self.descent.batch, self.probabilities, random), random, False))

    def batches(self, first: int) -> Iterator[Batch]:
        """A GPU outruns one core's augmentation, so there the batches come from forked workers."""
        options: dict[str, Any] = {}
        if self.on_gpu and sys.platform == "linux":
            workers = min(len(os.sched_getaffinity(0)), 32)
            options = {"num_workers": workers, "multiprocessing_context": "fork", "worker_init_fn": _start_worker}
        steps = range(first, self.steps)
        return map(
            self.on_device, DataLoader(_Steps(self.batch_at), None, sampler=steps, pin_memory=self.on_gpu, **options)
        )

    def checking_batches(self) -> list[Batch]:
        """The held-out faces, both plain and augmented."""
        faces = self.job.checking_faces()
        faces = faces[:: len(faces) // CHECKING_FACES + 1]
        return [
            _tensors(self.examples(faces[span], self.job.random(self.name, "check", span.start, plain), bool(plain)))
            for span in spans(len(faces), self.descent.batch)
            for plain in (0, 1)
        ]


def _tensors(arrays: Arrays) -> Batch:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _start_worker(_: int) -> None:
    """The process that feeds the GPU must never wait for a core."""
    os.nice(5)
    cv2.setNumThreads(0)
