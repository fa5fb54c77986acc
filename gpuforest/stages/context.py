"""The context stage: a small network that corrects the forest's mask by looking at the whole face.

A tree sees one patch, so it takes the middle of a hand for a cheek. This sees where that skin leads.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, as_pairs, present
from gpuforest.core.geometry import square_grid, to_face, to_image
from gpuforest.core.settings import ExampleSettings, Section, between
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers, from_blocks, to_blocks
from gpuforest.stages.base import DataSize, FaceBatch, Mask, Stage, soft_logits
from gpuforest.stages.forest import ForestExtras
from gpuforest.stages.glomface import GlomfaceExtras
from gpuforest.stages.planes import ShapePlanes

BLOCK = 4  # The network works on blocks of this many mask pixels a side.
COARSE_DILATIONS = (1, 2)
LOGIT_STEPS = 20.0  # Log-odds are bytes about 128, in steps of one over this.


@dataclass(kw_only=True)
class ContextInference(Section):
    width: int = between(4, 512)
    dilations: list[int] = between(1, 16)
    coarse_width: int = between(0, 512, default=0)


@dataclass(kw_only=True)
class ContextSettings(ExampleSettings, ContextInference):
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)


class ContextFeatures:
    """What the network reads of each block: the forest's mask, GlomFace's if there is one, and the planes."""

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.side = backend, size // BLOCK
        middle = (size - 1) / 2 * (1 + 1j)
        self.centres = backend.upload(square_grid(self.side, BLOCK) + np.complex64(middle))
        self.quarters = backend.upload(as_pairs(square_grid(2, 2)).astype(np.int32))
        self.pixels = backend.upload(
            to_blocks((square_grid(size) + np.complex64(middle)).reshape(1, size, size, 1), BLOCK).ravel()
        )

    def __call__(self, faces: FaceBatch) -> Array:
        """(F, side, side, K) float32 from 0 to 255. The first BLOCK * BLOCK are the forest's log-odds."""
        xp, mask, stack = self.backend.xp, present(faces.mask), present(faces.offered(ForestExtras)).planes
        (count, size), forest = mask.values.shape[:2], to_blocks(mask.values[..., None], BLOCK)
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


def _spread(ops: InferenceLayers, name: str, maps: Array, dilation: int) -> Array:
    window = Window(3, 1, dilation, dilation)
    return ops.residual(maps, lambda inputs: ops.convolve(name, inputs, maps.shape[3], window, relu=True))


def _coarse_view(ops: InferenceLayers, settings: ContextInference, maps: Array) -> Array:
    """Convolutions at half the size, if it can be halved: they see most of the face for a quarter of the work."""
    side = 2 - maps.shape[1] % 2
    coarse = ops.offset("coarse_places", ops.dense("halve", ops.to_blocks(maps, side), settings.coarse_width))
    for number, dilation in enumerate(COARSE_DILATIONS):
        coarse = _spread(ops, f"coarse{number}", coarse, dilation)
    return ops.from_blocks(ops.dense("enlarge", coarse, side**2 * settings.width, gain=0.5), side)


def context_network(ops: InferenceLayers, settings: ContextInference, features: Array) -> Array:
    """(F, side, side, BLOCK * BLOCK) to add to the forest's log-odds."""
    maps = ops.dense("blocks", features, settings.width, relu=settings.coarse_width > 0)
    for number, dilation in enumerate(settings.dilations):
        if settings.coarse_width and number == len(settings.dilations) - 1:
            maps = ops.residual(maps, partial(_coarse_view, ops, settings))
        maps = _spread(ops, f"spread{number}", maps, dilation)
    return ops.dense("pixels", maps, BLOCK * BLOCK, gain=0.1)


def forest_logits(features: Array) -> Array:
    return (features[..., : BLOCK * BLOCK] - np.float32(128)) * (1 / LOGIT_STEPS)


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
            return [from_blocks(ops.sigmoid(logits), BLOCK)[..., 0]]

        return forward

    def apply(self, faces: FaceBatch) -> None:
        (values,) = self.forward(self.features(faces))
        faces.mask = Mask(values, present(faces.mask).transforms)
