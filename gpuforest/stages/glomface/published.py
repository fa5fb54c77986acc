"""GlomFace as its supplement and its authors' release describe it. `network.py` is the slim one.

Tokens are (faces, points * tokens of a patch, channels), sorted so that each part of each level is one run of them.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import square_grid
from gpuforest.core.schemes import Scheme
from gpuforest.nets.layers import POINTWISE, Layers, Tensor, centred
from gpuforest.stages.glomface.hierarchy import GROUP, REGION, part_levels
from gpuforest.stages.glomface.network import STEP_GAIN, Network, Outputs, glomface_crop
from gpuforest.stages.glomface.patches import convolved_patches, patch_side
from gpuforest.stages.glomface.settings import GlomfaceInference


def _runs(owners: np.ndarray) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)])]


class PublishedNetwork:
    def __init__(self, settings: GlomfaceInference, scheme: Scheme, mean_shape: np.ndarray, ops: Layers) -> None:
        self.settings, self.ops, self.xp, self.crop = settings, ops, ops.xp, glomface_crop(settings)
        self.mean_shape = ops.constant(as_pairs(mean_shape))
        self.side = patch_side(settings, scheme)
        self.patch = ops.constant(as_pairs(square_grid(self.side) + self.crop.centre))
        self.detached: Callable[[Tensor], Tensor] = lambda values: values
        """Training stops the gradient here, so that the visibility, which the paper lacks, teaches it nothing."""

        face, owners = np.zeros(len(scheme), int), part_levels(scheme, mean_shape, settings.levels)
        order = np.lexsort([*reversed(owners.values()), face])
        self.sorter, self.unsorter = (
            ops.constant(np.eye(len(scheme))[order]),
            ops.constant(np.eye(len(scheme))[order].T),
        )
        self.levels = [_runs(owner[order]) for owner in [*reversed(owners.values()), face]]
        self.regions = _runs(owners.get(REGION, face)[order])
        self.group_of = [int(owners.get(GROUP, face)[order][region.start]) for region in self.regions]
        self.empty_memory = ops.constant(np.zeros(settings.memory))
        self._all_pairs: dict[int, Tensor] = {}

    def __call__(self, crops: Tensor) -> Outputs:
        """`crops` is (F, S, S, 3) luma and chromas, from 0 to 255."""
        return self.from_pixels(centred(crops))

    def from_pixels(self, pixels: Tensor) -> Outputs:
        ops, faces, points = self.ops, len(pixels), self.mean_shape.shape[0]
        maps, shapes, zeros = self.maps(pixels), [], self.xp.zeros_like(pixels[:, :1, 0, :1])
        shape, memory = self.mean_shape + zeros, self.empty_memory + zeros[:, 0]
        for _ in range(self.settings.iterations):
            patches = self.patch_tokens(maps, shape)
            tokens = ops.mix(self.sorter, patches.reshape(faces, points, -1)).reshape(faces, -1, patches.shape[-1])
            whole = self._part_whole(tokens).reshape(faces, -1)
            memory = self.xp.tanh(self._normalised("recur", [whole, memory], self.settings.memory, relu=False))
            shape = shape + STEP_GAIN * ops.mix(self.unsorter, self._whole_part(whole, memory))
            shapes.append(shape)
        return Outputs(shapes, ops.dense("visible", self.detached(memory), points, gain=0.1), None, None)

    def maps(self, pixels: Tensor) -> Tensor:
        """What the patches are read from."""
        return pixels

    def patch_tokens(self, maps: Tensor, shape: Tensor) -> Tensor:
        """The tokens of each face's patches in the scheme's order, with their channels last."""
        positions = (shape[:, :, None] * self.crop.face + self.patch).reshape(len(shape), -1, 2)
        return convolved_patches(self.ops, self.ops.sample(maps, positions), self.side, self.settings.patch_channels)

    def _non_local(self, name: str, tokens: Tensor) -> Tensor:
        ops, (count, width) = self.ops, tokens.shape[1:]
        if count not in self._all_pairs:
            self._all_pairs[count] = ops.constant(np.ones((count, count)))
        attended = ops.attend(ops.dense(name, tokens, 3 * width, gain=0.5), width, self._all_pairs[count])
        return ops.dense(f"{name}_out", attended, width)

    def _part_whole(self, tokens: Tensor) -> Tensor:
        """Each part attends within itself, with weights of its own. One residual spans all the levels."""
        if not self.settings.part_whole:
            return tokens
        attended, each = tokens, tokens.shape[1] // self.mean_shape.shape[0]
        for level, parts in enumerate(self.levels):
            runs = [attended[:, each * part.start : each * part.stop] for part in parts]
            attended = self._joined([self._non_local(f"attend{level}_{at}", run) for at, run in enumerate(runs)])
        return tokens + attended if self.settings.residual else attended

    def _joined(self, parts: list[Tensor]) -> Tensor:
        return self.xp.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _layer(self, name: str, inputs: list[Tensor], width: int) -> Tensor:
        return self.ops.dense(name, self._joined(inputs), width, relu=True)

    def _normalised(self, name: str, inputs: list[Tensor], width: int, relu: bool = True) -> Tensor:
        """A layer with batch norm, which is to say a convolution of one cell."""
        cell = self._joined(inputs)[:, None, None]
        return self.ops.convolve(name, cell, width, POINTWISE, relu=relu).reshape(len(cell), -1)

    def _whole_part(self, whole: Tensor, memory: Tensor) -> Tensor:
        """(F, L, 2) steps of the sorted points. Each part mixes its siblings, and joins a code from above."""
        group_width, mix_width, region_width, shape_width = self.settings.part_widths
        regions, count = range(len(self.regions)), max(self.group_of) + 1
        groups = self._normalised("groups", [whole, memory], count * group_width)

        def siblings(codes: list[Tensor], at: int) -> list[Tensor]:
            return [code for code, group in zip(codes, self.group_of, strict=True) if group == self.group_of[at]]

        mixed = [self._layer(f"region_mix{at}", [groups], mix_width) for at in regions]
        coarse = [self._layer(f"region{at}", [mixed[at], memory], region_width) for at in regions]
        mixed = [self._layer(f"fine_mix{at}", siblings(coarse, at), region_width) for at in regions]
        above = [groups[:, group * group_width : (group + 1) * group_width] for group in self.group_of]
        fine = [self._layer(f"fine{at}", [mixed[at], above[at]], region_width // 2) for at in regions]
        mixed = [self._normalised(f"shape_mix{at}", siblings(fine, at), shape_width) for at in regions]
        steps = [
            self.ops.dense(f"head{at}", self._joined([mixed[at], coarse[at]]), 2 * (run.stop - run.start), gain=0.1)
            for at, run in enumerate(self.regions)
        ]
        return self._joined(steps).reshape(len(whole), -1, 2)


def make_network(
    settings: GlomfaceInference, scheme: Scheme, mean_shape: np.ndarray, ops: Layers
) -> Network | PublishedNetwork:
    return (PublishedNetwork if settings.published else Network)(settings, scheme, mean_shape, ops)
