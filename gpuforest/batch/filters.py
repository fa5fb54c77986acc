"""Which faces are good enough to crop, and what is wrong with the others."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import cv2
import numpy as np

from gpuforest.batch.products import require_masks, require_pose
from gpuforest.core.errors import InputError
from gpuforest.core.parts import opening_rows
from gpuforest.core.schemes import Scheme
from gpuforest.io.results.csv import ANGLES
from gpuforest.io.results.jsonl import Record

EYES = ("left_eye", "right_eye")
NOISE_BLUR, TEST_BLUR = 0.7, 2.0  # In pixels of the crop.
FEATURES_MARGIN = 0.25
Faults = dict[str, str]


@dataclass(frozen=True)
class Filters:
    """Each is named after its option, and None sets no limit. They judge the rounded figures that the table shows."""

    min_size: int | None = None
    min_score: float | None = None
    max_covered: float | None = None
    min_visible: Mapping[str, float] = field(default_factory=dict)
    max_yaw: float | None = None
    max_pitch: float | None = None
    max_roll: float | None = None
    min_eye_openness: float | None = None
    min_sharpness: float | None = None
    max_faces: int | None = None

    @property
    def settings(self) -> dict[str, Any]:
        settings = {f"--{each.name.replace('_', '-')}": getattr(self, each.name) for each in fields(self)}
        return settings | {"--min-visible": dict(sorted(self.min_visible.items()))}

    def check(self, scheme: Scheme, has_masks: bool) -> None:
        given = {option for option, value in self.settings.items() if value not in (None, {})}
        for option in sorted(given & {"--max-covered", "--min-visible"}):
            require_masks(option, has_masks)
        for option in sorted(given & {f"--max-{angle}" for angle in ANGLES}):
            require_pose(option, scheme)
        if unknown := sorted(self.min_visible.keys() - scheme.regions.keys()):
            known = ", ".join(scheme.regions) or "none"
            raise InputError(f"--min-visible: the model has no region {unknown[0]!r}; it has {known}")
        if self.min_eye_openness is not None and not set(EYES) <= opening_rows(scheme).keys():
            raise InputError("--min-eye-openness needs a model whose points trace the eyelids, such as the default one")

    def faults(self, face: Record) -> Faults:
        """By the name of each measure that falls short. Sharpness and `max_faces` are judged apart."""
        return dict(self._faults(face))

    def _faults(self, face: Record) -> Iterator[tuple[str, str]]:
        yield from outside("size", face["size"], self.min_size)
        yield from outside("score", face["score"], self.min_score)
        yield from outside("covered", face.get("covered"), most=self.max_covered)
        for region, least in sorted(self.min_visible.items()):
            yield from outside(f"{region}_least_visibility", face["least_visibility"][region], least)
        limits = (self.max_yaw, self.max_pitch, self.max_roll)
        for name, angle, most in zip(ANGLES, face.get("head_pose", ()), limits, strict=False):
            yield from outside(name, angle, None if most is None else -most, most)
        for eye in EYES:
            yield from outside(f"{eye}_openness", face["openness"].get(eye), self.min_eye_openness)


def outside(name: str, value: Any, least: float | None = None, most: float | None = None) -> Iterator[tuple[str, str]]:
    """The name with its fault, if the value is not within the limits. A float32 0.9 is not under 0.9."""
    if least is None and most is None:
        return
    if math.isnan(value):
        yield name, "is unknown, as it is hidden"
    elif least is not None and np.float32(value) < np.float32(least):
        yield name, f"{value:g} is under {least:g}"
    elif most is not None and np.float32(value) > np.float32(most):
        yield name, f"{value:g} is over {most:g}"


def sharpness(crop: np.ndarray, five: np.ndarray) -> float:
    """The share of the contrast between neighbouring pixels that a blur takes away, around (5, 2) eyes, nose and mouth.

    As a ratio it does not depend on exposure. A slight blur comes first, so that noise counts for little. It is the
    lesser of the shares across and down, since motion blurs in one direction.
    """
    low, high = five.min(axis=0), five.max(axis=0)
    margin = FEATURES_MARGIN * (high - low).max()
    (left, top), (right, bottom) = np.nan_to_num([low - margin, high + margin]).clip(0, len(crop) - 1).astype(int)
    grey = cv2.cvtColor(crop[top : bottom + 1, left : right + 1].astype(np.float32), cv2.COLOR_RGB2GRAY)
    fine, coarse = (_gradient_energies(cv2.GaussianBlur(grey, (0, 0), sigma)) for sigma in (NOISE_BLUR, TEST_BLUR))
    return max(1 - math.sqrt((coarse / fine).max()), 0.0) if fine.min() > 1e-3 else 0.0


def _gradient_energies(grey: np.ndarray) -> np.ndarray:
    return np.array([cv2.norm(np.diff(grey, axis=axis), cv2.NORM_L2SQR) for axis in (0, 1)]) / grey.size
