"""The bundled models' teacher: a wide GlomFace that also reads a pretrained vision transformer.

It is far too slow to ship. But it needs few labels to learn, so it labels the faces that lack some.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel

from gpuforest.backend import Window
from gpuforest.nets.layers import PIXEL_GAIN, PIXEL_ZERO
from gpuforest.stages.glomface import GlomfaceSettings
from gpuforest.stages.glomface.network import Network
from gpuforest.training.glomface import GlomfaceTrainer
from gpuforest.training.job import Job
from gpuforest.training.model_labels import TO_RGB, Opinion, consensus

BACKBONE_RATE = 0.015  # Of the other layers' rate, so that it keeps what it knows.
BACKBONE_CELLS = 0.8  # Of the cells a side of the trunk's middle maps.
IMAGENET_MEAN, IMAGENET_SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class TeacherNetwork(Network):
    def __init__(self, backbone: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.backbone = backbone
        self.to_rgb = self.ops.constant(TO_RGB / (255 * PIXEL_GAIN * IMAGENET_SPREAD))
        self.grey = self.ops.constant((PIXEL_ZERO / 255 - IMAGENET_MEAN) / IMAGENET_SPREAD)

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        """The trunk sees the fine edges, and the transformer knows what things are."""
        fine, *coarser = super()._encode(pixels)
        cells = round(BACKBONE_CELLS * coarser[0].shape[1])
        images = _resized(pixels @ self.to_rgb + self.grey, cells * self.backbone.config.patch_size)
        layers = self.backbone(images.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
        tokens = torch.cat([layers[len(layers) // 2], layers[-1]], -1)[:, -cells * cells :]
        features = functional.layer_norm(tokens, tokens.shape[-1:]).reshape(len(tokens), cells, cells, -1)
        for depth, maps in enumerate(coarser):
            lent = self.ops.convolve(f"backbone{depth}", features, maps.shape[-1], Window())
            coarser[depth] = maps + _resized(lent, maps.shape[1]).to(maps.dtype)
        return [fine, *coarser]


def _resized(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps.permute(0, 3, 1, 2), (side, side), mode="bilinear").permute(0, 2, 3, 1)


class Teacher(GlomfaceTrainer):
    name = "teacher"

    def __init__(self, job: Job, settings: GlomfaceSettings, backbone: str) -> None:
        """`backbone` is a DINOv2 model's name on huggingface.co, or its folder."""
        pretrained = AutoModel.from_pretrained(backbone).float().to(job.backend.name)
        pretrained.embeddings.requires_grad_(False)
        self.network_type = partial(TeacherNetwork, pretrained)
        super().__init__(job, settings)
        self.backbone = self.ops.backbone = pretrained

    def follows_a_stage(self) -> bool:
        """It labels a face in several passes, each from the points of the one before."""
        return True

    def parameter_groups(self) -> list[dict]:
        return [*super().parameter_groups(), {"params": list(self.backbone.parameters()), "share": BACKBONE_RATE}]

    @torch.no_grad()
    def opinion(self, crops: np.ndarray) -> Opinion:
        """The mean of what it makes of (F, 3, S, S) crops and of their mirror images."""
        self.ops.eval()

        def view(pixels: Tensor) -> list[np.ndarray]:
            with self.autocast():
                outputs = self.outputs(pixels)
            shapes = torch.view_as_complex(outputs.shapes[-1])
            return [
                part.cpu().numpy()
                for part in (shapes, outputs.visibility.float().sigmoid(), outputs.mask.float().sigmoid())
            ]

        given = torch.from_numpy(crops).to(self.device)
        return consensus([view(given)], [view(given.flip(3))], list(self.job.corpus.scheme.mirror or ()))
