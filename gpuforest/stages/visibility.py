"""The visibility stage: from the mask and the votes to a probability for each point, and a score for the face."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.arrays import Array, as_pairs, present
from gpuforest.core.geometry import rounded_product, square_grid, to_face
from gpuforest.core.settings import ExampleSettings, Section, between, one_of
from gpuforest.nets.inference import Forward
from gpuforest.nets.layers import InferenceLayers
from gpuforest.stages.align import AlignExtras
from gpuforest.stages.base import DataSize, FaceBatch, Stage, soft_logits
from gpuforest.stages.forest import ForestExtras
from gpuforest.stages.glomface import GlomfaceExtras

WIDTH = 16
RING_STEP = 0.05  # In face units.
TURN_GAIN, MIDDLE_WIDTH = 20.0, 0.15  # A profile's far side gets about 2. The width is in face units.
EYE_SHARE = 0.6  # The eye distance in face units, for schemes that name no eyes.


@dataclass(kw_only=True)
class VisibilityInference(Section):
    method: str = one_of("share", "learnt")
    radius: float = between(0.01, 2)
    within_face: bool = False


@dataclass(kw_only=True)
class VisibilitySettings(ExampleSettings, VisibilityInference):
    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)


def mask_around(backend: Backend, faces: FaceBatch, offsets: Array) -> Array:
    """(F, L, K): the mask at (F, L, K) offsets from the points (or any shape that broadcasts), in its own pixels."""
    mask = present(faces.mask)
    positions = to_face(mask.transforms, present(faces.points))[..., None] + offsets
    values = backend.sample(mask.values[..., None], as_pairs(positions.reshape(len(positions), -1)))
    return values.reshape(positions.shape)


def within_hull(shape: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Which complex places lie in the convex hull of a shape in face units, or all but on it."""
    hull = cv2.convexHull(as_pairs(shape))
    depths = [cv2.pointPolygonTest(hull, (place.real, place.imag), True) for place in places.ravel().tolist()]
    return np.reshape(depths, places.shape) > -0.005


class VisibilityFeatures:
    """What is known of each point: the mask on a grid that faces the middle, its votes, and earlier stages' views."""

    def __init__(self, backend: Backend, mean_shape: np.ndarray) -> None:
        self.backend = backend
        inward = np.exp(1j * np.angle(mean_shape.mean() - mean_shape))[:, None]
        self.offsets = backend.upload((inward * np.r_[square_grid(3, RING_STEP), 2 * RING_STEP]).astype(np.complex64))
        # When a head turns, its middle points move across, and its outer ones stay. So these weights measure the turn.
        across = mean_shape.real - mean_shape.real.mean()
        middle = np.abs(across).mean() - np.abs(across)
        self.turn = backend.upload((middle / max(np.abs(middle).sum(), 1e-6)).astype(np.complex128)[:, None])
        self.sides = backend.upload((TURN_GAIN * np.tanh(across / MIDDLE_WIDTH)).astype(np.float32))

    def __call__(self, faces: FaceBatch) -> Array:
        """(F, L, K) float32, each of about unit size."""
        xp, scale = self.backend.xp, faces.similarities[:, 0] / present(faces.mask).transforms[:, 0]
        around = mask_around(self.backend, faces, scale[:, None, None] * self.offsets)
        parts = [0.4 * soft_logits(around, xp)]
        if (mass := present(faces.offered(ForestExtras)).vote_mass) is not None:
            parts.append(2 * xp.sqrt(mass) - 1)
        if align := faces.offered(AlignExtras):
            turn = (rounded_product(present(faces.points), self.turn) / faces.similarities[:, :1]).real
            parts += [0.4 * align.visibility[..., None], (turn * self.sides)[..., None]]
        if glomface := faces.offered(GlomfaceExtras):
            parts.append(xp.stack([xp.clip(0.3 * glomface.visibility, -2, 2), 5 * xp.sqrt(glomface.movement) - 1], 2))
        return xp.concatenate(parts, axis=2)


