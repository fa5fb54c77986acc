"""The GlomFace stage: points reasoned out through the face's parts, so that covered ones follow the rest."""

from dataclasses import dataclass

from gpuforest.core.arrays import Array, as_complex
from gpuforest.core.geometry import to_image
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers, Tensor
from gpuforest.stages.base import CalibratedStage, Cropper, DataSize, FaceBatch, Mask
from gpuforest.stages.glomface.network import TRUNK_STRIDE, glomface_crop
from gpuforest.stages.glomface.published import make_network
from gpuforest.stages.glomface.settings import GlomfaceInference, GlomfaceSettings

AGREEMENT = 0.05  # In face units.


@dataclass(frozen=True)
class GlomfaceExtras:
    """What later stages may read.

    visibility: (F, L) log-odds. mask: log-odds, or from a standalone network its finished mask.
    start, end: (F, L) complex64 points in the image, before GlomFace and as it found them. steps: (F, 1) face sizes.
    """

    visibility: Array
    mask: Mask | None
    start: Array
    end: Array
    steps: Array

    @property
    def movement(self) -> Array:
        """(F, L) how far each point moved, in face units."""
        return abs((self.end - self.start) / self.steps)


class Glomface(CalibratedStage[GlomfaceInference]):
    kind = "glomface"
    inference_type, settings_type = GlomfaceInference, GlomfaceSettings
    adjustable = ("blend",)
    network_type = staticmethod(make_network)

    @classmethod
    def gives(cls, settings: GlomfaceInference) -> tuple[str, ...]:
        return ("points", "mask", "visibility") if settings.standalone else ("points",)

    @classmethod
    def mask_size(cls, settings: GlomfaceInference) -> int:
        return settings.size if settings.standalone else 0

    @classmethod
    def training_bytes(cls, settings: GlomfaceSettings, data: DataSize) -> float:
        if not settings.trunk:
            # The layers that read every token hold most of the weights, each with a gradient, two moments and copies.
            widths = settings.memory + 3 * settings.part_widths[0] if settings.published else 0
            return settings.batch * (data.points << 22) + 28 * widths * data.points * 4 * settings.patch_channels[-1]
        return settings.batch * 600 * settings.size**2

    def prepare(self) -> None:
        settings, crop = self.settings, glomface_crop(self.settings)
        self.forward = self.network(self.build)
        self.cropper, self.cells = Cropper(self.backend, crop), Cropper(self.backend, crop.shrunk(TRUNK_STRIDE))
        self.mean_on_device = self.backend.upload(self.mean_shape)
        self.eight_bit = bool(settings.trunk)
        self.face_bytes = 140 * crop.size**2 if settings.trunk else len(self.scheme) << 21

    def build(self, ops: InferenceLayers) -> Forward:
        network = self.network_type(self.settings, self.scheme, self.mean_shape, ops)

        def forward(crops: Tensor) -> list[Tensor]:
            outputs = network.from_pixels(ops.pixels(crops))
            results = [outputs.shapes[-1], outputs.visibility, ops.sigmoid(outputs.visibility)]
            if self.settings.standalone:
                return [*results, ops.probability_bytes(outputs.mask), outputs.fit]
            return [*results, outputs.mask] if self.settings.trunk else results

        return forward

    def apply(self, faces: FaceBatch) -> None:
        similarities, transforms = faces.similarities, self.cropper.transforms(faces.similarities)
        shape, logits, visibility, *more = self.forward(self.cropper.cut(faces.views, transforms))
        mask: Mask | None
        if self.settings.standalone:
            mask = faces.mask = Mask(more[0], transforms)
            faces.visibility, faces.fit_logits = visibility, more[1]
        else:
            mask = Mask(more[0], self.cells.transforms(similarities)) if self.settings.trunk else None
            faces.rough_scores = visibility.mean(axis=1)
        points = to_image(similarities, as_complex(shape))
        start = to_image(similarities, self.mean_on_device) if faces.points is None else faces.points
        faces.offer(extras := GlomfaceExtras(logits, mask, start, points, similarities[:, :1]))
        if faces.points is not None:
            # The stage before reads finer edges, and errs in other ways. Far apart, it is the one that has failed.
            apart = extras.movement.mean(axis=1, keepdims=True) / AGREEMENT
            points = points - (points - start) * (self.settings.blend / (1 + apart * apart))
        self.move(faces, points)
