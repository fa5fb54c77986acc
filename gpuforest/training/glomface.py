"""Training GlomFace: its examples and its loss."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import Crop
from gpuforest.stages.glomface import GlomfaceSettings
from gpuforest.stages.glomface.network import TRUNK_STRIDE, Network, Outputs
from gpuforest.stages.glomface.published import PublishedNetwork, make_network
from gpuforest.training.augmentation import compose, jitter
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job, similarities_of
from gpuforest.training.published_loss import published_losses
from gpuforest.training.starts import fit_quality, in_chunks, network_crops, non_face_pictures
from gpuforest.training.torch_descent import Batch, TorchTrainer

MASKED_SHARE = 0.3  # Of each batch, drawn for its masks and not for its points.
FAR_SHARE = 0.18  # Of the crops, which are far worse than the stage before usually gives.
NON_FACE_SHARE, OVERTURNED_SHARE = 0.025, 0.035  # These teach the score alone.
MOST_NON_FACES = 8192
# Beside a point error in face units, which ends near 0.025.
EDGE_WEIGHT, MASK_WEIGHT, VISIBILITY_WEIGHT, FIT_WEIGHT = 0.6, 0.33, 0.03, 0.01
UNMASKED_WEIGHT = 32  # Of 255, for the outlines that stand in where no face has a mask.


class GlomfaceTrainer(TorchTrainer):
    name = "glomface"
    network_type: Callable[..., Network | PublishedNetwork] = staticmethod(make_network)

    def __init__(self, job: Job, settings: GlomfaceSettings) -> None:
        super().__init__(job, settings)
        corpus, self.settings = job.corpus, settings
        self.network = self.network_type(settings, corpus.scheme, corpus.mean_shape, self.ops)
        if isinstance(self.network, PublishedNetwork):
            self.network.detached = Tensor.detach
        self.crop: Crop = self.network.crop
        self.probabilities = (1 - MASKED_SHARE) * corpus.by_points() + MASKED_SHARE * corpus.by_labels()
        self.outlines_only = not any(face.mask is not None or face.flags.max() >= 0 for face in corpus.training)
        self.any_mask = any(face.mask is not None for face in corpus.training)
        gaps = np.abs(corpus.mean_shape - corpus.mean_shape[:, None])
        self.neighbours = torch.tensor(gaps.argsort(axis=1, kind="stable")[:, 1:3], device=self.device)
        # Each data set has its own habits in placing a point. The loss learns them, so that the network need not.
        sources = np.arange(1 + max(face.source for face in corpus.training + corpus.validation))
        leading = max(corpus.training, key=lambda face: face.label_weights.sum()).source
        self.others = self.ops.constant(sources != leading)[:, None, None]
        self.offsets = self.ops.habits = torch.nn.Parameter(
            self.ops.constant(np.zeros((len(sources), len(corpus.scheme), 2)))
        )
        self.non_faces = self._non_faces() if settings.standalone else np.empty(0)

    def _non_faces(self) -> np.ndarray:
        def pictures(span: slice) -> np.ndarray:
            return non_face_pictures(
                self.job, span.stop - span.start, self.crop, self.job.random("non-faces", span.start)
            )

        count = min(int(NON_FACE_SHARE * self.steps * self.settings.batch) + 1, MOST_NON_FACES)
        return np.concatenate(in_chunks(self.job, "Non-faces", count, pictures))

    def parameter_groups(self) -> list[dict]:
        return [*super().parameter_groups(), {"params": [self.offsets], "weight_decay": 0.0, "share": 0.03}]

    def _views(self, faces: list[TrainingSample], random: np.random.Generator, plain: bool) -> np.ndarray:
        """The similarities from which the faces are cropped: as the stage before gives them, or as boxes do."""
        count, augment = len(faces), self.job.augmenter.settings
        if not self.follows_a_stage():
            errors = jitter(random, count, augment.box_shift, augment.box_scale, augment.roll)
            return compose(np.array([face.box for face in faces]), errors)
        near, far = jitter(random, count, 0.022, 0.045, 4), jitter(random, count, 0.07, 0.11, 14)
        errors = np.where(random.random((count, 1)) < (0 if plain else FAR_SHARE), far, near)
        return compose(similarities_of(faces), errors)

    def follows_a_stage(self) -> bool:
        return bool(self.job.stages)

    def examples(self, faces: list[TrainingSample], random: np.random.Generator, plain: bool) -> Arrays:
        job, count, views = self.job, len(faces), self._views(faces, random, plain)
        kind = random.random(count) if len(self.non_faces) and not plain else np.ones(count)
        absent, fitted = kind < NON_FACE_SHARE, kind >= NON_FACE_SHARE + OVERTURNED_SHARE
        views = np.where(fitted[:, None], views, compose(views, _overturnings(random, count)))
        examples = job.augmenter.examples(faces, self.crop, views, random, plain)
        for row in np.flatnonzero(absent):
            picture = np.rot90(random.choice(self.non_faces), int(random.integers(4))).copy()
            examples.images[row] = job.augmenter.degrade(picture, random.random() < job.augmenter.settings.grey, random)
        labels = examples.visibility(examples.points, job.corpus.scheme.regions.get("jaw", ()), self.outlines_only)
        # On a face without labels only the pasted points are known, and all of those are hidden.
        known = (examples.label_weights > 0) & (labels >= 0) & (fitted & (labels.max(axis=1) > 0))[:, None]
        cells = self.crop.size // TRUNK_STRIDE
        mask_weights = cv2.resize(
            np.concatenate(examples.mask_weights), (cells, count * cells), None, 0, 0, cv2.INTER_AREA
        )
        mask_weights = np.maximum(mask_weights, 0 if self.any_mask else UNMASKED_WEIGHT).reshape(count, cells, cells)
        return {
            "crops": network_crops(examples.images),
            "shapes": as_pairs(self.crop.to_units(examples.points)),
            "label_weights": examples.label_weights,
            "fitted": fitted,
            "present": ~absent,
            "sources": np.array([face.source for face in faces]),
            "visibility": np.where(known, labels, -1).astype(np.float32),
            "masks": examples.masks,
            "mask_weights": mask_weights * fitted[:, None, None],
        }

    def outputs(self, crops: Tensor) -> Outputs:
        return self.network(crops.permute(0, 2, 3, 1).contiguous().float())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.settings.published:
            return published_losses(self.outputs(batch["crops"]), batch, self.job.corpus.scheme)
        outputs, weights = self.outputs(batch["crops"]), batch["label_weights"] * batch["fitted"][:, None]
        truth = batch["shapes"] - (self.offsets * self.others).index_select(0, batch["sources"])
        misses = [shape - truth for shape in outputs.shapes]
        errors = [_mean_length(miss, weights) for miss in misses]
        # A lid or a lip is judged by its distance from the other, which an error that both share does not change.
        nearby = self.neighbours.flatten()
        between = misses[-1].index_select(1, nearby) - misses[-1].repeat_interleave(2, dim=1)
        known = (batch["visibility"] >= 0).float()
        losses = {
            "points": errors[-1] / 2,
            "iterations": torch.stack(errors).mean() / 2,
            "edges": EDGE_WEIGHT
            * _mean_length(between, weights.index_select(1, nearby) * weights.repeat_interleave(2, dim=1)),
            "visibility": VISIBILITY_WEIGHT
            * cross_entropy(outputs.visibility.float(), batch["visibility"] * known, known),
        }
        if outputs.mask is not None:
            losses["mask"] = MASK_WEIGHT * _mask_loss(outputs.mask.float(), batch)
        if outputs.fit is not None:
            losses["fit"] = FIT_WEIGHT * _fit_loss(outputs.fit.float(), misses[-1].detach(), batch)
        return losses


def _overturnings(random: np.random.Generator, count: int) -> np.ndarray:
    """(count, 2) similarities. The stage before, which knows only upright faces, also misplaces these."""
    turns = jitter(random, count, 0.1, 0.14, 20)
    turns[:, 0] *= random.choice([1j, -1, -1, -1j], count)
    return turns


def _mean_length(misses: Tensor, weights: Tensor) -> Tensor:
    return ((misses.square().sum(-1) + 1e-6).sqrt() * weights).sum() / (weights.sum() + 1e-6)


def _mask_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The weights are those of whole cells of the trunk, which makes a batch smaller to send."""
    pool = torch.nn.functional.avg_pool2d
    masks = pool(batch["masks"].float() / 255, batch["masks"].shape[-1] // logits.shape[-1])
    losses = pool(cross_entropy(logits, masks, reduction="none"), logits.shape[-1] // batch["mask_weights"].shape[-1])
    return (losses * batch["mask_weights"]).mean() / 255


def _fit_loss(logits: Tensor, misses: Tensor, batch: Batch) -> Tensor:
    """An overturned face is neither a face nor none. It is only a poor fit."""
    weights, present = batch["label_weights"], batch["present"]
    errors = (misses.norm(dim=-1) * weights).sum(1) / (weights.sum(1) + 1e-6)
    targets = torch.stack([present.float(), fit_quality(errors)], 1)
    known = torch.stack([batch["fitted"] | ~present, present & (weights.sum(1) > 0)], 1)
    return 2 * cross_entropy(logits, targets, known.float())


def train_glomface(job: Job, settings: GlomfaceSettings) -> Arrays:
    return GlomfaceTrainer(job, settings).run()
