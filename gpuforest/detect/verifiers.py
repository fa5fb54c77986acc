"""Small networks that say whether a candidate is a face, and correct its place, size and roll."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backend import Backend, Window
from gpuforest.core.arrays import Array, to_host
from gpuforest.core.geometry import Crop
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.nets.byte_chain import ByteChain, Chain
from gpuforest.nets.layers import HALVE, SAME

MOVE_UNIT = 0.1  # An output of 1, in face units.
LONGEST_MOVE = 0.9
PIXEL_BYTES = 160
OUTPUTS = 5  # The log-odds of a face, and the x, y of the changes to a similarity's step and origin.
VALID = Window(3)


@dataclass(frozen=True)
class Architecture:
    crop: Crop
    chain: Chain


SCREEN = Architecture(
    Crop(28, 17, 0.08), Chain("screen", ((48, Window(2, 2)), (48, VALID), (64, VALID), (96, VALID)), OUTPUTS)
)
CONFIRM = Architecture(
    Crop(48, 26, 0.08),
    Chain(
        "confirm", ((48, HALVE), (48, SAME), (80, HALVE), (80, SAME), (80, SAME), (128, HALVE), (128, VALID)), OUTPUTS
    ),
)
REVIEW = replace(CONFIRM, chain=replace(CONFIRM.chain, name="review"))


class Verifier:
    def __init__(self, backend: Backend, architecture: Architecture, arrays: Mapping[str, np.ndarray]) -> None:
        self.backend, self._size = backend, architecture.crop.size
        self._network = ByteChain(backend, architecture.chain, arrays)
        self._matrix = architecture.crop.matrix().astype(np.complex128)
        self._chunk = max(backend.work_bytes // (PIXEL_BYTES * self._size**2), 1)

    def __call__(self, pyramid: Pyramid, found: Candidates, mirrored: bool = False) -> Candidates:
        """The same candidates, with this network's similarities and scores. It may see their mirror images."""
        if not len(found):
            return found
        backend, similarities = self.backend, found.similarities.astype(np.complex128)
        steps = similarities[:, :1]
        transforms = steps * self._matrix[0] + similarities * self._matrix[1]
        views, transforms = pyramid.locate(found.image_index, transforms.astype(np.complex64))

        def run(start: int) -> Array:
            rows = slice(start, start + self._chunk)
            crops = backend.crop(views[rows], transforms[rows], self._size, self._size, 3)
            return self._network(backend.patches(crops[..., ::-1].copy() if mirrored else crops))

        outputs = to_host(backend.xp.concatenate(backend.map(run, range(0, len(found), self._chunk))))
        moves = np.minimum(np.maximum(outputs[:, 1:] * MOVE_UNIT, -LONGEST_MOVE), LONGEST_MOVE).view(np.complex64)
        moves = moves.conj() * np.array([1, -1]) if mirrored else moves
        return Candidates(found.image_index, (similarities + moves * steps).astype(np.complex64), outputs[:, 0])
