"""The locate stage: a tiny network that turns a rough box into the face's centre, size and roll."""

from gpuforest.core.arrays import as_complex
from gpuforest.core.geometry import Crop
from gpuforest.core.settings import LocateSettings
from gpuforest.nets.layers import HALVE, POINTWISE, SAME, STEM, Layers, Tensor, centred
from gpuforest.stages.base import FaceBatch, Stage

LIFT = 0.05
MOVE_UNIT = 0.2  # An output of 1, in face units.


def locate_crop(settings: LocateSettings) -> Crop:
    return Crop(settings.size, settings.face_size, LIFT)


def locate_network(ops: Layers, settings: LocateSettings, crops: Tensor) -> Tensor:
    """(F, 2, 2) x, y of the changes to a similarity's step and origin, in face units, from (F, S, S, 3) crops."""
    return _moves(ops, settings, centred(crops))


def _moves(ops: Layers, settings: LocateSettings, pixels: Tensor) -> Tensor:
    maps = ops.convolve("stem", pixels, settings.widths[0], STEM, relu=True)
    for depth, width in enumerate(settings.widths[1:]):
        maps = ops.convolve(f"halve{depth}", maps, width, HALVE, relu=True)
        maps = ops.convolve(f"down{depth}", maps, width, SAME, relu=True, skip=maps)
    maps = ops.convolve("narrow", maps, settings.widths[-1] // 2, POINTWISE, relu=True)
    hidden = ops.dense("hidden", maps.reshape(len(maps), -1), settings.hidden, relu=True)
    return (MOVE_UNIT * ops.dense("moves", hidden, 4, gain=0.1)).reshape(-1, 2, 2)


class Locate(Stage):
    kind = "locate"
    settings_type = LocateSettings

    def prepare(self) -> None:
        # In float32: it is little work, and the next stage would magnify the rounding of 8 bits.
        self.forward = self.network(lambda ops: lambda crops: [_moves(ops, self.settings, ops.pixels(crops))])
        self.crop_matrix = self.backend.upload(locate_crop(self.settings).matrix())
        self.face_bytes = 140 * self.settings.size**2

    def apply(self, faces: FaceBatch) -> None:
        size, similarities = self.settings.size, faces.similarities
        crops = self.backend.crop(faces.views, similarities @ self.crop_matrix, size, size, 3)
        (moves,) = self.forward(crops)
        faces.similarities = similarities + as_complex(moves) * similarities[:, :1]
