"""The paper's features: the pixels about each point, through three convolutions."""

from functools import reduce

from gpuforest.backend import Window
from gpuforest.core.schemes import Scheme
from gpuforest.nets.layers import Layers, Tensor
from gpuforest.stages.glomface.settings import GlomfaceInference

PATCH_FILTERS = (7, 5, 3)


def patch_side(settings: GlomfaceInference, scheme: Scheme) -> int:
    return settings.patch_size or (42 if len(scheme) > 29 else 46)


def token_count(side: int) -> int:
    return reduce(lambda cells, size: (cells - size + 1) // 2, PATCH_FILTERS, side) ** 2


def _max_pooled(ops: Layers, maps: Tensor) -> Tensor:
    """Square maps at half their size. An odd last row and column are left out."""
    side = maps.shape[1] // 2
    return ops.xp.amax(maps[:, : 2 * side, : 2 * side].reshape(-1, side, 2, side, 2, maps.shape[-1]), (2, 4))


def convolved_patches(ops: Layers, pixels: Tensor, side: int, channels: list[int]) -> Tensor:
    """(F * L, cells, cells, C) from the (F, L * side * side, 3) pixels of the patches."""
    patches = pixels.reshape(-1, side, side, pixels.shape[-1])
    for size, width in zip(PATCH_FILTERS, channels, strict=True):
        patches = _max_pooled(ops, ops.convolve(f"patch{size}", patches, width, Window(size), relu=True))
    return patches
