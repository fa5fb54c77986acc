"""Training the structured forest: fresh faces and patches for each tree, then how its votes are counted."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from gpuforest.backend.constants import MODE_BITS
from gpuforest.core.arrays import Array, as_pairs, present, to_host
from gpuforest.core.geometry import spread_points, to_face
from gpuforest.core.progress import progress
from gpuforest.forest.flat import Trees
from gpuforest.forest.growing import FULL_AFFINITY, Grower, Grown, Patches
from gpuforest.forest.leaves import leaf_labels, share_labels
from gpuforest.forest.settings import ForestSettings
from gpuforest.forest.votes import Offsets, leaf_votes, upgraded_votes
from gpuforest.stages.base import FaceBatch
from gpuforest.stages.forest import USUAL_MASK, Forest, ForestExtras
from gpuforest.stages.planes import make_planes
from gpuforest.training.augmentation import Examples, compose, jitter
from gpuforest.training.conventions import in_first_convention
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job, similarities_of
from gpuforest.training.starts import crop_layers, in_chunks, perturbed_start

CHECKING_FACES, USUAL_MASK_FACES = 400, 600
CHUNK_BYTES = 8 << 20
NEAR = 0.6  # The spread of patches about the points, in lambdas of eq. 4.
PRIOR_SHARES = (1, 0.5, 0.25, 0.125)  # Of its set width. The weaker the forest, the narrower a prior it needs.
PROXIMITY_SHARES = (1, 0.6, 0.35, 0.2)  # Likewise. Near votes are sharper, and far ones keep to the face's shape.


@dataclass(frozen=True)
class TreeData:
    """What one tree learns from.

    labels: (masked, D, D) uint8, the label patches of its first patches.
    spread: (L, 2) how far each point scatters, in face units.
    """

    patches: Patches
    labels: np.ndarray
    offsets: Offsets
    spread: np.ndarray


class Trainer:
    def __init__(self, job: Job, settings: ForestSettings) -> None:
        job = job if job.stages else replace(job, corpus=in_first_convention(job.corpus))
        self.job, self.settings, self.backend, self.xp = job, settings, job.backend, job.backend.xp
        self.planes = make_planes(job.backend, settings)
        self.has_mask = np.array([face.mask is not None for face in job.corpus.training])
        self.count = settings.tree_faces(len(self.has_mask))
        # Each chunk has its own random stream, so its size must not depend on the device.
        self.chunk = int(np.clip(CHUNK_BYTES // self.planes.face_bytes, 2, 64))
        self.stack: Array | None = None
        self.first_source = min(face.source for face in job.corpus.training)

    def _faces(self, random: np.random.Generator) -> tuple[list[TrainingSample], int]:
        """A tree's faces, and how many of the first teach the mask. With no masks at all, outlines stand in."""
        job, corpus = self.job, self.job.corpus
        if not self.has_mask.any() or (self.has_mask.all() and not self.settings.votes_per_leaf):
            return job.draw(self.count, corpus.by_labels(), random), self.count
        masked = max(round(self.settings.masked_share * self.count), 1)
        # Another scheme's points are a little off and some are guessed, which blurs the votes.
        weights = np.array([face.label_weights.mean(dtype=float) ** 2 for face in corpus.training])
        extra = job.draw(self.count - masked, weights / weights.sum(), random) if self.settings.patches_unmasked else []
        return job.draw(masked, corpus.by_labels(), random) + extra, masked

    def _typical(self, faces: list[TrainingSample]) -> np.ndarray:
        """The rows of the first data set's faces, whose boxes are those that the model will get; else all rows."""
        first = np.array([face.source == self.first_source for face in faces])
        return np.flatnonzero(first | ~first.any())

    def _near_points(self, points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """Patches as flat indices in the planes. Only those near a point come to vote for it."""
        settings, size = self.settings, self.planes.cells.size
        about = as_pairs(random.choice(points, count))
        centres = random.normal(about, NEAR * settings.affinity * settings.plane_face)
        return np.sort(np.rint(np.clip(centres, 0, size - 1)).astype(int) @ [1, size])

    def _centres(self, mask: np.ndarray, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The patches of a face that teaches the mask, as flat indices in it."""
        settings, parts = self.settings, []
        count = settings.patches_masked
        if settings.edge_share:
            window = np.ones((settings.label_patch, settings.label_patch), np.uint8)
            edge = np.flatnonzero(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, window) > 127)
            parts.append(random.choice(edge, round(settings.edge_share * count) if len(edge) else 0))
            count -= len(parts[0])
        on_face = mask > 127
        if settings.face_share and 0 < on_face.sum() < mask.size:
            inside = round(settings.face_share * count)
            parts.append(random.choice(np.flatnonzero(on_face), inside))
            # Most of what is not face is plain background. What covers the points is rare, and matters more.
            near = self._near_points(points, 2 * count, random)
            covers = random.permutation(near[~on_face.ravel()[near]])[: int((count - inside) * settings.cover_share)]
            parts += [covers, random.choice(np.flatnonzero(~on_face), count - inside - len(covers))]
        else:
            parts.append(random.integers(mask.size, size=count))
        return np.sort(np.concatenate(parts))

    def _start(self, faces: list[TrainingSample], random: np.random.Generator) -> tuple[Examples, FaceBatch]:
        job, crop, augment = self.job, self.planes.crop, self.job.augmenter.settings
        if job.stages:
            return perturbed_start(job, faces, random)
        # Drawn straight into the crop, a face is resampled once, as in use. Twice would blur the finest channels.
        errors = jitter(random, len(faces), augment.box_shift, augment.box_scale, augment.roll)
        boxes = np.array([face.box for face in faces])
        examples = job.augmenter.examples(faces, crop, compose(boxes, errors), random)
        similarities = np.tile(np.array([crop.face, crop.centre], np.complex64), (len(faces), 1))
        return examples, FaceBatch(job.view(examples.images), self.backend.upload(similarities))

    def _sample(self, faces: list[TrainingSample], masked: int, number: int) -> list[np.ndarray]:
        """Fill `self.stack` with the faces' planes.

        Gives their masks, points and points' weights, all without the planes' margin, and each patch's face and centre.
        """
        job, planes = self.job, self.planes
        if self.stack is None:
            self.stack = self.xp.empty((len(faces), planes.count, planes.size, planes.size), np.uint8)

        def sample(span: slice) -> tuple[np.ndarray, ...]:
            random = job.random("forest-faces", number, span.start)
            examples, batch = self._start(faces[span], random)
            present(self.stack)[span] = planes(batch)
            transforms = planes.cell_transforms(batch.similarities)
            masks = to_host(crop_layers(job, examples.masks, transforms, planes.cells.size))
            points, rows = examples.points, np.arange(span.start, span.stop)
            if batch.points is not None:
                points = np.where(examples.label_weights > 0, points, to_host(batch.points))
            points = to_face(to_host(transforms), points)
            centres = [
                self._centres(mask, own, random)
                if row < masked
                else self._near_points(own, self.settings.patches_unmasked, random)
                for row, mask, own in zip(rows, masks, points, strict=True)
            ]
            owners = np.repeat(rows, list(map(len, centres)))
            return masks, points, examples.label_weights, owners, np.concatenate(centres)

        return list(map(np.concatenate, zip(*in_chunks(job, "Planes", len(faces), sample, self.chunk), strict=True)))

    def tree_data(self, number: int) -> TreeData:
        """It is good until the next call."""
        settings, planes, upload = self.settings, self.planes, self.backend.upload
        faces, masked_faces = self._faces(self.job.random("tree-faces", number))
        face_masks, points, weights, owners, cells = self._sample(faces, masked_faces, number)
        rows, columns = np.divmod(cells, planes.cells.size)
        centres, masked = (columns + 1j * rows).astype(np.complex64), int((owners < masked_faces).sum())

        masks = np.zeros((masked_faces, 2, planes.size, planes.size), np.uint8)
        masks[:, 0] = np.pad(face_masks[:masked_faces], [(0, 0), *[(planes.margin, planes.margin)] * 2], "edge")
        side, corner = settings.label_patch, planes.margin - settings.label_patch // 2
        windows = np.lib.stride_tricks.sliding_window_view(masks[:, 0, corner:, corner:], (side, side), (1, 2))
        label_patches = windows[owners[:masked], rows[:masked], columns[:masked]]
        faceness = np.zeros(len(centres), np.int64)
        faceness[:masked] = np.rint(label_patches.mean(axis=(1, 2)))

        anchors = points[:, spread_points(self.job.corpus.mean_shape, settings.affinity_points)]
        distances = np.abs(anchors[owners] - centres[:, None]) / settings.plane_face
        affinity = np.rint(FULL_AFFINITY * np.exp(-distances / settings.affinity)).astype(np.float32)
        cells, area = (rows + planes.margin) * planes.size + columns + planes.margin, planes.size**2
        sites, mask_sites = (owners * depth * area + cells for depth in (planes.count, 2))
        patches = Patches(
            planes=present(self.stack),
            masks=upload(masks),
            sites=upload(sites),
            mask_sites=upload(mask_sites),
            affinity=upload(affinity),
            faceness=upload(faceness),
            masked=masked,
            channels=planes.channels,
            radii=planes.radii,
        )
        spread = as_pairs(planes.cells.to_units(points[self._typical(faces)])).std(axis=0)
        return TreeData(patches, label_patches, Offsets(centres, owners, points, weights), spread)

    def grow(self, data: TreeData, number: int, grower: type[Grower] = Grower) -> Grown:
        return grower(self.backend, data.patches, self.settings, self.job.random("tree", number)).grow()

    def tree(self, data: TreeData, grown: Grown, number: int) -> Arrays:
        settings = self.settings
        labels = leaf_labels(grown, data.labels, settings, self.job.random("tree-labels", number))
        arrays = grown.trees.arrays() | {"labels": labels}
        if settings.votes_per_leaf:
            arrays |= {"votes": leaf_votes(grown, data.offsets, settings), "spread": data.spread}
        return arrays

    def _saved_tree(self, number: int) -> Arrays:
        if saved := self.job.saved(f"tree-{number}"):
            return saved
        data = self.tree_data(number)
        return self.job.save(f"tree-{number}", self.tree(data, self.grow(data, number), number))

    def _calibrate(self, arrays: Arrays) -> Arrays:
        """On held-out faces: the proximity threshold, the prior's width, and each point's bandwidth and vote mass."""
        job, settings, checking = self.job, self.settings, self.job.checking_faces()
        faces = [checking[row] for row in self._typical(checking)[:CHECKING_FACES]]
        stage = Forest(settings, arrays, job.corpus.scheme, self.backend)
        spreads = [arrays["spread"] * np.float32(share) for share in (PRIOR_SHARES if settings.prior else (1,))]
        trials = [stage.counting(share, spread) for share in PROXIMITY_SHARES for spread in spreads]
        choices = np.rint(np.array(settings.bandwidths) * (1 << MODE_BITS)).astype(np.int32)
        tried = [self.backend.upload(np.full(len(job.corpus.scheme), choice)) for choice in choices]

        def measure(span: slice) -> tuple[np.ndarray, np.ndarray]:
            examples, batch = self._start(faces[span], job.random("forest-check", span.start))
            leaves, found, masses = stage.find_mask(batch), [], []
            for number, trial in enumerate(trials):
                if number % len(spreads) == 0:
                    corners, maps = trial.hough_maps(batch, leaves)
                    masses.append(present(present(batch.offered(ForestExtras)).vote_mass)[..., 1])
                found += [trial.modes(batch, corners, maps, bandwidths) for bandwidths in tried]
            misses = np.abs(to_host(self.xp.stack(found)) - examples.points)
            errors = (misses * examples.label_weights / np.abs(examples.similarities[:, :1])).sum(axis=1)
            return errors, to_host(self.xp.stack(masses, axis=1))

        errors, masses = zip(*in_chunks(job, "Bandwidths", len(faces), measure, self.chunk), strict=True)
        totals = np.sum(errors, axis=0).reshape(len(trials), len(choices), -1)
        best = totals.min(axis=1).sum(axis=1).argmin()
        share, spread = divmod(best, len(spreads))
        usual = np.percentile(np.concatenate(masses)[:, share], 75, axis=0)
        return arrays | {
            "proximity_share": np.array(PROXIMITY_SHARES[share], np.float32),
            "spread": spreads[spread],
            "bandwidths": choices[totals[best].argmin(axis=0)],
            "usual_mass": np.maximum(usual, 1).astype(np.float32),
        }

    def _usual_mask(self) -> np.ndarray:
        job, random = self.job, self.job.random("usual-mask")
        faces = job.draw(USUAL_MASK_FACES, job.corpus.by_labels(), random)
        masks = job.augmenter.examples(faces, USUAL_MASK, similarities_of(faces), random, plain=True).masks
        return masks.mean(axis=0, dtype=np.float32) / 255

    def forest(self, trees: list[Arrays]) -> Arrays:
        job, settings, points = self.job, self.settings, len(self.job.corpus.scheme)
        labels = np.concatenate([tree["labels"] for tree in trees])
        codebook, entries = share_labels(labels, settings.codebook, job.random("codebook"))
        arrays = Trees.join([Trees.from_arrays(tree) for tree in trees]).arrays()
        arrays |= {"mean_shape": job.corpus.mean_shape, "labels": codebook, "leaf_labels": entries}
        if not settings.votes_per_leaf:
            return arrays
        arrays |= {
            "votes": np.concatenate([tree["votes"] for tree in trees]),
            "spread": np.maximum(np.mean([tree["spread"] for tree in trees], axis=0), 1e-3).astype(np.float32),
            "bandwidths": np.full(points, 1 << MODE_BITS, np.int32),
            "usual_mass": np.ones(points, np.float32),
            "usual_mask": self._usual_mask(),
        }
        return self._calibrate(arrays)

    def run(self) -> Arrays:
        trees = [self._saved_tree(number) for number in progress(range(self.settings.trees), "Trees")]
        self.stack = None
        if isinstance(self.job.start, Forest):
            # The old trees stay, and take turns with the new.
            old = self.job.start.arrays
            trees.append(old | {"labels": old["labels"][old["leaf_labels"]]})
            if self.settings.votes_per_leaf:
                trees[-1]["votes"] = upgraded_votes(old["votes"])
        return self.forest(trees)


def train_forest(job: Job, settings: ForestSettings) -> Arrays:
    return Trainer(job, settings).run()