def visibility_network(ops: InferenceLayers, features: Array) -> Array:
    """(F, L, 1) log-odds. All points share the weights and see only their own features, so they follow the mask."""
    hidden = ops.relu(ops.offset("identity", ops.dense("clues", features, WIDTH)))  # Model files hold these names.
    return ops.dense("visible", hidden, 1, gain=0.3)


def score_network(ops: InferenceLayers, features: Array, fit_logits: Array) -> Array:
    """(F, 2) to add to the earlier stages' `fit_logits`."""
    joined = ops.join(ops.dense("summary", features, 4, relu=True), 0.25 * fit_logits)
    return ops.dense("score", ops.dense("weigh", joined, WIDTH, relu=True), 2, gain=0.1)


def _build(ops: InferenceLayers) -> Forward:
    def forward(features: Array, earlier: Array) -> list[Array]:
        return [ops.sigmoid(visibility_network(ops, features)[..., 0]), earlier + score_network(ops, features, earlier)]

    return forward


def earlier_fit(faces: FaceBatch, xp: Any) -> Array:
    return faces.fit_logits if faces.fit_logits is not None else xp.zeros((len(faces.similarities), 2), np.float32)


class Visibility(Stage[VisibilityInference]):
    kind = "visibility"
    inference_type, settings_type = VisibilityInference, VisibilitySettings
    adjustable = ("radius",)
    needs, reads, learns_from = ("forest", "points"), ("align", "glomface"), ("masks", "flags")
    face_bytes = 32 << 10

    @classmethod
    def gives(cls, settings: VisibilityInference) -> tuple[str, ...]:
        return ("visibility",)

    @classmethod
    def training_bytes(cls, settings: VisibilitySettings, data: DataSize) -> float:
        return settings.example_count(data.faces) * data.points * 200

    def prepare(self) -> None:
        upload = self.backend.upload
        if self.settings.method == "learnt":
            self.features, self.forward = VisibilityFeatures(self.backend, self.mean_shape), self.network(_build)
            return
        grid = square_grid(7, 2 * self.settings.radius / 7)
        disc = grid[np.abs(grid) <= self.settings.radius]
        span = np.zeros(len(self.scheme), np.complex128)
        for sign, side in zip((-1, 1), self.scheme.unit or (), strict=False):
            span[list(side)] += sign / len(side)
        self.disc, self.eye_span = upload(disc), upload(span)
        counted = np.ones((len(self.scheme), len(disc)), bool)
        if self.settings.within_face:
            unit = abs(self.mean_shape @ span) if self.scheme.unit else EYE_SHARE
            counted = within_hull(self.mean_shape, self.mean_shape[:, None] + unit * disc)
        self.counted = upload(counted.astype(np.float32))

    def apply(self, faces: FaceBatch) -> None:
        (self._learnt if self.settings.method == "learnt" else self._share)(faces)

    def _learnt(self, faces: FaceBatch) -> None:
        faces.visibility, faces.fit_logits = self.forward(self.features(faces), earlier_fit(faces, self.xp))

    def _share(self, faces: FaceBatch) -> None:
        """The paper's rule: the mask's share of a disc about the point."""
        xp, points = self.xp, present(faces.points)
        unit = rounded_product(points, self.eye_span) if self.scheme.unit else EYE_SHARE * faces.similarities[:, 0]
        steps = present(faces.mask).transforms[:, 0]
        scales = xp.abs(unit / steps)
        if self.settings.within_face:  # The part of a disc that counts turns with the face.
            turns = faces.similarities[:, 0] / steps
            scales = scales * turns / (xp.abs(turns) + 1e-9)
        around = mask_around(self.backend, faces, scales[:, None, None] * self.disc)
        faces.visibility = xp.clip((around * self.counted).sum(axis=2) / self.counted.sum(axis=1), 0, 1)
        mass = present(faces.offered(ForestExtras)).vote_mass
        if faces.fit_logits is None and mass is not None:
            # Even odds where the votes weigh a third of what they usually do.
            faces.fit_logits = 3 * xp.log(3 * mass.mean(axis=1) + 1e-3) + 1
