"""The GlomFace stage: points reasoned out through the face's parts, so that covered ones follow the rest."""

from gpuforest.core.arrays import Array, as_complex
from gpuforest.core.geometry import to_image
from gpuforest.core.settings import GlomfaceSettings
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers, Tensor
from gpuforest.stages.base import CalibratedStage, FaceBatch, Mask
from gpuforest.stages.glomface.network import TRUNK_STRIDE, Network, glomface_crop

AGREEMENT = 0.05  # In face units.


class Glomface(CalibratedStage):
    kind = "glomface"
    settings_type = GlomfaceSettings

    def prepare(self) -> None:
        settings, upload = self.settings, self.backend.upload
        crop = glomface_crop(settings)
        self.forward = self.network(self.build)
        self.crop_matrix, self.mean_on_device = upload(crop.matrix()), upload(self.mean_shape)
        self.cell_matrix = upload(crop.shrunk(TRUNK_STRIDE).matrix())
        self.eight_bit = bool(settings.trunk)
        self.face_bytes = 140 * crop.size**2 if settings.trunk else len(self.scheme) << 21

    def build(self, ops: InferenceLayers) -> Forward:
        network = Network(self.settings, self.scheme, self.mean_shape, ops)

        def forward(crops: Tensor) -> list[Tensor]:
            outputs = network.from_pixels(ops.pixels(crops))
            results = [outputs.shapes[-1], outputs.visibility]
            if self.settings.standalone:
                return [*results, ops.probability_bytes(outputs.mask), ops.sigmoid(outputs.visibility), outputs.fit]
            return [*results, outputs.mask] if self.settings.trunk else results

        return forward

    def crops(self, faces: FaceBatch) -> Array:
        size = self.settings.size
        return self.backend.crop(faces.views, faces.similarities @ self.crop_matrix, size, size, 3)

    def apply(self, faces: FaceBatch) -> None:
        xp, similarities = self.xp, faces.similarities
        shape, faces.trunk_visibility, *more = self.forward(self.crops(faces))
        points = to_image(similarities, as_complex(shape))
        moved = points - (to_image(similarities, self.mean_on_device) if faces.points is None else faces.points)
        faces.movement = xp.abs(moved / similarities[:, :1])
        if faces.points is not None:
            # The stage before reads finer edges, and errs in other ways. Far apart, it is the one that has failed.
            apart = faces.movement.mean(axis=1, keepdims=True) / AGREEMENT
            points -= moved * (self.settings.blend / (1 + apart * apart))
        if self.settings.standalone:
            mask, faces.visibility, faces.fit_logits = more
            faces.mask = Mask(mask, similarities @ self.crop_matrix)
        elif self.settings.trunk:
            faces.trunk_mask = Mask(more[0], similarities @ self.cell_matrix)
        self.move(faces, points)
