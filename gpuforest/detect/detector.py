"""The detector: a cascade proposes, one network screens, a larger one confirms, and a third reviews the doubtful."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from numbers import Real
from pathlib import Path

import numpy as np

from gpuforest.backend import Backend
from gpuforest.core.errors import InputError, ModelFileError
from gpuforest.core.threads import runs_of
from gpuforest.detect.candidates import Candidates, Clash
from gpuforest.detect.cascade import TURNED, UPRIGHT, Cascade
from gpuforest.detect.evidence import COMPANY, FEATURES, NETWORKS, SIZE, weighed
from gpuforest.detect.pyramid import BAND_LIMITS, Pyramid, whole_windows
from gpuforest.detect.verifiers import CONFIRM, REVIEW, SCREEN, Verifier
from gpuforest.io.inputs import Images
from gpuforest.io.model_files import read_model_file
from gpuforest.stages.files import PRETRAINED, blaming

MIN_SIZES = (8, 100_000)
ROLLS = ("auto", "all", "upright")
SIZE_TOLERANCE = 0.75  # Of `min_size`: a face of just that size may be measured as smaller.
LARGE_PHOTO = 1.5  # Its tiny faces reach this many times `min_size`, and so take over half of the search.
# In log-odds of a face, which the stored weights calibrate.
KEPT = -math.log(3)  # A missed face costs as much as three false alarms.
HOPELESS = -3.8  # It is not worth the next network. A lower limit found no more held-out faces.
SURE = 3.0  # An upright face this sure ends the search.
CERTAIN = 6.0  # It needs no review.
CLOSE_CALL, CLOSE_MARGIN = -1.75, 1.75  # Within this range, a second review may change the verdict.
WEAK = 3.0  # For the cascade's score plus the size feature. On held-out photos it costs under 1% of the faces.
UNSEEN = np.float32(-1e3)  # The score of a candidate that was not worth a look.
SAME_GUESS = Clash(0.2, ratio=1.35)  # Another look would see the same.
SAME_FACE = Clash(0.4)  # Cheek to cheek is about 0.7.
ANY_ROLL = SAME_FACE._replace(by_roll=False)
BESIDE = Clash(0.7, spared=1.5)  # Half of a face can pass for another, half hidden one, but not surely.
PART_OF_FACE = BESIDE._replace(spared=-1.0, winner=SURE)  # It has no hope of being spared in the end.
PIXEL_BYTES = 6


class Detector:
    """It may be shared between threads."""

    def __init__(self, backend: Backend, arrays: Mapping[str, np.ndarray]) -> None:
        self.backend, self.cascade = backend, Cascade(backend, arrays)
        self.screen, self.confirm, self.review = (Verifier(backend, each, arrays) for each in (SCREEN, CONFIRM, REVIEW))
        weights = arrays["evidence_weights"].astype(np.float64)  # Of each feature, and of a landmark model's score.
        if weights.shape != (len(FEATURES) + 1,):
            raise ModelFileError(f"the evidence_weights are {weights.shape}; expected {(len(FEATURES) + 1,)}")
        self._weights, self._fit_weight = weights[:-1], float(weights[-1])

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
        """All that a perfect fit would confirm. An unsure face may come with two rolls."""
        return self.weigh(pyramid, min_size, rolls, KEPT - self._fit_weight)[0]

    def weigh(self, pyramid: Pyramid, min_size: float, rolls: str, least: float) -> tuple[Candidates, np.ndarray]:
        """The distinct candidates whose log-odds pass `least`, and their features."""
        images: Sequence[int] = range(len(pyramid))
        found, features = self._search(pyramid, dict.fromkeys(images, min_size), UPRIGHT)
        if rolls == "auto":
            unsure = set(images) - set(found.image_index[found.scores > SURE].tolist())
            images = self._maybe_turned(pyramid, sorted(unsure), min_size)
        if rolls != "upright" and images:
            turned, more = self._search(pyramid, dict.fromkeys(images, min_size), TURNED)
            found, features = Candidates.join([found, turned]), np.concatenate([features, more])
        large = np.abs(found.similarities[:, 0]) >= SIZE_TOLERANCE * min_size
        rows = found.distinct((large & (found.scores > least)).nonzero()[0], SAME_FACE, BESIDE)
        return found[rows], features[rows]

    def confirmed(self, found: Candidates, fit_scores: np.ndarray) -> np.ndarray:
        """The rows to keep, given a landmark model's scores. It makes other mistakes than the detector."""
        found = found.scored(found.scores + self._fit_weight * fit_scores)
        return found.distinct((found.scores > KEPT).nonzero()[0], ANY_ROLL)

    def _maybe_turned(self, pyramid: Pyramid, images: list[int], min_size: float) -> list[int]:
        """Tiny faces are most of a large photo's search. It must first show a turned face that is not tiny."""
        tiny = {image: BAND_LIMITS[0] * math.sqrt(math.prod(pyramid.sizes[image])) for image in images}
        if large := {image: size for image, size in tiny.items() if size > LARGE_PHOTO * min_size}:
            found = self._search(pyramid, large, TURNED)[0]
            return sorted(set(images) - set(large) | set(found.image_index[found.scores > KEPT].tolist()))
        return images

    def _screened(self, pyramid: Pyramid, found: Candidates, areas: np.ndarray, turns: range) -> Candidates:
        """Most candidates barely pass the cascade. Those need company, unless no upright face is plain."""
        screened = Candidates(found.image_index, found.similarities.copy(), np.full(len(found), UNSEEN))
        features = np.empty((len(found), len(FEATURES)))

        def column(index: int) -> np.ndarray:
            features[:, :NETWORKS] = screened.scores[:, None]
            weighed(screened, features, areas, self._weights)
            return features[:, index]

        def screen(rows: np.ndarray) -> None:
            result = self.screen(pyramid, found[rows])
            screened.similarities[rows], screened.scores[rows] = result.similarities, result.scores

        weak = found.scores + column(SIZE) < WEAK
        screen(~weak)
        company = column(COMPANY) > 0
        no_plain_face = np.bincount(found.image_index, company, len(areas)) == 0
        screen(weak & (company | (no_plain_face[found.image_index] & (turns == UPRIGHT))))
        return screened

    def _hopeful(
        self, found: Candidates, features: np.ndarray, network: int, areas: np.ndarray
    ) -> tuple[Candidates, np.ndarray]:
        """Those worth the next network, from this one's scores, which stand in for the later ones'."""
        features[:, network:NETWORKS] = found.scores[:, None]
        found = weighed(found, features, areas, self._weights)
        rows = found.distinct((found.scores > HOPELESS).nonzero()[0], SAME_GUESS, PART_OF_FACE)
        return found[rows], features[rows]

    def _search(self, pyramid: Pyramid, smallest: Mapping[int, float], turns: range) -> tuple[Candidates, np.ndarray]:
        areas = np.array([height * width for height, width in pyramid.sizes])
        found = self._screened(pyramid, self.cascade(pyramid, smallest, turns), areas, turns)
        found, features = self._hopeful(found, np.empty((len(found), len(FEATURES))), 0, areas)
        found, features = self._hopeful(self.confirm(pyramid, found), features, 1, areas)
        if len(unsure := (found.scores < CERTAIN).nonzero()[0]):
            reviewed = self.review(pyramid, found[unsure], mirrored=True)
            found.similarities[unsure], features[unsure, NETWORKS - 1] = reviewed.similarities, reviewed.scores
            found = weighed(found, features, areas, self._weights)
        if len(close := (np.abs(found.scores - CLOSE_CALL) < CLOSE_MARGIN).nonzero()[0]):
            features[close, NETWORKS - 1] += self.review(pyramid, found[close]).scores
            features[close, NETWORKS - 1] /= 2
            found = weighed(found, features, areas, self._weights)
        return found, features


def read_detector(path: Path, backend: Backend) -> Detector:
    with blaming(path):
        return checked_detector(read_model_file(path)[1], backend)


def checked_detector(arrays: Mapping[str, np.ndarray], backend: Backend) -> Detector:
    with backend.active():
        detector = Detector(backend, arrays)
        # The cascade has checked all that a kernel indexes with. This finds layers that do not fit together.
        dot = Pyramid.of(backend, [np.zeros((1, 1, 3), np.uint8)])
        for verifier in (detector.screen, detector.confirm, detector.review):
            verifier(dot, Candidates(np.zeros(1, np.int64), np.ones((1, 2), np.complex64), np.zeros(1, np.float32)))
    return detector


@cache
def bundled_detector(backend: Backend) -> Detector:
    return read_detector(PRETRAINED / "detector.npz", backend)
