"""The other forests of the paper's Table 1. They have classification nodes only, and give a mask alone.

The structured ones are those of Kontschieder et al. 2011, as the paper names them.
"""

import numpy as np

from gpuforest.core.arrays import Array, present, to_host
from gpuforest.core.geometry import to_image
from gpuforest.forest.growing import Grower
from gpuforest.stages.base import FaceBatch, soft_logits
from gpuforest.stages.forest import Forest, ForestExtras

CRF_STEPS, SELECTION_STEPS = 20, 5


class CentrePixel(Grower):
    """Splits by the label of a patch's centre. Its settings must ask for raw bits alone."""

    def label_reads(self, nodes: int) -> np.ndarray:
        reads = super().label_reads(nodes)
        reads[:, 0, 0] = 0
        return reads

    def classes(self, codes: Array, valid: Array, start: Array) -> Array:
        """With a second bit, which is of a random pixel, these are FullRF's joint classes."""
        bits = codes.shape[2]
        numbers = sum(codes[..., bit].astype(np.int32) << bit for bit in range(bits))
        return numbers[..., None] == self.xp.arange(1 << bits)


class SimpleFusion(Forest):
    """The mean of the leaves' labels. The points are the mean shape, since a model must give some."""

    def apply(self, faces: FaceBatch) -> None:
        leaves, mask = self.find_mask(faces), present(faces.mask)
        mask.values = self.backend.upload(self.refined(to_host(mask.values), faces, leaves).astype(np.float32))
        faces.points = to_image(faces.similarities, self.mean_on_device)
        faces.rough_scores = self.xp.ones(len(leaves), np.float32)

    def prepare(self) -> None:
        super().prepare()
        self.mean_on_device = self.backend.upload(self.mean_shape)

    def refined(self, masks: np.ndarray, faces: FaceBatch, leaves: Array) -> np.ndarray:
        return masks


class WithCrf(SimpleFusion):
    """A contrast-sensitive Potts model between four neighbours, by mean field."""

    strength = 1.0

    def refined(self, masks: np.ndarray, faces: FaceBatch, leaves: Array) -> np.ndarray:
        inner = self.planes.inner
        grey = to_host(present(faces.offered(ForestExtras)).planes)[:, 0, inner, inner].astype(np.float32)
        squares = [np.diff(grey, axis=axis) ** 2 for axis in (1, 2)]
        down, across = (np.exp(-each / (2 * each.mean(axis=(1, 2), keepdims=True) + 1e-6)) for each in squares)
        unary = soft_logits(masks, np)
        spins = np.tanh(unary / 2)
        for _ in range(CRF_STEPS):
            pull = np.zeros_like(spins)
            pull[:, 1:] += down * spins[:, :-1]
            pull[:, :-1] += down * spins[:, 1:]
            pull[:, :, 1:] += across * spins[:, :, :-1]
            pull[:, :, :-1] += across * spins[:, :, 1:]
            spins = (spins + np.tanh((unary + self.strength * pull) / 2)) / 2  # Undamped, it would oscillate.
        return (1 + spins) / 2


class OptimisedSelection(SimpleFusion):
    """Each site keeps the one tree's label that agrees best with the mask so far, and those are fused again."""

    def refined(self, masks: np.ndarray, faces: FaceBatch, leaves: Array) -> np.ndarray:
        planes, side, leaves = self.planes, self.settings.label_patch, to_host(leaves)
        offered = self.arrays["labels"][self.arrays["leaf_labels"][leaves]] > 127
        columns, rows = to_host(self.corners).T
        for _ in range(SELECTION_STEPS):
            padded = np.pad(masks > 0.5, [(0, 0), *[(planes.margin, planes.margin)] * 2], "edge")
            so_far = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))[:, rows, columns]
            best = (offered == so_far[:, None]).sum(axis=(3, 4)).argmax(axis=1)
            chosen = np.take_along_axis(leaves, best[:, None], axis=1).repeat(leaves.shape[1], axis=1)
            masks = to_host(self.fused(self.backend.upload(chosen)))
        return masks
