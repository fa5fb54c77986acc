"""The GlomFace stage: points reasoned out through the face's parts, so that covered ones follow the rest."""

import numpy as np

from gpuforest.core.arrays import Array, as_complex
from gpuforest.core.geometry import to_image
from gpuforest.core.settings import GlomfaceSettings
from gpuforest.nets.array_layers import ArrayPrimitives
from gpuforest.stages.base import FaceBatch, Mask, Stage, sigmoid
from gpuforest.stages.glomface.network import TRUNK_STRIDE, Network

AGREEMENT = 0.05  # In face units.


class Glomface(Stage):
    kind = "glomface"
    settings_type = GlomfaceSettings

    def prepare(self) -> None:
        self.network = Network(
            self.settings, self.scheme, self.mean_shape, ArrayPrimitives(self.backend, self.weights())
        )
        crop = self.network.crop
        self.crop_matrix, self.mask_matrix = (
            self.backend.upload(view.matrix())
            for view in (crop, crop.shrunk(1 if self.settings.standalone else TRUNK_STRIDE))
        )
        self.face_bytes = 140 * crop.size**2 if self.settings.trunk else len(self.scheme) << 21

    def _interleaved(self, crops: Array) -> Array:
        """(F, S, S, 3) float32. NumPy moves a whole plane far quicker than it transposes."""
        pixels = self.xp.empty((len(crops), *crops.shape[2:], 3), np.float32)
        for channel in range(3):
            pixels[..., channel] = crops[:, channel]
        return pixels

    def apply(self, faces: FaceBatch) -> None:
        xp, size, similarities = self.xp, self.settings.size, faces.similarities
        crops = self.backend.crop(faces.views, similarities @ self.crop_matrix, size, size, 3)
        outputs = self.network(self._interleaved(crops))
        points = to_image(similarities, as_complex(outputs.shapes[-1]))
        moved = points - (
            to_image(similarities, as_complex(self.network.mean_shape)) if faces.points is None else faces.points
        )
        faces.movement, faces.trunk_visibility = xp.abs(moved / similarities[:, :1]), outputs.visibility
        if faces.points is not None:
            # The stage before reads finer edges, and errs in other ways. Far apart, it is the one that has failed.
            apart = faces.movement.mean(axis=1, keepdims=True) / AGREEMENT
            points -= moved * (self.settings.blend / (1 + apart * apart))
        if outputs.mask is not None:
            faces.trunk_mask = Mask(outputs.mask, similarities @ self.mask_matrix)
        if self.settings.standalone:
            faces.mask = Mask(sigmoid(outputs.mask, xp), faces.trunk_mask.transforms)
            faces.visibility, faces.fit_logits = sigmoid(outputs.visibility, xp), outputs.fit
        self.move(faces, points)
