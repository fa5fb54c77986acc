"""The loss of GlomFace's paper."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from gpuforest.core.schemes import Scheme
from gpuforest.stages.glomface.network import Outputs
from gpuforest.training.torch_descent import Batch

LEAST_UNIT = 0.1  # In face units. A profile's eyes may all but coincide.


def eye_distances(shapes: Tensor, label_weights: Tensor, scheme: Scheme) -> Tensor:
    """(F,) in face units; the face's size where an eye has no label."""
    if scheme.unit is None:
        return torch.ones_like(shapes[:, 0, 0])
    # Points are taken one by one, since a list of indices would be an upload, which a CUDA graph cannot record.
    left, right = (torch.stack([shapes[:, point] for point in side]).mean(0) for side in scheme.unit)
    labelled = torch.stack([label_weights[:, point] > 0 for side in scheme.unit for point in side]).all(0)
    return torch.where(labelled, (left - right).norm(dim=-1).clamp(min=LEAST_UNIT), 1.0)


def published_losses(outputs: Outputs, batch: Batch, scheme: Scheme) -> dict[str, Tensor]:
    """Each face's mean point error over its eye distance, summed over the iterations.

    The visibility's term reaches only the layer that reads it out.
    """
    truth, weights, known = batch["shapes"], batch["label_weights"], (batch["visibility"] >= 0).float()
    shares = weights / (weights.sum(1, keepdim=True) + 1e-6) / eye_distances(truth, weights, scheme)[:, None]
    lengths = ((torch.stack(outputs.shapes) - truth).square().sum(-1) + 1e-12).sqrt()
    return {
        "points": (lengths * shares).sum((0, 2)).mean(),
        "visibility": 0.01 * cross_entropy(outputs.visibility.float(), batch["visibility"] * known, known),
    }
