"""The slim GlomFace's forward pass, written once for every implementation of the layers.

Maps are (faces, rows, columns, channels) and tokens are (faces, points, width). Shapes are in face units.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import Crop, square_grid
from gpuforest.core.schemes import Scheme
from gpuforest.nets.layers import HALVE, POINTWISE, SAME, STEM, Layers, Tensor, centred
from gpuforest.stages.glomface.hierarchy import POINT, part_levels
from gpuforest.stages.glomface.patches import convolved_patches, patch_side, token_count
from gpuforest.stages.glomface.settings import GlomfaceInference

TRUNK_STRIDE = 4
SHAPE_GAIN = 8.0  # Brings a point's distance from the mean shape to about 1.
STEP_GAIN = 0.05
GUESS_CHANNELS, FIT_WIDTH = 16, 32


@dataclass
class Outputs:
    """shapes: (F, L, 2) after each iteration, and before them the first guess if there is one. The rest are log-odds.

    visibility: (F, L). mask: (F, S/4, S/4), or (F, S, S) from a standalone network; None without a trunk.
    fit: (F, 2) that there is a face, and that the points fit it if so; from a standalone network only.
    """

    shapes: list[Tensor]
    visibility: Tensor
    mask: Tensor
    fit: Tensor


def glomface_crop(settings: GlomfaceInference) -> Crop:
    return Crop(settings.size, settings.face_size, settings.lift)


class Network:
    def __init__(self, settings: GlomfaceInference, scheme: Scheme, mean_shape: np.ndarray, ops: Layers) -> None:
        self.settings, self.ops, self.xp = settings, ops, ops.xp
        self.crop = glomface_crop(settings)
        self.mean_shape = ops.constant(as_pairs(mean_shape))
        owners = part_levels(scheme, mean_shape, settings.levels)
        face, points = np.zeros(len(scheme), int), np.arange(len(scheme))
        self.attention_masks = [ops.constant(owner == owner[:, None]) for owner in [*reversed(owners.values()), face]]
        self.descent = []
        for (_, above), (level, owner) in pairwise([(-1, face), *owners.items(), (POINT, points)]):
            members, wholes = (np.eye(part.max() + 1)[part].T for part in (owner, above))
            parents = (members @ wholes.T > 0).astype(float)
            matrices = (
                parents,
                members / members.sum(1, keepdims=True),
                parents @ (wholes / wholes.sum(1, keepdims=True)),
            )
            self.descent.append((level, *map(ops.constant, matrices)))
        if settings.trunk:
            self.sampled = self.crop.shrunk(TRUNK_STRIDE)
            patch, tokens = square_grid(2, (settings.patch_size or 12) / 2 / TRUNK_STRIDE), 4
        else:
            self.sampled = self.crop
            side = patch_side(settings, scheme)
            patch, tokens = square_grid(side), token_count(side)
        self.whole_patch = ops.constant(np.ones((tokens, tokens)))
        self.patch = ops.constant(as_pairs(patch + self.sampled.centre))

    def __call__(self, crops: Tensor) -> Outputs:
        """`crops` is (F, S, S, 3) luma and chromas, from 0 to 255."""
        return self.from_pixels(centred(crops))

    def from_pixels(self, pixels: Tensor) -> Outputs:
        ops, settings = self.ops, self.settings
        maps, mask, fit, memory, shapes = pixels, None, None, None, []
        if settings.trunk:
            *skips, coarsest = self._encode(maps)
            coarsest = self._refine("bottom", coarsest)
            maps = self._decode(coarsest, skips)
            mask = self._mask(maps)
        if settings.standalone:
            shape, memory = self._first_guess(coarsest)
            shapes.append(shape)
        else:
            shape = self.mean_shape + self.xp.zeros_like(pixels[:, :1, 0, :1])
        for _ in range(settings.iterations):
            tokens = self._part_whole(self._patch_tokens(maps, shape), shape)
            memory = self._remember(tokens, memory)
            outputs = ops.dense_by_part("head", self._whole_part(tokens, memory), 3, gain=0.1)
            shape = shape + STEP_GAIN * outputs[..., :2]
            shapes.append(shape)
        if settings.standalone:
            fit = ops.dense("fit", ops.dense("weigh", memory, FIT_WIDTH, relu=True), 2, gain=0.1)
        return Outputs(shapes, outputs[..., 2], mask, fit)

    def _refine(self, name: str, maps: Tensor) -> Tensor:
        return self.ops.convolve(name, maps, maps.shape[-1], SAME, relu=True, skip=maps)

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        """Maps at a quarter, an eighth and a sixteenth of the crop's size."""
        ops, widths = self.ops, self.settings.trunk
        maps, levels = ops.convolve("stem", pixels, widths[0], STEM, relu=True), []
        for depth, width in enumerate(widths[1:]):
            maps = self._refine(f"down{depth}", ops.convolve(f"halve{depth}", maps, width, HALVE, relu=True))
            levels.append(maps)
        return levels

    def _decode(self, maps: Tensor, skips: list[Tensor]) -> Tensor:
        """Maps at a quarter of the crop's size that have seen the whole face."""
        for depth, skip in reversed(list(enumerate(skips))):
            narrowed = self.ops.convolve(f"narrow{depth}", maps, skip.shape[-1], POINTWISE)
            maps = self._refine(f"up{depth}", self.ops.add_enlarged(skip, narrowed))
        return maps

    def _mask(self, maps: Tensor) -> Tensor:
        """A standalone network's cells each give all the pixels that they cover, which keeps the edges sharp."""
        side, pixels = maps.shape[1], TRUNK_STRIDE if self.settings.standalone else 1
        blocks = self.ops.dense("mask", maps, pixels * pixels).reshape(-1, side, side, pixels, pixels)
        return blocks.swapaxes(2, 3).reshape(-1, side * pixels, side * pixels)

    def _first_guess(self, coarsest: Tensor) -> tuple[Tensor, Tensor]:
        """A shape and a memory from the whole face, which save the iterations their long first steps."""
        ops, points = self.ops, self.mean_shape.shape[0]
        summary = ops.convolve("summary", coarsest, GUESS_CHANNELS, POINTWISE, relu=True)
        memory = self.xp.tanh(ops.dense("gist", summary.reshape(len(summary), -1), self.settings.memory, gain=0.5))
        offsets = ops.dense("guess", memory, 2 * points, gain=0.1).reshape(-1, points, 2)
        return self.mean_shape + 2 * STEP_GAIN * offsets, memory

    def _patch_tokens(self, maps: Tensor, shape: Tensor) -> Tensor:
        """(F, L, tokens, width) features of the patch at each point."""
        ops, (faces, points) = self.ops, shape.shape[:2]
        positions = shape[:, :, None] * self.sampled.face + self.patch
        patches = ops.sample(maps, positions.reshape(faces, -1, 2))
        if not self.settings.trunk:
            patches = convolved_patches(ops, patches, round(len(self.patch) ** 0.5), self.settings.patch_channels)
        return patches.reshape(faces, points, -1, patches.shape[-1])

    def _attend(self, name: str, tokens: Tensor, allowed: Tensor) -> Tensor:
        """Single-head self-attention, with keys a quarter as wide as the tokens."""
        width = tokens.shape[-1]
        narrow = max(width // 4, 2)
        return self.ops.attend(self.ops.dense(name, tokens, 2 * narrow + width, gain=0.3), narrow, allowed)

    def _part_whole(self, patches: Tensor, shape: Tensor) -> Tensor:
        """One token for each point, which has attended to its patch and then to ever larger parts."""
        ops, settings = self.ops, self.settings
        if settings.part_whole and settings.patch_attention:
            patches = patches + self._attend("attend_patch", patches, self.whole_patch)
        where = (shape - self.mean_shape) * SHAPE_GAIN
        tokens = ops.dense("token", patches.reshape(*shape.shape[:2], -1), settings.width)
        tokens = ops.relu(ops.offset("identity", tokens + ops.dense("where", where, settings.width, gain=0.3)))
        if not settings.part_whole:
            return tokens
        for level, mask in enumerate(self.attention_masks):
            attended = self._attend(f"attend{level}", tokens, mask)
            tokens = tokens + attended if settings.residual else attended
        return tokens

    def _remember(self, tokens: Tensor, memory: Tensor) -> Tensor:
        whole = self.ops.dense("whole", tokens.reshape(len(tokens), -1), self.settings.memory, gain=0.5)
        if memory is not None:
            whole = whole + self.ops.dense("recur", memory, self.settings.memory, gain=0.5)
        return self.xp.tanh(whole)

    def _whole_part(self, tokens: Tensor, memory: Tensor) -> Tensor:
        """Each part's code, from the code of its whole, its own tokens and those of its siblings."""
        code = memory[:, None]
        for level, parents, own, siblings in self.descent:
            pooled = [tokens] if level == POINT else [self.ops.mix(own, tokens), self.ops.mix(siblings, tokens)]
            joined = self.xp.concatenate([self.ops.mix(parents, code), *pooled], axis=-1)
            code = self.ops.dense_by_part(f"part{level}", joined, self.settings.part_widths[level], relu=True)
        return code
