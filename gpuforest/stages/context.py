"""The context stage: a small network that corrects the forest's mask by looking at the whole face.

A tree sees one patch, so it takes the middle of a hand for a cheek. This sees where that skin leads.
"""

from dataclasses import dataclass

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, as_pairs, present
from gpuforest.core.geometry import square_grid, to_face, to_image
from gpuforest.core.settings import ExampleSettings, Section, between
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers
from gpuforest.stages.base import DataSize, FaceBatch, Mask, Stage, soft_logits
from gpuforest.stages.forest import ForestExtras
from gpuforest.stages.glomface import GlomfaceExtras
from gpuforest.stages.planes import ShapePlanes

BLOCK = 4  # The network works on blocks of this many mask pixels a side.
LOGIT_STEPS = 20.0  # Log-odds are bytes about 128, in steps of one over this.


@dataclass(kw_only=True)
class ContextInference(Section):
    width: int = between(4, 512)
    dilations: list[int] = between(1, 16)


@dataclass(kw_only=True)
class ContextSettings(ExampleSettings, ContextInference):
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)


def to_blocks(values: Array) -> Array:
    """(F, S, S) as (F, S / BLOCK, S / BLOCK, BLOCK * BLOCK)."""
    faces, side = len(values), values.shape[1] // BLOCK
    return values.reshape(faces, side, BLOCK, side, BLOCK).swapaxes(2, 3).reshape(faces, side, side, BLOCK * BLOCK)


def from_blocks(blocks: Array) -> Array:
    faces, side = blocks.shape[:2]
    return blocks.reshape(faces, side, side, BLOCK, BLOCK).swapaxes(2, 3).reshape(faces, side * BLOCK, side * BLOCK)


class ContextFeatures:
    """What the network reads of each block: the forest's mask, GlomFace's if there is one, and the planes."""

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.side = backend, size // BLOCK
        middle = (size - 1) / 2 * (1 + 1j)
        self.centres = backend.upload(square_grid(self.side, BLOCK) + np.complex64(middle))
        self.quarters = backend.upload(as_pairs(square_grid(2, 2)).astype(np.int32))
        self.pixels = backend.upload(
            to_blocks((square_grid(size) + np.complex64(middle)).reshape(1, size, size)).ravel()
        )

    def __call__(self, faces: FaceBatch) -> Array:
        """(F, side, side, K) float32 from 0 to 255. The first BLOCK * BLOCK are the forest's log-odds."""
        xp, mask, stack = self.backend.xp, present(faces.mask), present(faces.offered(ForestExtras)).planes
        (count, size), forest = mask.values.shape[:2], to_blocks(mask.values)
        parts = [128 + LOGIT_STEPS * soft_logits(forest, xp)]
        if (glomface := faces.offered(GlomfaceExtras)) and (other := glomface.mask):
            # The similarity between the two masks is found first, so that only one is applied to every pixel.
            step, origin = mask.transforms[:, :1], mask.transforms[:, 1:]
            between = xp.concatenate([step / other.transforms[:, :1], to_face(other.transforms, origin)], axis=1)
            logits = soft_logits(other.values / np.float32(255), xp) if other.values.dtype == np.uint8 else other.values
            levels = xp.clip(128 + LOGIT_STEPS * logits, 0, 255)[..., None]
            parts.append(self.backend.sample(levels, as_pairs(to_image(between, self.pixels))).reshape(forest.shape))
        margin = (stack.shape[2] - size) // 2
        centres = xp.broadcast_to(self.centres + margin * (1 + 1j), (count, len(self.centres)))
        planes = self.backend.gather(stack, ShapePlanes.CHANNELS, centres, self.quarters)
        return xp.concatenate([*parts, planes.reshape(count, self.side, self.side, -1)], axis=3)


def context_network(ops: InferenceLayers, settings: ContextInference, features: Array) -> Array:
    """(F, side, side, BLOCK * BLOCK) to add to the forest's log-odds."""
    maps = ops.dense("blocks", features, settings.width)
    for number, dilation in enumerate(settings.dilations):

        def branch(inputs: Array, name: str = f"spread{number}", dilation: int = dilation) -> Array:
            return ops.convolve(name, inputs, settings.width, Window(3, 1, dilation, dilation), relu=True)

        maps = ops.residual(maps, branch)
    return ops.dense("pixels", maps, BLOCK * BLOCK, gain=0.1)


def forest_logits(features: Array) -> Array:
    return (features[..., : BLOCK * BLOCK].astype(np.float32) - 128) * (1 / LOGIT_STEPS)


class Context(Stage[ContextInference]):
    kind = "context"
    inference_type, settings_type = ContextInference, ContextSettings
    needs, reads, learns_from = ("forest",), ("glomface",), ("masks",)
    face_bytes = 700 << 10

    @classmethod
    def gives(cls, settings: ContextInference) -> tuple[str, ...]:
        return ("mask",)

    @classmethod
    def training_bytes(cls, settings: ContextSettings, data: DataSize) -> float:
        blocks = (data.mask_size // BLOCK) ** 2
        return settings.example_count(data.faces) * blocks * 4 * (BLOCK**2 + ShapePlanes.CHANNELS)

    def prepare(self) -> None:
        self.forward = self.network(self._build)
        self.features = ContextFeatures(self.backend, int(self.checked("size", np.int32, (), (BLOCK, 512))))

    def _build(self, ops: InferenceLayers) -> Forward:
        def forward(features: Array) -> list[Array]:
            logits = forest_logits(features) + context_network(ops, self.settings, features)
            return [from_blocks(ops.sigmoid(logits))]

        return forward

    def apply(self, faces: FaceBatch) -> None:
        (values,) = self.forward(self.features(faces))
        faces.mask = Mask(values, present(faces.mask).transforms)
