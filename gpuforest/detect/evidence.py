"""What speaks for and against a candidate: the networks' scores, its size and roll, and the faces around it.

A weighted sum of these features is the log-odds of a face. The weights are fitted on held-out photos.
"""

import math

import numpy as np

from gpuforest.backend.cpu.compiling import kernel
from gpuforest.detect.candidates import Candidates

FEATURES = ("screen", "confirm", "review", "size", "company", "turned", "bias")
SIZE, COMPANY, TURNED, BIAS = range(3, len(FEATURES))
NETWORKS = SIZE
# Small windows are far more numerous than small faces. Sizes are shares of the root of the image's area.
USUAL_SHARE, LEAST_SHARE, GREATEST_SHARE = 0.1, 0.015, 0.6
PLAIN = 3.0  # The networks' mean and the size feature add up to more than this for a face that is beyond doubt.
BINS_PER_OCTAVE, BINS = 4, 63  # Of sizes from 1 px up, as the bits of a word.
LIKE_BINS = 2  # The faces of one photo are mostly within so many bins of each other.


def weighed(found: Candidates, features: np.ndarray, areas: np.ndarray, weights: np.ndarray) -> Candidates:
    """The candidates with their log-odds. `features` has the networks' scores, and gets its other columns here.

    A candidate has company where a plain face, which may be itself, shares its image, quarter turn and size.
    It counts as turned only without company, since few photos are turned and they have three times the windows.
    """
    log_odds, plain = np.empty(len(found), np.float32), np.zeros((len(areas), 4), np.int64)
    _weigh(found.image_index, found.similarities, areas, weights, plain, features, log_odds)
    return found.scored(log_odds)


@kernel
def _weigh(
    images: np.ndarray,
    similarities: np.ndarray,
    areas: np.ndarray,
    weights: np.ndarray,
    plain: np.ndarray,
    features: np.ndarray,
    log_odds: np.ndarray,
) -> None:
    """The first pass marks the sizes of the plain faces, for each image and turn, and the second reads them."""
    for marking in (True, False):
        for row in range(len(images)):
            image, step, own = images[row], similarities[row, 0], features[row]
            upright = abs(step.real) >= abs(step.imag)
            turn = 2 * (step.real < 0) if upright else 1 + 2 * (step.imag < 0)
            size_bin = int(min(max(BINS_PER_OCTAVE * math.log2(abs(step)), LIKE_BINS), BINS - 1 - LIKE_BINS))
            if marking:
                share = min(max(abs(step) / math.sqrt(areas[image]), LEAST_SHARE), GREATEST_SHARE)
                own[SIZE] = math.log(share / USUAL_SHARE)
                if (own[0] + own[1] + own[2]) / NETWORKS + own[SIZE] > PLAIN:
                    plain[image, turn] |= ((2 << 2 * LIKE_BINS) - 1) << (size_bin - LIKE_BINS)
                continue
            own[COMPANY] = plain[image, turn] >> size_bin & 1
            own[TURNED], own[BIAS], total = turn > 0 and not own[COMPANY], 1, 0.0
            for column in range(len(weights)):
                total += weights[column] * own[column]
            log_odds[row] = total
