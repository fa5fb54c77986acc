"""Training the structured forest: fresh faces and patches for each tree, then a bandwidth for each point."""

from dataclasses import dataclass

import cv2
import numpy as np

from gpuforest.backend.constants import MODE_BITS
from gpuforest.core.arrays import Array, as_pairs, present, to_host
from gpuforest.core.geometry import spread_points, to_face
from gpuforest.core.progress import progress
from gpuforest.forest.flat import Trees
from gpuforest.forest.growing import FULL_AFFINITY, Grower, Patches
from gpuforest.forest.leaves import leaf_labels, leaf_votes, share_labels
from gpuforest.forest.settings import ForestSettings
from gpuforest.stages.forest import Forest, ForestExtras
from gpuforest.stages.planes import make_planes
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays, Job
from gpuforest.training.starts import crop_layers, in_chunks, perturbed_start

CHECKING_FACES = 400
CHUNK_BYTES = 8 << 20
PRIOR_SHARES = (1, 0.5, 0.25, 0.125)  # Of its set width. The weaker the forest, the narrower a prior it needs.


@dataclass(frozen=True)
class Sampled:
    """Faces as the planes show them, without the margin.

    patches: (M, 3) each patch's face, its centre as a flat index in the planes, and whether it has a label.
    """

    masks: np.ndarray
    points: np.ndarray
    patches: np.ndarray


