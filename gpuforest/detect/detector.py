"""The detector: a cascade proposes, one network screens and a larger one confirms."""

from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from pathlib import Path

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.errors import InputError
from gpuforest.core.threads import runs_of
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import TURNED, UPRIGHT, Cascade
from gpuforest.detect.pyramid import Pyramid, whole_windows
from gpuforest.detect.verifiers import CONFIRM, SCREEN, Verifier
from gpuforest.io.inputs import Images
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED, blaming

MIN_SIZES = (8, 100_000)
ROLLS = ("auto", "all", "upright")
SIZE_TOLERANCE = 0.75  # Of `min_size`: a face of just that size may be measured as smaller.
# All in log-odds, chosen on held-out photos.
SCREEN_THRESHOLD, SECOND_LOOK, FACE_THRESHOLD = -0.6, -1.0, -0.4
CROWD, SCREEN_THRESHOLD_IN_CROWDS = 2, -1.75  # With so many plain faces, hidden ones are worth more time.
SURE = 3.0  # An upright face this sure ends the search, and a turned one shows that its photo is turned.
CERTAIN = 5.0  # It needs no second look.
COMPANY = 0.9  # A photo with one face is likely to have more.
TURNED_DOUBT = 1.8  # Few photos are turned, and three more searches make more false alarms.
FIT_WEIGHT, KEPT = 2.0, 2.1  # What a model's score of 1 adds, and what the sum must reach.
# Small windows are far more numerous than small faces. Sizes are shares of the image's.
SIZE_WEIGHT, USUAL_SIZE, SIZE_LIMITS = 1.0, 0.1, (0.015, 0.6)
SCREEN_SHARE = 0.3  # Of a face's score. The two networks seldom make the same mistake.
SAME_GUESS = (0.2, 1.35)  # The distance and the ratio of sizes within which another look would see the same.
SAME_FACE = 0.4  # Centres this near, in widths of the larger face. Cheek to cheek is about 0.7.
BESIDE, SURE_BESIDE = 0.7, 3.0  # Half of a face can pass for another, half hidden one, but not surely.
PIXEL_BYTES = 6


class Detector:
    """It may be shared between threads."""

    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        self.backend, self.cascade = backend, Cascade(backend, arrays)
        self.screen, self.confirm = (Verifier(backend, architecture, arrays) for architecture in (SCREEN, CONFIRM))

    def __call__(self, images: Images, min_size: float, rolls: str = "auto") -> Candidates:
        """The faces, by image and then from the surest down."""
        if not isinstance(min_size, Real) or not MIN_SIZES[0] <= min_size <= MIN_SIZES[1]:
            raise InputError(
                f"the smallest face must be from {MIN_SIZES[0]} to {MIN_SIZES[1]:,} pixels wide, not {min_size!r}"
            )
        if not isinstance(rolls, str) or rolls not in ROLLS:
            raise InputError(f"rolls must be 'auto', 'all' or 'upright', not {rolls!r}")
        sizes = [images[index].shape[:2] for index in range(len(images))]

        def search(lot: slice) -> Candidates:
            views = images.views(images.hold(np.arange(lot.start, lot.stop)), images.hold(whole_windows(sizes[lot])))
            found = self.find(Pyramid(self.backend, views, sizes[lot]), float(min_size), rolls)
            return Candidates(found.image_index + lot.start, found.similarities, found.scores)

        lots = runs_of([PIXEL_BYTES * height * width for height, width in sizes], self.backend.work_bytes)
        with self.backend.active():
            return Candidates.join(self.backend.map(search, lots))

    def find(self, pyramid: Pyramid, min_size: float, rolls: str = "auto") -> Candidates:
        """An unsure face may come with two rolls, between which `confirmed` chooses."""
        images: Sequence[int] = range(len(pyramid))
        found = self._search(pyramid, images, min_size, UPRIGHT)
        if rolls == "auto":
            images = sorted(set(images) - set(found.image_index[found.scores > SURE].tolist()))
        found = _in_company(found, 0)
        if rolls != "upright" and images:
            turned = self._search(pyramid, images, min_size, TURNED)
            found = Candidates.join([found, _in_company(turned, -TURNED_DOUBT)])
        large = np.abs(found.similarities[:, 0]) >= SIZE_TOLERANCE * min_size
        found = found[(found.scores > FACE_THRESHOLD) & large]
        found = found.distinct(SAME_FACE, by_roll=True)
        return found.distinct(BESIDE, sure=SURE_BESIDE, by_roll=True)

    def _search(self, pyramid: Pyramid, images: Sequence[int], min_size: float, turns: range) -> Candidates:
        screened = self.screen(pyramid, self.cascade(pyramid, dict.fromkeys(images, min_size), turns))
        plain = screened[screened.scores > SURE].distinct(BESIDE)
        crowded = np.bincount(plain.image_index, minlength=len(pyramid)) >= CROWD
        least = np.where(crowded, SCREEN_THRESHOLD_IN_CROWDS, SCREEN_THRESHOLD)[screened.image_index]
        screened = screened[screened.scores > least].distinct(*SAME_GUESS, by_roll=True)
        first = self.confirm(pyramid, screened)
        first = first.scored(SCREEN_SHARE * screened.scores + (1 - SCREEN_SHARE) * first.scores)
        first = first[first.scores > SECOND_LOOK].distinct(*SAME_GUESS, by_roll=True)
        found = first
        if not (certain := first.scores > CERTAIN).all():
            second = self.confirm(pyramid, first[~certain], mirrored=True)
            found = Candidates.join([first[certain], second.scored((first.scores[~certain] + second.scores) / 2)])
        sizes = np.abs(found.similarities[:, 0]) / np.sqrt(np.prod(pyramid.sizes, axis=1))[found.image_index]
        return found.scored(
            found.scores + SIZE_WEIGHT * np.log(sizes.clip(*SIZE_LIMITS) / USUAL_SIZE).astype(np.float32)
        )


def confirmed(found: Candidates, fit_scores: np.ndarray) -> np.ndarray:
    """The rows of the detector's faces to keep, given a landmark model's scores. The two make different mistakes."""
    found = found.scored(found.scores + FIT_WEIGHT * fit_scores)
    rows = np.flatnonzero(found.scores > KEPT)
    return rows[found[rows].distinct_rows(SAME_FACE)]


def _in_company(found: Candidates, alone: float) -> Candidates:
    """A face counts for more where a sure one shares its image and quarter turn. The others get `alone`."""
    groups = 4 * found.image_index + np.rint(np.angle(found.similarities[:, 0]) / (np.pi / 2)).astype(np.int64) % 4
    accompanied = np.bincount(groups, found.scores > SURE)[groups] > 0
    return found.scored(found.scores + np.where(accompanied, np.float32(COMPANY), np.float32(alone)))


def read_detector(path: Path, backend: Backend) -> Detector:
    with blaming(path), backend.active():
        detector = Detector(backend, read_model_file(path)[1])
        # The cascade has checked all that a kernel indexes with. This finds layers that do not fit together.
        dot = Pyramid.of(backend, [np.zeros((1, 1, 3), np.uint8)])
        for verifier in (detector.screen, detector.confirm):
            verifier(dot, Candidates(np.zeros(1, np.int64), np.ones((1, 2), np.complex64), np.zeros(1, np.float32)))
    return detector


@cache
def bundled_detector(backend: Backend) -> Detector:
    return read_detector(PRETRAINED / "detector.npz", backend)
