"""What drawn things are filled with: parts of photos, cloth, hair and shaded skin. All are (S, S, 3) uint8."""

from collections.abc import Sequence

import cv2
import numpy as np

from gpuforest.training.occluders import Random

# Black, dark brown, brown, red, blond and grey, and how common each is.
HAIR_COLOURS = np.array([[24, 22, 24], [58, 42, 34], [108, 76, 52], [140, 72, 40], [205, 172, 122], [175, 172, 168]])
HAIR_SHARES = np.array([0.5, 0.4, 0.3, 0.06, 0.25, 0.1])


def noise(size: int, cells: int, random: Random) -> np.ndarray:
    """(S, S) float32 of about unit spread, smooth within a cell."""
    return cv2.resize(random.standard_normal((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def lit(colour: np.ndarray, light: np.ndarray) -> np.ndarray:
    """One colour under (S, S) float32 light."""
    return cv2.convertScaleAbs(cv2.merge([np.maximum(light, 0) * np.float32(level) for level in colour]))


def blended(under: np.ndarray, over: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    alpha = np.clip(alpha, 0, 1, dtype=np.float32)
    return cv2.blendLinear(over, under, alpha, 1 - alpha)


def strands(size: int, random: Random) -> np.ndarray:
    """(S, S) float32 of about unit spread: hairs and locks that fall from a parting, straight, wavy or curled."""
    down, across = np.indices((size, size), np.float32) / size
    curl = noise(size, int(random.choice([4, 7, 14, 30])), random) * np.float32(random.uniform(0.004, 0.035))
    across = (across - random.uniform(0.2, 0.8)) / (0.5 + 0.6 * np.sqrt(down)) + curl
    hairs, locks = (random.standard_normal((8, count), np.float32) for count in (256, 48))
    flat = cv2.resize(hairs, (512, 64)) + cv2.resize(locks, (512, 64))
    return cv2.remap(flat, across * 200 + 256, down * 63, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def hair_colour(random: Random) -> np.ndarray:
    return random.dirichlet(HAIR_SHARES / 2) @ HAIR_COLOURS


def hair(grain: np.ndarray, colour: np.ndarray, random: Random) -> np.ndarray:
    """`grain` is from `strands`."""
    contrast = np.float32(random.uniform(0.08, 0.3) + 4 / (colour.mean() + 20))
    return lit(colour, np.exp(contrast * grain + 0.22 * noise(len(grain), 5, random)))


def part_of(photos: Sequence[np.ndarray], size: int, random: Random) -> np.ndarray:
    """A square of one of the photos, at any zoom."""
    photo = photos[int(random.integers(len(photos)))]
    side = max(int(min(photo.shape[:2]) * np.exp(random.uniform(-2, 0))), 1)
    y, x = random.integers(np.array(photo.shape[:2]) - side + 1)
    part = cv2.resize(photo[y : y + side, x : x + side], (size, size))
    part = part if random.random() < 0.6 else part.take(random.permutation(3), axis=2)
    return np.ascontiguousarray(np.rot90(part, int(random.integers(4))))


def cloth(photos: Sequence[np.ndarray], size: int, random: Random) -> np.ndarray:
    """Plain, striped or printed, with folds."""
    colour = np.clip(255 * random.beta(0.7, 0.9) + random.normal(0, random.choice([5, 50]), 3), 8, 255)
    folds = 1 + np.float32(random.uniform(0.03, 0.2)) * (np.abs(noise(size, 6, random)) + noise(size, 3, random) - 0.8)
    kind = random.random()
    if kind < 0.2:
        along = np.tensordot(random.normal(0, 40 / size, 2), np.indices((size, size)), 1) + noise(size, 4, random)
        folds *= 1 - random.uniform(0.1, 0.8) * (np.sin(along) > random.uniform(-0.5, 0.8))
    plain = lit(colour, folds)
    return cv2.addWeighted(plain, 0.4, part_of(photos, size, random), 0.6, 0) if kind > 0.7 else plain
