"""The structured forest: dense patches give a mask, and the mask gates their Hough votes (eq. 6)."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from gpuforest.backend import constants, get_backend
from gpuforest.core.arrays import Array, as_complex, as_pairs, present, whole_numbers
from gpuforest.core.errors import ModelFileError
from gpuforest.core.geometry import Crop, square_grid, to_face, to_image
from gpuforest.forest.flat import Trees
from gpuforest.forest.settings import ForestInference, ForestSettings
from gpuforest.forest.votes import FULL_WEIGHT, VOTE_UNIT, squared_distances, with_distances
from gpuforest.stages.base import DataSize, FaceBatch, Mask, Stage, soft_logits
from gpuforest.stages.planes import make_planes

USUAL_MASK = Crop(48, 28)
FALLOFF = np.rint(255 * np.exp(-np.arange(constants.FALLOFF_LENGTH) / constants.FALLOFF_STEPS)).astype(np.int32)


def _blur_matrix(side: int, deviation: float) -> np.ndarray:
    """(side, side) float32: a Gaussian blur along one axis."""
    weights = np.exp(-0.5 * ((np.arange(side) - np.arange(side)[:, None]) / max(deviation, 1e-3)) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers are slow to multiply.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class ForestExtras:
    """What later stages may read.

    planes: (F, P, S, S) uint8, as the mask lies but with a margin.
    vote_mass: (F, L, 2) float32 weight of the votes near each point, before and after the mask's gate.
    It is None from a forest without votes.
    """

    planes: Array
    vote_mass: Array | None


class Forest(Stage[ForestInference]):
    kind = "forest"
    inference_type, settings_type = ForestInference, ForestSettings
    adjustable = (
        *("stride", "trees_per_site", "affinity", "proximity", "gate", "relax"),
        *("map_size", "map_shift", "prior", "move", "mask_prior", "mask_odds", "mask_blur"),
    )
    learns_from = ("masks",)

    @classmethod
    def gives(cls, settings: ForestInference) -> tuple[str, ...]:
        return ("mask", "points") if settings.move else ("mask",)

    @classmethod
    def fault(cls, settings: ForestInference, known: Set[str]) -> str | None:
        if (settings.planes == "shape") != ("points" in known):
            return "forest.planes must be shape after a stage that gives points, and gabor otherwise"
        return None

    @classmethod
    def mask_size(cls, settings: ForestInference) -> int:
        return settings.size // settings.cell

    @classmethod
    def training_bytes(cls, settings: ForestSettings, data: DataSize) -> float:
        planes = make_planes(get_backend("cpu"), settings)
        patches = max(settings.patches_masked, settings.patches_unmasked) * (300 + 8 * settings.label_patch**2)
        return settings.tree_faces(data.faces) * ((planes.count + 3) * planes.size**2 + patches)

    def prepare(self) -> None:
        settings, upload = self.settings, self.backend.upload
        self.planes = make_planes(self.backend, settings)
        self.preset = "paper" if settings.planes == "gabor" else None
        size, side = self.planes.size, settings.label_patch
        self.face_bytes = self.planes.face_bytes
        trees = Trees.from_arrays(self.arrays)
        trees.check(self.planes.count, self.planes.margin)
        labels = self.checked("labels", np.uint8, (None, side, side))
        self.labels = upload(labels)
        self.leaf_labels = upload(self.checked("leaf_labels", np.int32, (trees.leaf_count,), (0, len(labels) - 1)))
        self.nodes = upload(trees.nodes(size, size))
        self._lay_out_sites(trees.roots)
        if settings.votes_per_leaf:
            self._prepare_votes(trees.leaf_count)

    def _prepare_votes(self, leaves: int) -> None:
        settings, upload, points = self.settings, self.backend.upload, len(self.scheme)
        self.face_bytes += 4 * points * settings.map_size**2
        votes = with_distances(self.checked("votes", np.int16, (leaves, None, None)))
        named, weights = votes[..., constants.VOTE_POINT], votes[..., constants.VOTE_WEIGHT]
        if named.min() < 0 or named.max() >= points or weights.min() < 0 or weights.max() > FULL_WEIGHT:
            raise ModelFileError(f"a vote is not for one of the {points} points, with a weight from 0 to {FULL_WEIGHT}")
        self.votes = upload(votes)
        # Files whose votes have no distances held none for a threshold relaxed further than this.
        self.least_ratio = 1e-6 if self.arrays["votes"].shape == votes.shape else 0.2
        self.map_cell = (1 << settings.map_shift) / VOTE_UNIT
        self.bandwidths = upload(self.checked("bandwidths", np.int32, (points,), (16, 8 << constants.MODE_BITS)))
        self.priors = upload(self._priors(self.checked("spread", np.float32, (points, 2), (1e-6, 1e3))))
        self.usual_mass = upload(self.checked("usual_mass", np.float32, (points,), (1, 2**31)))
        self.falloff, self.mean_on_device = upload(FALLOFF), upload(self.mean_shape)
        self.proximity = settings.proximity
        if "proximity_share" in self.arrays:
            self.proximity *= float(self.checked("proximity_share", np.float32, (), (1e-3, 1)))
        if settings.mask_prior:
            usual = self.checked("usual_mask", np.float32, (USUAL_MASK.size,) * 2, (0, 1))
            odds = settings.mask_odds * np.exp(settings.mask_prior * soft_logits(usual, np))
            self.prior_odds, side = upload(odds[None, ..., None]), self.planes.cells.size
            self.blur = upload(_blur_matrix(side, settings.mask_blur * settings.plane_face))
            self.mask_cells = upload(square_grid(side) + np.complex64((side - 1) / 2 * (1 + 1j)))

    def counting(self, proximity_share: float, spread: np.ndarray) -> "Forest":
        """For calibration: the same trees, with these in place of the stored threshold's share and spread."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.proximity = self.settings.proximity * proximity_share
        other.priors = self.backend.upload(self._priors(spread))
        return other

    def _lay_out_sites(self, roots: np.ndarray) -> None:
        """Neighbouring sites use different trees, in a chequerboard, so that each pixel still hears them all."""
        settings, planes, upload = self.settings, self.planes, self.backend.upload
        count = -(-planes.cells.size // settings.stride)
        rows, columns = np.divmod(np.arange(count * count), count)
        first = planes.margin + (planes.cells.size - (count - 1) * settings.stride) // 2
        centres = (first + settings.stride * np.c_[columns, rows]).astype(np.int32)
        each = min(settings.trees_per_site or len(roots), len(roots))
        turns = (columns + rows * (1 + (len(roots) >= 4 * each))) * each
        self.roots = upload(roots[(turns + np.arange(each)[:, None]) % len(roots)])
        self.sites = upload(centres[:, 1] * planes.size + centres[:, 0])
        self.corners = upload(centres - settings.label_patch // 2)
        self.centres = upload(centres - planes.margin)
        self.site_cells = upload((centres[:, 1] - planes.margin) * planes.cells.size + centres[:, 0] - planes.margin)
        spans = np.arange(planes.size)[:, None] - (centres[:count, 0] - settings.label_patch // 2)
        covering = np.maximum(((spans >= 0) & (spans < settings.label_patch)).sum(axis=1), 1)[planes.inner]
        self.fusion_weights = upload((1 / (255 * each * np.outer(covering, covering))).astype(np.float32))

    def _priors(self, spread: np.ndarray) -> np.ndarray:
        """(L, M, M) uint8: a Gaussian over where each point lies, about the middle of its Hough map."""
        size, width = self.settings.map_size, self.settings.prior or np.inf
        cells = as_pairs(square_grid(size, self.map_cell / self.settings.plane_face))
        distances = ((cells / (width * spread[:, None])) ** 2).sum(axis=2)
        return np.ceil(255 * np.exp(-distances / 2)).astype(np.uint8).reshape(-1, size, size)

    def apply(self, faces: FaceBatch) -> None:
        leaves = self.find_mask(faces)
        if self.settings.votes_per_leaf:
            corners, maps = self.hough_maps(faces, leaves)
        if self.settings.move:
            found = self.modes(faces, corners, maps, self.bandwidths)
            points = found if faces.points is None else faces.points + self.settings.move * (found - faces.points)
            self.move(faces, points)
            if self.settings.mask_prior:
                self._weigh_mask(faces)

    def _weigh_mask(self, faces: FaceBatch) -> None:
        """Blur the mask, and multiply its odds by a power of those of the usual mask, laid on the points."""
        mask, steps = present(faces.mask), faces.similarities[:, :1]
        # Points that all coincide have no size to divide by.
        inverse = steps.conj() / (abs(steps) ** 2 + 1e-6)
        units = (to_image(mask.transforms, self.mask_cells) - faces.similarities[:, 1:]) * inverse
        odds = self.backend.sample(self.prior_odds, as_pairs(USUAL_MASK.to_pixels(units)).reshape(1, -1, 2))
        values = self.blur @ mask.values @ self.blur.T
        face = values * odds.reshape(values.shape)
        mask.values = face / (face + self.xp.maximum(1 - values, 0))

    def find_mask(self, faces: FaceBatch) -> Array:
        """Fill in the mask. Gives the (F, T, S) leaves that the sites reach."""
        stack = self.planes(faces)
        leaves = self.backend.traverse(stack, self.sites, self.roots, self.nodes)
        faces.mask = Mask(self.fused(leaves), self.planes.cell_transforms(faces.similarities))
        faces.offer(ForestExtras(stack, None))
        return leaves

    def fused(self, leaves: Array) -> Array:
        """(F, S, S) float32: at each pixel, the mean of the leaves' labels that cover it."""
        planes = self.planes
        sums = self.backend.fuse_mask(leaves, self.corners, self.leaf_labels, self.labels, planes.size)
        mask = sums[:, planes.inner, planes.inner].astype(np.float32)
        mask *= self.fusion_weights
        return mask

    def hough_maps(self, faces: FaceBatch, leaves: Array) -> tuple[Array, Array]:
        """Fill in the vote mass. Gives each map's (F, L, 2) corner, with VOTE_BITS, and the maps."""
        backend, xp, settings, planes = self.backend, self.xp, self.settings, self.planes
        mask, stack = present(faces.mask).values, present(faces.offered(ForestExtras)).planes
        faceness = (mask.reshape(len(mask), -1).take(self.site_cells, axis=1) * 255 + 0.5).astype(np.uint8)

        expected = self.mean_on_device[None] if faces.points is None else to_face(faces.similarities, faces.points)
        corners = as_pairs(planes.cells.to_pixels(expected)) - settings.map_size * self.map_cell / 2
        vote_windows = xp.empty((len(mask), len(self.scheme), 4), np.int32)
        vote_windows[..., :2] = whole_numbers(xp.rint(corners * VOTE_UNIT), np.int32, xp)
        vote_windows[..., 2] = int(squared_distances(np.array(self.proximity), settings, np))
        vote_windows[..., 3] = int(settings.gate * 255) + (settings.gate > 0)

        def vote() -> tuple[Array, Array]:
            return backend.vote(
                leaves, self.centres, faceness, self.votes, vote_windows, settings.map_size, settings.map_shift
            )

        maps, mass = vote()
        faces.offer(ForestExtras(stack, mass.astype(np.float32) / self.usual_mass[:, None]))
        if settings.relax:
            ratio = mass[..., 1].astype(np.float32) / xp.maximum(mass[..., 0], 1).astype(np.float32)
            relaxed = self.proximity * xp.maximum(ratio, self.least_ratio)
            vote_windows[..., 2] = squared_distances(relaxed, settings, xp).astype(np.int32)
            vote_windows[..., 3] *= mass[..., 1] > 0  # A gate that lets no vote through is opened.
            maps, _ = vote()
        return vote_windows[..., :2], maps

    def modes(self, faces: FaceBatch, corners: Array, maps: Array, bandwidths: Array) -> Array:
        """(F, L) complex64 in the source image."""
        cells = self.backend.find_modes(maps, self.priors, bandwidths, self.falloff).astype(np.float32)
        # A map's cell holds the votes from its corner to just short of the next one.
        within = (cells / (1 << constants.MODE_BITS) + 0.5) * self.map_cell - 0.5 / VOTE_UNIT
        return to_image(present(faces.mask).transforms, as_complex(corners.astype(np.float32) / VOTE_UNIT + within))
