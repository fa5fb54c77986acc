"""Logistic regression, for calibrating a few scores."""

import numpy as np

NEWTON_STEPS = 20


def logistic_regression(features: np.ndarray, labels: np.ndarray, prior: np.ndarray, precision: float) -> np.ndarray:
    """The likeliest weights under a Gaussian about `prior`. Newton's method starts from 0, the greatest curvature."""
    weights = np.zeros(len(prior))
    for _ in range(NEWTON_STEPS):
        probabilities = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        slopes = features.T @ (labels - probabilities) + precision * (prior - weights)
        curvature = features.T * (probabilities * (1 - probabilities)) @ features + precision * np.eye(len(prior))
        weights += np.linalg.solve(curvature, slopes)
    return weights
