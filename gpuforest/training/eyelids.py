"""Shutting the eyes of training faces. Few photos catch a blink, and a model that sees few draws them half open."""

import cv2
import numpy as np

from gpuforest.core.schemes import Scheme

FEWEST_POINTS = 4  # Two corners and two lids.
LID_REACH = 0.8  # The skin that stretches to cover the eye, in half widths of the eye.
SHUT_BELOW = 0.17  # Height over width.


def eyes_of(scheme: Scheme) -> list[list[int]]:
    """The points of each eye whose lids the scheme traces."""
    eyes = (scheme.regions.get(name, ()) for name in ("left_eye", "right_eye"))
    return [list(eye) for eye in eyes if len(eye) >= FEWEST_POINTS]


def _axis(eye: np.ndarray, step: complex) -> tuple[complex, complex]:
    """The middle of the eye's corners, and the way from there to the right one. `step` is the face's x axis."""
    along = (eye / step).real
    left, right = complex(eye[along.argmin()]), complex(eye[along.argmax()])
    return (left + right) / 2, (right - left) / 2


def is_shut(eye: np.ndarray, step: complex, below: float = SHUT_BELOW) -> bool:
    centre, half = _axis(eye, step)
    return half != 0 and bool(np.ptp(((eye - centre) / half).imag) < 2 * below)


def shut(image: np.ndarray, eye: np.ndarray, step: complex, share: float) -> np.ndarray:
    """Draw the upper lid down by `share`, under 1, of the opening. It changes the image, and gives the new points."""
    centre, half = _axis(eye, step)
    reach = 1.6 * abs(half)
    x0, y0 = (max(int(part - reach), 0) for part in (centre.real, centre.imag))
    x1, y1 = (min(int(part + reach) + 1, len(image)) for part in (centre.real, centre.imag))
    if abs(half) < 1 or x0 >= x1 or y0 >= y1:
        return eye
    points = (eye - centre) / half
    # Each lid is taken as a parabola through the corners.
    heights = points.imag / np.maximum(1 - points.real**2, 0.5)
    pixels = (np.arange(x0, x1) + 1j * np.arange(y0, y1)[:, None] - centre) / half
    arch, y = np.maximum(1 - pixels.real**2, 0), pixels.imag
    upper, lower = heights.min() * arch, heights.max() * arch
    lid, fixed = upper + share * (lower - upper), upper - LID_REACH
    skin, ball = fixed + (y - fixed) * LID_REACH / (lid - fixed), upper + (y - lid) / (1 - share)
    sources = (pixels.real + 1j * np.where((y < fixed) | (y > lower), y, np.where(y < lid, skin, ball))) * half + centre
    across, down = sources.real.astype(np.float32), sources.imag.astype(np.float32)
    image[y0:y1, x0:x1] = cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    gaps = np.maximum(heights.max() * (1 - points.real**2) - points.imag, 0)
    return eye + 1j * half * share * gaps
