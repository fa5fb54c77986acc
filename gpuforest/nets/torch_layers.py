"""Network layers in PyTorch, for training. A layer's weights are made when the network first asks for it."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gpuforest.backend import Window

FILTER_LENGTH = 2.0  # About what training with weight decay leaves.


class _Blend(torch.autograd.Function):
    """Weighted sums of rows. `embedding_bag` is the quickest way both forward and, transposed, backward."""

    @staticmethod
    def forward(context: Any, rows: Tensor, picks: Tensor, shares: Tensor) -> Tensor:
        context.save_for_backward(picks.view(-1), shares.view(-1))
        context.rows, context.each = len(rows), picks.shape[1]
        return functional.embedding_bag(picks, rows, mode="sum", per_sample_weights=shares.to(rows.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        picks, shares = context.saved_tensors
        picks, order = picks.sort(stable=True)
        starts = torch.searchsorted(picks, torch.arange(context.rows, device=picks.device))
        weights = shares[order].to(gradient.dtype)
        sums = functional.embedding_bag(
            order // context.each, gradient.contiguous(), starts, mode="sum", per_sample_weights=weights
        )
        return sums, None, None


class TorchLayers(nn.Module):
    def __init__(self, device: torch.device, random: np.random.Generator) -> None:
        super().__init__()
        self.xp: Any = torch
        self.device, self.random = device, random
        self.matrices, self.biases = nn.ParameterDict(), nn.ParameterDict()
        self.norms: Any = nn.ModuleDict()

    def constant(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    def _make(self, name: str, shape: tuple[int, ...], gain: float, bias: tuple[int, ...] | None) -> None:
        """Matrices are (..., outputs, inputs)."""
        if name not in self.matrices:
            self.matrices[name] = nn.Parameter(self.constant(self.random.normal(0, gain / shape[-1] ** 0.5, shape)))
            if bias:
                self.biases[name] = nn.Parameter(self.constant(np.zeros(bias)))
            else:
                self.norms[name] = nn.BatchNorm2d(shape[0], device=self.device).train(self.training)

    def convolve(
        self, name: str, maps: Tensor, width: int, window: Window, relu: bool = False, skip: Tensor | None = None
    ) -> Tensor:
        self._make(name, (width, window.size**2 * maps.shape[-1]), 1.0, None)
        filters = self.matrices[name].view(width, window.size, window.size, -1).permute(0, 3, 1, 2)
        convolved = functional.conv2d(maps.permute(0, 3, 1, 2), filters, None, window.stride, window.padding)
        outputs = self.norms[name](convolved).permute(0, 2, 3, 1)
        outputs = outputs if skip is None else outputs + skip
        return torch.relu(outputs) if relu else outputs

    def dense(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        self._make(name, (width, inputs.shape[-1]), gain, (width,))
        outputs = functional.linear(inputs, self.matrices[name], self.biases[name])
        return torch.relu(outputs) if relu else outputs

    def mix(self, matrix: Tensor, tokens: Tensor) -> Tensor:
        return matrix @ tokens

    def dense_by_part(self, name: str, inputs: Tensor, width: int, gain: float = 1.0, relu: bool = False) -> Tensor:
        parts, length = inputs.shape[1:]
        self._make(name, (parts, width, length), gain, (parts, width))
        by_part = torch.baddbmm(self.biases[name][:, None], inputs.transpose(0, 1), self.matrices[name].mT)
        return (torch.relu(by_part) if relu else by_part).transpose(0, 1)

    def offset(self, name: str, tokens: Tensor) -> Tensor:
        if name not in self.biases:
            self.biases[name] = nn.Parameter(self.constant(self.random.normal(0, 0.3, tokens.shape[1:])))
        return tokens + self.biases[name].to(tokens.dtype)

    def relu(self, values: Tensor) -> Tensor:
        return torch.relu(values)

    def attend(self, tokens: Tensor, narrow: int, allowed: Tensor) -> Tensor:
        queries, keys, values = tokens.split([narrow, narrow, tokens.shape[-1] - 2 * narrow], -1)
        logits = queries @ keys.mT
        return torch.softmax(logits + allowed.log().to(logits.dtype), -1) @ values

    def add_enlarged(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return fine + functional.interpolate(coarse.permute(0, 3, 1, 2), scale_factor=2).permute(0, 2, 3, 1)

    def sample(self, maps: Tensor, positions: Tensor) -> Tensor:
        faces, height, width, channels = maps.shape
        x, y = positions.detach().unbind(-1)
        x, y = x.clamp(0, width - 1), y.clamp(0, height - 1)
        left, top = x.floor().clamp(max=width - 2), y.floor().clamp(max=height - 2)
        across, down = x - left, y - top
        first = (top * width + left).long() + torch.arange(faces, device=self.device)[:, None] * height * width
        corners = torch.stack([first, first + 1, first + width, first + width + 1], -1)
        shares = torch.stack([(1 - across) * (1 - down), across * (1 - down), (1 - across) * down, across * down], -1)
        blends = _Blend.apply(maps.reshape(-1, channels), corners.view(-1, 4), shares.view(-1, 4))
        return blends.view(faces, -1, channels)

    @torch.no_grad()
    def export(self) -> dict[str, np.ndarray]:
        """(..., inputs, outputs) weights for inference, with each batch norm folded into its convolution."""
        weights = {f"{name}.bias": bias for name, bias in self.biases.items()}
        weights |= {f"{name}.weight": matrix.mT for name, matrix in self.matrices.items()}
        for name, norm in self.norms.items():
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weights[f"{name}.weight"] = weights[f"{name}.weight"] * gain
            weights[f"{name}.bias"] = norm.bias - norm.running_mean * gain
        return {name: np.array(values.detach().cpu().numpy(), order="C") for name, values in weights.items()}

    @torch.no_grad()
    def adopt(self, weights: Mapping[str, np.ndarray]) -> None:
        """Take exported weights. The batch norms then add the bias alone, and must stay in `eval` mode.

        Weights of another shape were made for other points, and those layers stay as they are.
        """
        targets = {f"{name}.weight": matrix.mT for name, matrix in self.matrices.items()}
        for name, target in (targets | {f"{name}.bias": bias for name, bias in self.biases.items()}).items():
            if name in weights and weights[name].shape == target.shape:
                target.copy_(self.constant(weights[name]))
        for name, norm in self.norms.items():
            norm.reset_parameters()
            norm.bias.copy_(self.constant(weights[f"{name}.bias"]))

    @contextmanager
    def measuring_norms(self) -> Generator[None]:
        """After `adopt`, one forward pass within this unfolds the batch norms, so that they may train again."""

        def measure(norm: Any, inputs: tuple[Tensor]) -> None:
            variance, mean = torch.var_mean(inputs[0].float(), (0, 2, 3))
            norm.bias.data += norm.weight * mean
            norm.weight.data *= (variance + norm.eps).sqrt()
            norm.running_mean, norm.running_var = mean, variance
            hooks.pop(norm).remove()

        for name, norm in self.norms.items():
            norm.weight.data = self.matrices[name].data.norm(dim=1).clamp(min=1e-6) / FILTER_LENGTH
            self.matrices[name].data /= norm.weight.data[:, None]
        hooks = {norm: norm.register_forward_pre_hook(measure) for norm in self.norms.values()}
        with torch.no_grad():
            yield
