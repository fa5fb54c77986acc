"""Training the locate stage."""

import numpy as np
from torch import Tensor

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import Crop, to_image
from gpuforest.stages.locate import LocateSettings, locate_crop, locate_network
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job, similarities_of
from gpuforest.training.starts import box_starts, network_crops
from gpuforest.training.torch_descent import Batch, TorchTrainer

OVERSAMPLING = 2  # Examples are drawn this much larger and then cropped, as a real photo is, so that they do not alias.
TRACKED_SHARE, POOR_SHARE = 0.12, 0.1
PROBES = 0.35 * np.array([1, 1j, -1, -1j], np.complex64)  # The loss is the error at these points of the face.


class LocateTrainer(TorchTrainer):
    name = "locate"

    def __init__(self, job: Job, settings: LocateSettings) -> None:
        super().__init__(job, settings)
        self.settings, crop = settings, locate_crop(settings)
        self.canvas = Crop(OVERSAMPLING * crop.size, OVERSAMPLING * crop.face, crop.lift)
        self.probes = self.ops.constant(as_pairs(np.stack([PROBES, 1j * PROBES])))

    def examples(self, faces: list[TrainingSample], random: np.random.Generator, plain: bool) -> Arrays:
        truth, count = similarities_of(faces), len(faces)
        views, kind = (
            box_starts(self.job, truth, np.array([face.box for face in faces]), random),
            random.random((count, 1)),
        )
        views = np.where(kind < TRACKED_SHARE, compose(truth, jitter(random, count, 0.02, 0.03, 3)), views)
        views = np.where(kind > 1 - POOR_SHARE, compose(views, jitter(random, count, 0.1, 0.15, 20)), views)
        examples = self.job.augmenter.examples(faces, self.canvas, views, random, plain)
        return {
            "crops": network_crops(examples.images, OVERSAMPLING),
            "misses": as_pairs(self.canvas.to_units(to_image(examples.similarities, PROBES)) - PROBES),
            "weights": np.sqrt(examples.label_weights.mean(axis=1, keepdims=True)),
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        crops = batch["crops"].permute(0, 2, 3, 1).contiguous().float()
        step, origin = locate_network(self.ops, self.settings, crops).float().unbind(1)
        moves = (step[:, :, None, None] * self.probes).sum(1) + origin[:, None]
        distances = ((moves - batch["misses"]).square().sum(-1) + 1e-6).sqrt()
        return {"points": (distances * batch["weights"]).mean() / (batch["weights"].mean() + 1e-6)}


def train_locate(job: Job, settings: LocateSettings) -> Arrays:
    return LocateTrainer(job, settings).run()
