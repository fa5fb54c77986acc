"""The detector: a cascade proposes, one network screens and a larger one confirms."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from numbers import Real
from pathlib import Path

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import similarity_boxes
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import Cascade
from gpuforest.detect.pyramid import Pyramid, whole_window
from gpuforest.detect.verifiers import CONFIRM, SCREEN, Verifier
from gpuforest.io.inputs import Images
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED, blaming

MIN_SIZES = (8, 100_000)
SIZE_TOLERANCE = 0.75  # Of `min_size`: a face of just that size may be measured as smaller.
SCREEN_THRESHOLD, FACE_THRESHOLD = -1.0, 1.2  # Log-odds. The second gives about one false alarm in 100 held-out scenes.
SCREEN_SHARE = 0.3  # Of a face's score. The two networks seldom make the same mistake.
SAME_GUESS = (0.15, 1.3)  # The distance and the ratio of sizes within which a second look would see the same.
SAME_FACE = 0.4  # Centres this near, in widths of the larger face. Cheek to cheek is about 0.7.
BESIDE, SURE_BESIDE = 0.7, 4.0  # Half of a face can pass for another, half hidden one, but not surely.
PIXEL_BYTES = 6


class Detector:
    """It may be shared between threads."""

    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        self.backend, self.cascade = backend, Cascade(backend, arrays)
        self.screen, self.confirm = (Verifier(backend, architecture, arrays) for architecture in (SCREEN, CONFIRM))

    def __call__(self, images: Images, min_size: float) -> tuple[Array, Array]:
        """(F,) int64 image indices and (F, 4) float32 boxes, by image and then from the surest down."""
        if not isinstance(min_size, Real) or not MIN_SIZES[0] <= min_size <= MIN_SIZES[1]:
            raise InputError(
                f"the smallest face must be from {MIN_SIZES[0]} to {MIN_SIZES[1]:,} pixels wide, not {min_size!r}"
            )

        def search(lot: tuple[tuple[int, int], np.ndarray]) -> Candidates:
            size, indices = lot
            views = images.views(images.hold(indices), images.hold(np.tile(whole_window(*size), (len(indices), 1))))
            found = self.find(Pyramid(self.backend, views, *size), float(min_size))
            return replace(found, image_index=indices[found.image_index])

        lots = []
        for size, indices in images.distinct_sizes().items():
            each = max(self.backend.work_bytes // (PIXEL_BYTES * size[0] * size[1]), 1)
            lots += [(size, indices[start : start + each]) for start in range(0, len(indices), each)]
        with self.backend.active():
            found = Candidates.join(self.backend.map(search, lots)).ranked()
            return images.hold(found.image_index), images.hold(similarity_boxes(found.similarities))

    def find(self, pyramid: Pyramid, min_size: float, floor: float = FACE_THRESHOLD) -> Candidates:
        screened = self.screen(pyramid, self.cascade(pyramid, min_size))
        screened = screened[screened.scores > SCREEN_THRESHOLD].distinct(*SAME_GUESS)
        found = self.confirm(pyramid, screened)
        found = replace(found, scores=SCREEN_SHARE * screened.scores + (1 - SCREEN_SHARE) * found.scores)
        found = found[found.scores > floor].distinct(SAME_FACE).distinct(BESIDE, sure=SURE_BESIDE)
        return found[np.abs(found.similarities[:, 0]) >= SIZE_TOLERANCE * min_size]


def read_detector(path: Path, backend: Backend) -> Detector:
    with blaming(path), backend.active():
        detector = Detector(backend, read_model_file(path)[1])
        # The cascade has checked all that a kernel indexes with. This finds layers that do not fit together.
        dot = Pyramid(backend, backend.view_images([np.zeros((1, 1, 3), np.uint8)], whole_window(1, 1)[None]), 1, 1)
        for verifier in (detector.screen, detector.confirm):
            verifier(dot, Candidates(np.zeros(1, np.int64), np.ones((1, 2), np.complex64), np.zeros(1, np.float32)))
    return detector


@cache
def bundled_detector(backend: Backend) -> Detector:
    return read_detector(PRETRAINED / "detector.npz", backend)
