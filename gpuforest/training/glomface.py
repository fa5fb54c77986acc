"""Training GlomFace. This and `glomface_layers` are the only modules that need PyTorch."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from gpuforest.backend import get_backend
from gpuforest.core.arrays import as_pairs
from gpuforest.core.errors import DeviceError
from gpuforest.core.geometry import Crop
from gpuforest.core.progress import progress
from gpuforest.core.settings import GlomfaceSettings
from gpuforest.io.atomic import atomic_write
from gpuforest.nets.torch_layers import TorchPrimitives
from gpuforest.nets.weights import dequantise, quantise
from gpuforest.stages.glomface.network import LIFT, TRUNK_STRIDE, Network, Outputs
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job, similarities_of, spans

logger = logging.getLogger(__name__)
Batch = dict[str, Tensor]

MASKED_SHARE = 0.2  # Of each batch, drawn for its masks and not for its points.
MASK_WEIGHT, VISIBILITY_WEIGHT = 0.05, 0.012  # Beside a point error in face units, which ends near 0.025.
CHECKS = 25
SAVE_SECONDS = 120
ADAPTING_RATE = 0.1


class Batches(Dataset):
    """Batch `step` depends on the seed and on `step` alone, so that workers and resumed runs agree."""

    def __init__(self, job: Job, settings: GlomfaceSettings) -> None:
        self.job, self.size = job, settings.batch
        self.crop = Crop(settings.size, settings.face_size, LIFT)
        self.probabilities = (1 - MASKED_SHARE) * job.corpus.by_points() + MASKED_SHARE * job.corpus.by_labels()
        self.aligned = bool(job.stages)

    def __getitem__(self, step: int) -> Batch:
        random = self.job.random("glomface", step)
        return self.make(self.job.draw(self.size, self.probabilities, random), random)

    def make(self, faces: list[TrainingSample], random: np.random.Generator, plain: bool = False) -> Batch:
        job, crop, augment = self.job, self.crop, self.job.augmenter.settings
        if self.aligned:  # Mostly as close as the stage before comes, and now and then far off.
            near, far = jitter(random, len(faces), 0.025, 0.05, 5), jitter(random, len(faces), 0.07, 0.11, 14)
            errors = np.where(random.random((len(faces), 1)) < (0 if plain else 0.2), far, near)
            views = compose(similarities_of(faces), errors)
        else:
            errors = jitter(random, len(faces), augment.box_shift, augment.box_scale, augment.roll)
            views = compose(np.array([face.box for face in faces]), errors)
        examples = job.augmenter.examples(faces, crop, views, random, plain)
        cpu, whole = get_backend("cpu"), np.tile([0, 0, crop.size - 1, crop.size - 1], (len(faces), 1))
        unmoved = np.tile(np.array([1, 0], np.complex64), (len(faces), 1))
        crops = cpu.crop(cpu.view_images(list(examples.images), whole), unmoved, crop.size, crop.size, 3)
        labels = examples.visibility(examples.points, job.corpus.scheme.regions.get("jaw", ()))
        arrays = {
            "crops": crops,
            "shapes": as_pairs(crop.to_units(examples.points)),
            "label_weights": examples.label_weights,
            "visibility": np.where(examples.label_weights > 0, labels, -1).astype(np.float32),
            "masks": np.stack([examples.masks, examples.mask_weights], axis=1),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _point_errors(shapes: Tensor, batch: Batch) -> Tensor:
    distances = ((shapes - batch["shapes"]).square().sum(-1) + 1e-6).sqrt()
    return (distances * batch["label_weights"]).sum() / batch["label_weights"].sum()


def _loss(outputs: Outputs, batch: Batch) -> Tensor:
    errors = [_point_errors(shapes, batch) for shapes in outputs.shapes]
    known = (batch["visibility"] >= 0).float()
    hidden = functional.binary_cross_entropy_with_logits(outputs.visibility.float(), batch["visibility"] * known, known)
    loss = (errors[-1] + sum(errors) / len(errors)) / 2 + 2 * VISIBILITY_WEIGHT * hidden
    if outputs.mask is None:
        return loss
    masks, label_weights = functional.avg_pool2d(batch["masks"].float() / 255, batch["masks"].shape[-1] // outputs.mask.shape[-1]).unbind(1)
    return loss + 2 * MASK_WEIGHT * functional.binary_cross_entropy_with_logits(
        outputs.mask.float(), masks, label_weights
    )


def _optimisers(ops: TorchPrimitives, settings: GlomfaceSettings) -> list[torch.optim.Optimizer]:
    """Muon, where chosen, takes the plain matrices, and needs far fewer steps than Adam for them."""
    plain = [
        matrix
        for matrix in ops.matrices.values()
        if settings.optimiser == "muon" and matrix.ndim == 2 and min(matrix.shape) >= 16
    ]
    decayed = [matrix for matrix in ops.matrices.values() if not any(matrix is other for other in plain)]
    free = [*ops.biases.values(), *ops.norms.parameters()]
    groups = [{"params": decayed, "weight_decay": 0.05}, {"params": free, "weight_decay": 0.0}]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)]
    if plain:
        optimisers.append(torch.optim.Muon(plain, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"))
    return optimisers


def _rate(step: int, steps: int) -> float:
    return min((step + 1) / min(100, steps / 10 + 1), 1.0, (1 - step / steps) / 0.7 + 0.01)


class Trainer:
    def __init__(self, job: Job, settings: GlomfaceSettings) -> None:
        self.job, self.settings, self.device = job, settings, torch.device(job.backend.name)
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise DeviceError("this PyTorch cannot use the GPU; install a CUDA build of it, or pass --device cpu")
        self.steps = max(min(round(settings.epochs * len(job.corpus.training) / settings.batch), settings.max_steps), 1)
        self.batches = Batches(job, settings)
        faces = job.checking_faces()[:512]
        self.checks = [
            self.batches.make(faces[span], job.random("glomface-check", span.start, plain), bool(plain))
            for span in spans(len(faces), settings.batch)
            for plain in (0, 1)
        ]
        self.ops = TorchPrimitives(self.device, job.random("glomface-weights"))
        self.network = Network(settings, job.corpus.scheme, job.corpus.mean_shape, self.ops)
        self.ops.eval()
        self.network(torch.zeros(2, settings.size, settings.size, 3, device=self.device))
        if job.start:
            self.ops.adopt(dequantise(job.start.arrays))
        self.optimisers = _optimisers(self.ops, settings)
        # Bfloat16 needs no loss scaling, but is slower than float32 on hardware without it.
        self.mixed = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self.device.type == "cuda"
            else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        )

    def _outputs(self, batch: Batch, mixed: bool) -> Outputs:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
            return self.network(batch["crops"].permute(0, 2, 3, 1).contiguous().float())

    def _on_device(self, batch: Batch) -> Batch:
        return {name: values.to(self.device, non_blocking=True) for name, values in batch.items()}

    @torch.no_grad()
    def validation_error(self) -> float:
        """Mean point error in face units, on the held-out faces both plain and augmented."""
        self.ops.eval()
        batches = list(map(self._on_device, self.checks))
        errors = [
            _point_errors(self._outputs(batch, False).shapes[-1], batch) * batch["label_weights"].sum()
            for batch in batches
        ]
        return float(sum(errors) / sum(batch["label_weights"].sum() for batch in batches))

    def _stream(self, first: int) -> Iterator[Batch]:
        """A GPU outruns one core's augmentation, so there the batches come from worker processes."""
        on_gpu = self.device.type == "cuda"
        workers = (
            min(torch.get_num_threads(), 16) if on_gpu and torch.multiprocessing.get_start_method() == "fork" else 0
        )
        steps = range(first, self.steps)
        return map(
            self._on_device,
            DataLoader(self.batches, None, sampler=steps, num_workers=workers, pin_memory=on_gpu),
        )

    def run(self) -> Arrays:
        path, settings = self.job.folder / "glomface.pt", self.settings
        parts: list[Any] = [self.ops, *self.optimisers]
        state: dict[str, Any] = {"step": 0, "best_error": float("inf"), "best": {}}
        if path.exists():
            state = torch.load(path, map_location="cpu", weights_only=True)
            for part, saved in zip(parts, state["parts"], strict=True):
                part.load_state_dict(saved)
        peak, saved_at = settings.rate * (ADAPTING_RATE if self.job.start else 1), time.monotonic()
        for batch in progress(self._stream(state["step"]), "GlomFace", self.steps, state["step"]):
            self.ops.train(self.job.start is None)
            _loss(self._outputs(batch, self.mixed), batch).backward()
            torch.nn.utils.clip_grad_norm_(self.ops.parameters(), 0.5, foreach=True)
            for optimiser in self.optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = peak * _rate(state["step"], self.steps)
                optimiser.step()
                optimiser.zero_grad()
            state["step"] += 1
            if (self.steps - state["step"]) % max(self.steps // CHECKS, 100) == 0:
                error = self.validation_error()
                logger.info(
                    "GlomFace step %d of %d: validation error %.2f%% of the face",
                    state["step"],
                    self.steps,
                    100 * error,
                )
                if error < state["best_error"] or not state["best"]:
                    best = {name: torch.from_numpy(values) for name, values in self.ops.export().items()}
                    state |= {"best_error": error, "best": best}
            if time.monotonic() - saved_at >= SAVE_SECONDS or state["step"] == self.steps:
                with atomic_write(path) as file:
                    torch.save(state | {"parts": [part.state_dict() for part in parts]}, file)
                saved_at = time.monotonic()
        return {name: values.numpy() for name, values in state["best"].items()}


def train_glomface(job: Job, settings: GlomfaceSettings) -> Arrays:
    return quantise(Trainer(job, settings).run())
