"""Small networks that say whether a candidate is a face, and correct its place, size and roll."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, as_complex, to_host
from gpuforest.core.geometry import Crop
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.nets.inference import load_exact_network
from gpuforest.nets.layers import SAME, InferenceLayers

MOVE_UNIT = 0.1  # An output of 1, in face units.
LONGEST_MOVE = 0.6


@dataclass(frozen=True)
class Architecture:
    """Each of `widths` is a layer that halves the maps, followed by its number of residual `convolutions`."""

    name: str
    crop: Crop
    widths: tuple[int, ...]
    convolutions: tuple[int, ...]
    hidden: int


SCREEN = Architecture("screen", Crop(40, 25, 0.05), (32, 32), (0, 1), 96)
CONFIRM = Architecture("confirm", Crop(64, 38, 0.08), (32, 48, 64), (0, 1, 2), 128)
HALVING = Window(2, stride=2)


def crop_features(
    architecture: Architecture, pyramid: Pyramid, image_index: np.ndarray, similarities: np.ndarray
) -> Array:
    """(F, S, S, GRADIENT_PLANES) float32 whole numbers: the planes around each similarity."""
    crops = pyramid.crop(
        image_index,
        (similarities.astype(np.complex128) @ architecture.crop.matrix()).astype(np.complex64),
        architecture.crop.size,
        architecture.crop.size,
    )
    return pyramid.backend.gradient_planes(crops).transpose(0, 2, 3, 1).astype(np.float32, order="C")


def verifier_network(ops: InferenceLayers, architecture: Architecture, maps: Array) -> Array:
    """(F, 5): the log-odds of a face, and the x, y of the changes to a similarity's step and origin."""
    for number, (width, convolutions) in enumerate(zip(architecture.widths, architecture.convolutions, strict=True)):
        name = f"{architecture.name}.{number}"
        maps = ops.convolve(name, maps, width, HALVING, relu=True)
        for repeat in range(convolutions):

            def branch(values: Array, name: str = f"{name}.{repeat}", width: int = width) -> Array:
                return ops.convolve(name, values, width, SAME, relu=True)

            maps = ops.residual(maps, branch)
    hidden = ops.dense(f"{architecture.name}.hidden", ops.flatten(maps), architecture.hidden, relu=True)
    return ops.dense(f"{architecture.name}.out", hidden, 5, gain=0.1)


class Verifier:
    def __init__(self, backend: Backend, architecture: Architecture, arrays: Mapping[str, np.ndarray]) -> None:
        self.backend, self.architecture = backend, architecture
        own = {name: array for name, array in arrays.items() if name.startswith(architecture.name)}
        self._forward = load_exact_network(
            backend, own, lambda ops: lambda maps: [verifier_network(ops, architecture, maps)]
        )
        self._chunk = max(backend.work_bytes // (64 * architecture.crop.size**2), 1)

    def __call__(self, pyramid: Pyramid, found: Candidates) -> Candidates:
        """The same candidates, with this network's similarities and scores."""

        def run(start: int) -> Array:
            some = found[start : start + self._chunk]
            maps = crop_features(self.architecture, pyramid, some.image_index, some.similarities)
            return self._forward(maps)[0]

        if not len(found):
            return found
        outputs = to_host(self.backend.xp.concatenate(self.backend.map(run, range(0, len(found), self._chunk))))
        moves = as_complex(np.clip(outputs[:, 1:] * MOVE_UNIT, -LONGEST_MOVE, LONGEST_MOVE).reshape(-1, 2, 2))
        similarities = found.similarities + moves.astype(np.complex128) * found.similarities[:, :1]
        return Candidates(found.image_index, similarities.astype(np.complex64), outputs[:, 0])
