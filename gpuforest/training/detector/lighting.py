"""Harsher light and poorer cameras than the landmark models meet: a face that is not found is lost without a word."""

import cv2
import numpy as np

from gpuforest.training.occluders import Random

LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255
JPEG_SHARE = 0.25
LEAST_CONTRAST = 3  # A deviation, in levels.
GRID = 32  # Light is drawn on a grid of this many cells a side.


def relight(image: np.ndarray, head: np.ndarray, random: Random) -> np.ndarray:
    """An (S, S, 3) picture in other light, and perhaps compressed.

    What lies at the (2,) similarity `head` can still be made out: faces beyond hope would only teach false alarms.
    """
    kind = random.random()
    if kind < 0.14 and _tones_at(image, head)[0] > 60:
        light = _backlight(head / len(image) * GRID, random) if kind < 0.06 else _shadows(random)
        light = cv2.resize(light.astype(np.float32), image.shape[:2])
        image = cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    elif kind > 0.96:
        image = _shaken(image, random)
    (mean, contrast), kind, gain, lift, gamma = _tones_at(image, head), random.random(), 1.0, 0.0, 1.0
    if kind < 0.12:  # Two to seven stops under, or haze.
        gain = min(max(2 ** (-random.uniform(2, 7) / 2.2), LEAST_CONTRAST / contrast), 1)
        lift = random.uniform(0, 255 * (1 - gain)) * (kind < 0.03)
    elif kind < 0.17:  # Burnt out.
        gain = max(min(random.uniform(1.3, 2.1), 225 / mean), 1)
    elif kind < 0.23:
        gamma = np.exp(random.uniform(-0.9, 0.8 * (mean > 80)))
    tint = random.uniform(0.35, 1.2, 3) if random.random() < 0.06 and gain == 1 else np.ones(3)
    tones = 255 * LEVELS**gamma * gain * tint + lift
    image = cv2.LUT(image, np.clip(tones + 0.5, 0, 255).astype(np.uint8)[None])
    if kind < 0.12 or kind > 0.97:
        noise = random.uniform(0.05, 0.5) * min(contrast * gain, 25) * min(abs(head[0]) / 40, 1)
        image = cv2.add(image, random.standard_normal(image.shape, np.float32) * np.float32(noise), dtype=cv2.CV_8U)
    if random.random() < JPEG_SHARE and contrast * gain > 3 * LEAST_CONTRAST:
        _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 92))])
        image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return image


def _tones_at(image: np.ndarray, head: np.ndarray) -> tuple[float, float]:
    """The mean and the deviation in its middle."""
    side = int(0.7 * abs(head[0])) + 2
    mean, deviation = cv2.meanStdDev(cv2.getRectSubPix(image, (side, side), (float(head[1].real), float(head[1].imag))))
    return float(mean.mean()) + 1e-3, float(deviation.mean()) + 1e-3


def _backlight(head: np.ndarray, random: Random) -> np.ndarray:
    light = np.full((GRID, GRID), random.uniform(1, 2.5), np.float32)
    size, (x, y), dark = abs(head[0]), (head[1].real, head[1].imag), random.uniform(0.15, 0.55)
    axes = (size * random.uniform([1.1, 1.5], [1.8, 2.2])).tolist()
    cv2.ellipse(light, ((x, y - 0.1 * size), axes, 0), dark, -1)
    cv2.ellipse(light, ((x, y + 1.4 * size), (2.5 * size, 1.8 * size), 0), dark, -1)
    return cv2.GaussianBlur(light, (0, 0), random.uniform(0.3, 1.5))


def _shadows(random: Random) -> np.ndarray:
    """Light from one side, or through blinds or leaves."""
    steps, angle, kind = np.linspace(-1, 1, GRID), random.uniform(0, 2 * np.pi), random.random()
    along = steps * np.cos(angle) + steps[:, None] * np.sin(angle) + random.normal(0, 0.12)
    if kind < 0.6:
        lit = along * np.exp(random.uniform(0.7, 3.5))
    elif kind < 0.75:
        lit = 3 * np.sin(along * random.uniform(6, 22))
    else:
        lit = 4 * cv2.resize(random.normal(size=(8, 8)), (GRID, GRID), interpolation=cv2.INTER_CUBIC)
    dark, bright = random.uniform(0.15 if kind < 0.6 else 0.35, 0.6), random.uniform(1, 1.4)
    return dark + (bright - dark) * (0.5 + 0.5 * np.tanh(lit))


def _shaken(image: np.ndarray, random: Random) -> np.ndarray:
    streak = np.zeros((7, 7), np.float32)
    x, y = random.integers(-3, 4, 2).tolist()
    cv2.line(streak, (3 - x, 3 - y), (3 + x, 3 + y), 1)
    return cv2.filter2D(image, -1, streak / streak.sum())
