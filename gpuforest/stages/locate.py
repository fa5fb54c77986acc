"""The locate stage: a tiny network that turns a rough box into the face's centre, size and roll."""

from dataclasses import dataclass

from gpuforest.core.arrays import as_complex
from gpuforest.core.geometry import Crop
from gpuforest.core.settings import DescentSettings, Section, between
from gpuforest.nets.layers import HALVE, POINTWISE, SAME, STEM, Layers, Tensor, centred
from gpuforest.stages.base import Cropper, DataSize, FaceBatch, Stage

LIFT = 0.05
MOVE_UNIT = 0.2  # An output of 1, in face units.


@dataclass(kw_only=True)
class LocateInference(Section):
    size: int = between(16, 256)
    face_size: int = between(8, 256)
    widths: list[int] = between(4, 512)
    hidden: int = between(4, 4096)

    def check(self) -> None:
        if not self.widths or self.size % 2 ** len(self.widths):
            self.refuse("widths needs an entry, and a size that can be halved once for each")


@dataclass(kw_only=True)
class LocateSettings(DescentSettings, LocateInference):
    pass


def locate_crop(settings: LocateInference) -> Crop:
    return Crop(settings.size, settings.face_size, LIFT)


def locate_network(ops: Layers, settings: LocateInference, crops: Tensor) -> Tensor:
    """(F, 2, 2) x, y of the changes to a similarity's step and origin, in face units, from (F, S, S, 3) crops."""
    return _moves(ops, settings, centred(crops))


def _moves(ops: Layers, settings: LocateInference, pixels: Tensor) -> Tensor:
    maps = ops.convolve("stem", pixels, settings.widths[0], STEM, relu=True)
    for depth, width in enumerate(settings.widths[1:]):
        maps = ops.convolve(f"halve{depth}", maps, width, HALVE, relu=True)
        maps = ops.convolve(f"down{depth}", maps, width, SAME, relu=True, skip=maps)
    maps = ops.convolve("narrow", maps, settings.widths[-1] // 2, POINTWISE, relu=True)
    hidden = ops.dense("hidden", maps.reshape(len(maps), -1), settings.hidden, relu=True)
    return (MOVE_UNIT * ops.dense("moves", hidden, 4, gain=0.1)).reshape(-1, 2, 2)


class Locate(Stage[LocateInference]):
    kind = "locate"
    inference_type, settings_type = LocateInference, LocateSettings

    @classmethod
    def gives(cls, settings: LocateInference) -> tuple[str, ...]:
        return ()

    @classmethod
    def training_bytes(cls, settings: LocateSettings, data: DataSize) -> float:
        return 600 * settings.batch * settings.size**2

    def prepare(self) -> None:
        # In float32: it is little work, and the next stage would magnify the rounding of 8 bits.
        self.forward = self.network(lambda ops: lambda crops: [_moves(ops, self.settings, ops.pixels(crops))])
        self.cropper = Cropper(self.backend, locate_crop(self.settings))
        self.face_bytes = 140 * self.settings.size**2

    def apply(self, faces: FaceBatch) -> None:
        similarities = faces.similarities
        (moves,) = self.forward(self.cropper(faces.views, similarities))
        faces.similarities = similarities + as_complex(moves) * similarities[:, :1]
