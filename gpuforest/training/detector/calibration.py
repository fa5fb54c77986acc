"""Fitting the weights that turn a candidate's evidence into the log-odds of a face, on held-out photos alone."""

import logging
from collections.abc import Sequence

import numpy as np

from gpuforest.detect import Detector
from gpuforest.detect.detector import ANY_ROLL
from gpuforest.detect.evidence import FEATURES
from gpuforest.model import Model
from gpuforest.training.detector.validation import HeldOutSet
from gpuforest.training.job import Arrays
from gpuforest.training.logistic import logistic_regression

logger = logging.getLogger(__name__)

# Of each feature, and of the model's score. They gather the candidates, and stand where those say little.
FIRST_WEIGHTS = np.array([0.5, 0.5, 0.5, 1, 1, -2, -3, 1.5])
STIFFNESS = 4.0  # The precision of a Gaussian prior about them.
LEAST_GATHERED = -4.0


def calibrate(arrays: Arrays, model: Model, sets: Sequence[HeldOutSet]) -> Arrays:
    detector, features, labels = Detector(model.backend, arrays | {"evidence_weights": FIRST_WEIGHTS}), [], []
    for held in sets:
        found, own = detector.weigh(held.pyramid(detector), held.min_size, "auto", LEAST_GATHERED)
        rows = found.distinct(np.arange(len(found)), ANY_ROLL)
        hits, false = held.outcomes(found[rows])
        features.append(np.c_[own[rows], held.fit_scores(model, found[rows])][hits | false])
        labels.append(hits[hits | false])
    weights = logistic_regression(np.concatenate(features), np.concatenate(labels), FIRST_WEIGHTS, STIFFNESS)
    logger.info("Weights: %s", dict(zip((*FEATURES, "fit"), weights.round(2).tolist(), strict=True)))
    return {"evidence_weights": weights.astype(np.float32)}
