"""The context stage: a small network that corrects the forest's mask by looking at the whole face.

A tree sees one patch, so it takes the middle of a hand for a cheek. This sees where that skin leads.
"""

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, as_pairs
from gpuforest.core.geometry import square_grid, to_face, to_image
from gpuforest.core.settings import ContextSettings
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers
from gpuforest.stages.base import FaceBatch, Mask, Stage
from gpuforest.stages.planes import ShapePlanes

BLOCK = 4  # The network works on blocks of this many mask pixels a side.
LOGIT_STEPS = 20.0  # Log-odds are bytes about 128, in steps of one over this.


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
        assert faces.mask is not None
        xp, count, size = self.backend.xp, len(faces.similarities), faces.mask.values.shape[1]
        forest = to_blocks(faces.mask.values)
        parts = [128 + LOGIT_STEPS * xp.log((forest + 0.01) / (1.01 - forest))]
        if faces.trunk_mask is not None:
            # The two transforms' similarity is found first, so that only one is applied to every pixel.
            transforms, trunk = faces.mask.transforms, faces.trunk_mask
            between = xp.stack(
                [transforms[:, 0] / trunk.transforms[:, 0], to_face(trunk.transforms, transforms[:, 1:])[:, 0]], axis=1
            )
            logits = xp.clip(128 + LOGIT_STEPS * trunk.values, 0, 255)[..., None]
            parts.append(self.backend.sample(logits, as_pairs(to_image(between, self.pixels))).reshape(forest.shape))
        margin = (faces.planes.shape[2] - size) // 2
        centres = xp.broadcast_to(self.centres + margin * (1 + 1j), (count, len(self.centres)))
        planes = self.backend.gather(faces.planes, ShapePlanes.CHANNELS, centres, self.quarters)
        return xp.concatenate([*parts, planes.reshape(count, self.side, self.side, -1)], axis=3)


def context_network(ops: InferenceLayers, settings: ContextSettings, features: Array) -> Array:
    """(F, side, side, BLOCK * BLOCK) to add to the forest's log-odds."""
    maps = ops.dense("blocks", features, settings.width)
    for number, dilation in enumerate(settings.dilations):

        def branch(inputs: Array, name: str = f"spread{number}", dilation: int = dilation) -> Array:
            return ops.convolve(name, inputs, settings.width, Window(3, 1, dilation, dilation), relu=True)

        maps = ops.residual(maps, branch)
    return ops.dense("pixels", maps, BLOCK * BLOCK, gain=0.1)


def forest_logits(features: Array) -> Array:
    return (features[..., : BLOCK * BLOCK].astype(np.float32) - 128) * (1 / LOGIT_STEPS)


class Context(Stage):
    kind = "context"
    settings_type = ContextSettings
    face_bytes = 700 << 10

    def prepare(self) -> None:
        self.forward = self.network(self._build)
        self.features = ContextFeatures(self.backend, int(self.checked("size", np.int32, (), (BLOCK, 512))))

    def _build(self, ops: InferenceLayers) -> Forward:
        def forward(features: Array) -> list[Array]:
            logits = forest_logits(features) + context_network(ops, self.settings, features)
            return [from_blocks(ops.sigmoid(logits))]

        return forward

    def apply(self, faces: FaceBatch) -> None:
        assert faces.mask is not None
        faces.mask = Mask(*self.forward(self.features(faces)), faces.mask.transforms)
