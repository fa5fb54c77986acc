"""The detector: a cascade proposes, one network screens and a larger one confirms."""

from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from pathlib import Path

import numpy as np

from gpuforest.backend import Backend, Views
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.geometry import rounded_product
from gpuforest.core.threads import runs_of
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.cascade import TURNED, UPRIGHT, Cascade
from gpuforest.detect.pyramid import LEVELS_PER_OCTAVE, Pyramid, whole_windows
from gpuforest.detect.verifiers import CONFIRM, SCREEN, Verifier
from gpuforest.io.inputs import Images
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED, blaming

MIN_SIZES = (8, 100_000)
ROLLS = ("auto", "all", "upright")
SIZE_TOLERANCE = 0.75  # Of `min_size`: a face of just that size may be measured as smaller.
# All in log-odds, chosen on held-out photos.
SCREEN_THRESHOLD, SECOND_LOOK, FACE_THRESHOLD = -0.6, -1.0, -0.4
CROWD = 2  # With so many plain faces, hidden ones of about their size are worth more time.
CROWD_SIZES = 0.9  # Down to this share of the largest, over their number.
SCREEN_THRESHOLD_IN_CROWDS = -1.75
OVERTURNED_BY = 2.0  # How much more a box must look like a face when it is turned over.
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
        upright = SCREEN.crop.matrix().astype(np.complex128)
        self._both_ways = backend.upload(np.hstack([upright, upright * [[-1], [1]]]))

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

    def overturned(self, views: Views, similarities: Array) -> Array:
        """(F,) bool: which given boxes hold an upside-down face. All is on the device, which is not waited for."""
        xp, both = self.backend.xp, rounded_product(similarities, self._both_ways).reshape(-1, 2)
        twice = Views(xp.concatenate([views.table] * 2, axis=1).reshape(len(both), -1), views.owner)
        upright, turned = self.screen.outputs(twice, both)[:, 0].reshape(-1, 2).T
        return turned > xp.maximum(upright + OVERTURNED_BY, 0)

    def _screened(self, pyramid: Pyramid, images: Sequence[int], min_size: float, turns: range) -> Candidates:
        """A crowd is scanned again between the levels, and more of its candidates go on."""
        found = self.screen(pyramid, self.cascade(pyramid, dict.fromkeys(images, min_size), turns))
        plain = found[found.scores > SURE].distinct(BESIDE)
        counts = np.bincount(plain.image_index, minlength=len(pyramid))
        if counts.max() < CROWD:
            return found[found.scores > SCREEN_THRESHOLD]
        largest = np.zeros(len(pyramid))
        np.maximum.at(largest, plain.image_index, np.abs(plain.similarities[:, 0]))
        wanted = np.maximum(CROWD_SIZES * largest / np.maximum(counts, 1) / min_size, 1)
        levels = np.floor(LEVELS_PER_OCTAVE * np.log2(wanted)) - 0.5
        smallest = np.where(counts >= CROWD, min_size * 2 ** (levels / LEVELS_PER_OCTAVE), np.inf)
        crowds = {image: size for image, size in enumerate(smallest.tolist()) if size < np.inf}
        found = Candidates.join([found, self.screen(pyramid, self.cascade(pyramid, crowds, turns))])
        in_crowd = np.abs(found.similarities[:, 0]) > SIZE_TOLERANCE * smallest[found.image_index]
        return found[found.scores > np.where(in_crowd, SCREEN_THRESHOLD_IN_CROWDS, SCREEN_THRESHOLD)]

    def _search(self, pyramid: Pyramid, images: Sequence[int], min_size: float, turns: range) -> Candidates:
        screened = self._screened(pyramid, images, min_size, turns).distinct(*SAME_GUESS, by_roll=True)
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
