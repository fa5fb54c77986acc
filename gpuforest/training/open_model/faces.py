"""FairFace's portraits as training faces, model-labelled by MediaPipe."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import box_similarities, similarity_fitter, to_face, to_image
from gpuforest.core.progress import progress
from gpuforest.core.schemes import IBUG68
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Arrays
from gpuforest.training.open_model.masks import face_mask
from gpuforest.training.open_model.mesh import jaw_offsets, outlines, points_of, yaw_of
from gpuforest.training.shapes import mean_shape

MIRROR = list(IBUG68.mirror or ())
DOUBT = 0.03  # A label's weight is halved where the two views lie this far apart, in face units.
USUAL_MESHES = 500
LEAST_BELIEF = 0.25
PROFILE, MIDLINE = 45, 0.2  # Past this yaw, the head hides the points this far beyond its middle, in face units.
USUAL_DEVIATION = 0.04  # Of a point from the mean shape, in face units.


def labelled_faces(
    photos: np.ndarray, names: Sequence[str], labels: Arrays, face3d: np.ndarray
) -> tuple[list[TrainingSample], np.ndarray]:
    """A face for each photo, and their mean shape.

    Where MediaPipe finds no face, or its two views disagree, the points are those of the usual face, with no weight.
    """
    meshes, side = labels["meshes"], photos.shape[1]
    found = ~np.isnan(meshes).any(axis=(1, 2, 3))
    views = np.full((len(photos), 2, len(IBUG68)), np.nan, np.complex64)
    offsets = jaw_offsets(np.concatenate(meshes[found][:USUAL_MESHES]), face3d)
    views[found] = [[points_of(mesh, face3d, offsets) for mesh in both] for both in meshes[found]]
    plain, mirrored = views[:, 0], side - 1 - views[:, 1, MIRROR].conj()
    shapes = (plain + mirrored) / 2
    bounds = box_similarities(np.c_[as_pairs(shapes).min(axis=1), as_pairs(shapes).max(axis=1)])
    beliefs = 1 / (1 + (np.abs(plain - mirrored).mean(axis=1) / np.abs(bounds[:, 0]) / DOUBT) ** 4)
    believed = beliefs > LEAST_BELIEF
    mean = mean_shape(shapes[believed], bounds[believed], IBUG68)
    fitter = similarity_fitter(mean)
    usual = to_image((shapes[believed] @ fitter).mean(axis=0, keepdims=True), mean)[0]

    def face(row: int) -> TrainingSample:
        points, unknown = shapes[row] if believed[row] else usual, np.full(len(mean), -1, np.float32)
        similarity = points @ fitter
        bare = TrainingSample(photos[row], None, points, unknown + 1, unknown, similarity, similarity, 0, names[row])
        if not believed[row]:
            return bare
        yaw = (yaw_of(meshes[row, 0]) - yaw_of(meshes[row, 1])) / 2
        return replace(
            bare,
            mask=face_mask(photos[row], labels["people"][row], points, outlines(meshes[row, 0]), similarity[0]),
            mask_weight=float(beliefs[row]),
            label_weights=np.full(len(mean), beliefs[row], np.float32),
            flags=np.where((abs(yaw) > PROFILE) & (mean.real * np.sign(yaw) < -MIDLINE), 0, unknown),
            box=bounds[row],
            emphasis=float(np.abs(to_face(similarity[None], points) - mean).mean()) / USUAL_DEVIATION,
        )

    return [face(row) for row in progress(range(len(photos)), "Making masks")], mean