class Trainer:
    def __init__(self, job: Job, settings: ForestSettings) -> None:
        self.job, self.settings, self.backend, self.xp = job, settings, job.backend, job.backend.xp
        self.planes = make_planes(job.backend, settings)
        self.has_mask = np.array([face.mask is not None for face in job.corpus.training])
        self.count = settings.tree_faces(len(self.has_mask))
        # Each chunk has its own random stream, so its size must not depend on the device.
        self.chunk = int(np.clip(CHUNK_BYTES // self.planes.face_bytes, 2, 64))
        self.stack: Array | None = None

    def _faces(self, random: np.random.Generator) -> tuple[list[TrainingSample], int]:
        """A tree's faces, and how many of the first teach the mask. With no masks at all, outlines stand in."""
        job, corpus = self.job, self.job.corpus
        if self.has_mask.all() or not self.has_mask.any():
            return job.draw(self.count, corpus.by_labels(), random), self.count
        masked = max(round(self.settings.masked_share * self.count), 1)
        others = corpus.by_points() * ~self.has_mask
        extra = job.draw(self.count - masked, others / others.sum(), random) if self.settings.patches_unmasked else []
        return job.draw(masked, corpus.by_labels(), random) + extra, masked

    def _patches(
        self, face: int, mask: np.ndarray | None, points: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Rows of `Sampled.patches`: along the mask's edge and near the points, as asked, and else anywhere."""
        settings, size = self.settings, self.planes.cells.size
        count, along = settings.patches_unmasked, np.zeros(0, int)
        if mask is not None:
            window = np.ones((settings.label_patch, settings.label_patch), np.uint8)
            edge = np.flatnonzero(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, window) > 127)
            if len(edge):
                along = random.choice(edge, round(settings.edge_share * settings.patches_masked))
            count = settings.patches_masked - len(along)
        near = as_pairs(random.choice(points, round(settings.point_share * count)))
        near = np.rint(np.clip(random.normal(near, 0.75 * settings.affinity * settings.plane_face), 0, size - 1))
        anywhere = random.integers(size * size, size=count - len(near))
        cells = np.concatenate([along, anywhere, near.astype(int) @ [1, size]])
        # Patches near the points are nearly all face. With labels, they would tilt the whole mask that way.
        labelled = np.arange(len(cells)) < (0 if mask is None else max(len(cells) - len(near), 1))
        return np.c_[np.full(len(cells), face), cells, labelled][np.argsort(cells, kind="stable")]

    def _sample(self, faces: list[TrainingSample], masked: int, number: int) -> Sampled:
        """Fill `self.stack` with the faces' planes."""
        job, planes = self.job, self.planes
        if self.stack is None:
            self.stack = self.xp.empty((len(faces), planes.count, planes.size, planes.size), np.uint8)

        def sample(span: slice) -> tuple[np.ndarray, ...]:
            random = job.random("forest-faces", number, span.start)
            examples, batch = perturbed_start(job, faces[span], random)
            present(self.stack)[span] = planes(batch)
            transforms = planes.cell_transforms(batch.similarities)
            masks = to_host(crop_layers(job, examples.masks, transforms, planes.cells.size))
            points = examples.points
            if batch.points is not None:
                points = np.where(examples.label_weights > 0, points, to_host(batch.points))
            points, rows = to_face(to_host(transforms), points), range(span.start, span.stop)
            patches = [
                self._patches(row, mask if row < masked else None, own, random)
                for row, mask, own in zip(rows, masks, points, strict=True)
            ]
            return masks, points, np.concatenate(patches)

        return Sampled(
            *map(np.concatenate, zip(*in_chunks(job, "Planes", len(faces), sample, self.chunk), strict=True))
        )

    def _tree(self, number: int) -> Arrays:
        settings, planes, upload = self.settings, self.planes, self.backend.upload
        random = self.job.random("tree", number)
        faces, masked_faces = self._faces(random)
        sampled = self._sample(faces, masked_faces, number)
        owners, cells, labelled = sampled.patches[np.argsort(-sampled.patches[:, 2], kind="stable")].T
        rows, columns = np.divmod(cells, planes.cells.size)
        centres, masked = (columns + 1j * rows).astype(np.complex64), int(labelled.sum())

        masks = np.zeros((masked_faces, 2, planes.size, planes.size), np.uint8)
        masks[:, 0] = np.pad(sampled.masks[:masked_faces], [(0, 0), *[(planes.margin, planes.margin)] * 2], "edge")
        side, corner = settings.label_patch, planes.margin - settings.label_patch // 2
        windows = np.lib.stride_tricks.sliding_window_view(masks[:, 0, corner:, corner:], (side, side), (1, 2))
        label_patches = windows[owners[:masked], rows[:masked], columns[:masked]]
        faceness = np.zeros(len(centres), np.int64)
        faceness[:masked] = np.rint(label_patches.mean(axis=(1, 2)))

        anchors = sampled.points[:, spread_points(self.job.corpus.mean_shape, settings.affinity_points)]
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
        grown = Grower(self.backend, patches, settings, random).grow()
        return grown.trees.arrays() | {
            "votes": leaf_votes(grown, centres, sampled.points, owners, settings),
            "labels": leaf_labels(grown, label_patches, settings, random),
            "spread": as_pairs(planes.cells.to_units(sampled.points)).std(axis=0),
        }

    def _calibrate(self, arrays: Arrays) -> Arrays:
        """On held-out faces: the width of the prior, and each point's bandwidth and usual vote mass."""
        job, settings = self.job, self.settings
        spreads = [arrays["spread"] * np.float32(share) for share in (PRIOR_SHARES if settings.prior else (1,))]
        stages = [Forest(settings, arrays | {"spread": spread}, job.corpus.scheme, self.backend) for spread in spreads]
        faces = (job.checking_faces() * 3)[:CHECKING_FACES]
        choices = np.rint(np.array(settings.bandwidths) * (1 << MODE_BITS)).astype(np.int32)
        tried = [self.backend.upload(np.full(len(job.corpus.scheme), choice)) for choice in choices]

        def measure(span: slice) -> tuple[np.ndarray, np.ndarray]:
            examples, batch = perturbed_start(job, faces[span], job.random("forest-check", span.start))
            corners, maps = stages[0].hough_maps(batch)
            found = [stage.modes(batch, corners, maps, bandwidths) for stage in stages for bandwidths in tried]
            misses = np.abs(to_host(self.xp.stack(found)) - examples.points)
            errors = (misses * examples.label_weights / np.abs(examples.similarities[:, :1])).sum(axis=1)
            return errors, to_host(present(batch.offered(ForestExtras)).vote_mass)

        errors, mass = zip(*in_chunks(job, "Bandwidths", len(faces), measure, self.chunk), strict=True)
        totals = np.sum(errors, axis=0).reshape(len(stages), len(choices), -1)
        best = totals.min(axis=1).sum(axis=1).argmin()
        usual = np.maximum(np.percentile(np.concatenate(mass)[..., 1], 75, axis=0), 1).astype(np.float32)
        return arrays | {
            "spread": spreads[best],
            "bandwidths": choices[totals[best].argmin(axis=0)],
            "usual_mass": usual,
        }

    def run(self) -> Arrays:
        job, settings, points = self.job, self.settings, len(self.job.corpus.scheme)
        trees = [
            job.saved(f"tree-{number}") or job.save(f"tree-{number}", self._tree(number))
            for number in progress(range(settings.trees), "Trees")
        ]
        self.stack = None
        if isinstance(job.start, Forest):
            # The old trees stay, and take turns with the new.
            old = job.start.arrays
            trees.append(old | {"labels": old["labels"][old["leaf_labels"]]})
        votes, labels = (np.concatenate([tree[name] for tree in trees]) for name in ("votes", "labels"))
        codebook, entries = share_labels(labels, settings.codebook, job.random("codebook"))
        arrays = Trees.join([Trees.from_arrays(tree) for tree in trees]).arrays() | {
            "mean_shape": job.corpus.mean_shape,
            "votes": votes,
            "labels": codebook,
            "leaf_labels": entries,
            "spread": np.maximum(np.mean([tree["spread"] for tree in trees], axis=0), 1e-3).astype(np.float32),
            "bandwidths": np.full(points, 1 << MODE_BITS, np.int32),
            "usual_mass": np.ones(points, np.float32),
        }
        return self._calibrate(arrays)


def train_forest(job: Job, settings: ForestSettings) -> Arrays:
    return Trainer(job, settings).run()
