"""Training the face detector."""

STEPS = ("trees", "rejection_thresholds", "screen", "confirm", "review", "pruning", "calibration")
