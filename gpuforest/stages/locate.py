"""The locate stage: a tiny network that turns a rough box into the face's centre, size and roll."""

from gpuforest.backend import Window
from gpuforest.core.arrays import Array, as_complex
from gpuforest.core.geometry import Crop
from gpuforest.core.settings import LocateSettings
from gpuforest.nets.array_layers import ArrayPrimitives
from gpuforest.stages.base import FaceBatch, Stage
from gpuforest.stages.glomface.network import HALVE, SAME, STEM, Primitives, centred

LIFT = 0.05
MOVE_UNIT = 0.2  # An output of 1, in face units.


def locate_crop(settings: LocateSettings) -> Crop:
    return Crop(settings.size, settings.face_size, LIFT)


def locate_network(ops: Primitives, settings: LocateSettings, crops: Array) -> Array:
    """(F, 2, 2) x, y of the changes to a similarity's step and origin, in face units, from (F, S, S, 3) crops."""
    maps = ops.convolve("stem", centred(crops), settings.widths[0], STEM, relu=True)
    for depth, width in enumerate(settings.widths[1:]):
        maps = ops.convolve(f"halve{depth}", maps, width, HALVE, relu=True)
        maps = ops.relu(ops.convolve(f"down{depth}", maps, width, SAME) + maps)
    maps = ops.convolve("narrow", maps, settings.widths[-1] // 2, Window(), relu=True)
    hidden = ops.relu(ops.dense("hidden", maps.reshape(len(maps), -1), settings.hidden))
    return (MOVE_UNIT * ops.dense("moves", hidden, 4, gain=0.1)).reshape(-1, 2, 2)


class Locate(Stage):
    kind = "locate"
    settings_type = LocateSettings

    def prepare(self) -> None:
        self.ops = ArrayPrimitives(self.backend, self.weights())
        self.crop_matrix = self.backend.upload(locate_crop(self.settings).matrix())
        self.face_bytes = 140 * self.settings.size**2

    def apply(self, faces: FaceBatch) -> None:
        size, similarities = self.settings.size, faces.similarities
        crops = self.backend.crop(faces.views, similarities @ self.crop_matrix, size, size, 3)
        moves = locate_network(self.ops, self.settings, crops.transpose(0, 2, 3, 1).astype("float32", order="C"))
        faces.similarities = similarities + as_complex(moves) * similarities[:, :1]
