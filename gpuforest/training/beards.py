"""Drawing beards on training faces. A model that sees many pasted masks and few full beards takes one for the other."""

import cv2
import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import Crop
from gpuforest.core.schemes import Scheme
from gpuforest.training.occluders import Occluder, Random, premultiplied
from gpuforest.training.shapes import draw_outline

BEARD = Crop(112, 66, -0.2)
# White, grey, black, brown and red.
HAIR_COLOURS = np.array([[225, 220, 212], [150, 146, 142], [32, 28, 28], [72, 52, 40], [135, 80, 48]])
FEWEST_JAW_POINTS = 7


def traces_lower_face(scheme: Scheme) -> bool:
    return len(scheme.regions.get("jaw", ())) >= FEWEST_JAW_POINTS and {"nose", "mouth"} <= set(scheme.regions)


def _strands(random: Random) -> np.ndarray:
    """(S, S) float32 noise of unit spread, in tufts and finer hairs that fan out downward."""
    size = BEARD.size
    grains = (random.standard_normal((size // tall, size // wide), np.float32) for tall, wide in ((7, 1), (16, 5)))
    hairs, tufts = (cv2.resize(grain, (size, size), interpolation=cv2.INTER_CUBIC) for grain in grains)
    down, across = np.indices((size, size), np.float32)
    waves = cv2.resize(random.standard_normal((9, 9), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)
    across = (across - size / 2) * (1.4 - 0.6 * down / size) + size / 2 + random.uniform(0.5, 4) * waves
    return cv2.remap(0.9 * hairs + 0.6 * tufts, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def draw_beard(shape: np.ndarray, scheme: Scheme, random: Random) -> Occluder:
    """A full beard and moustache for a face whose points, in face units, are `shape`."""
    jaw, nose, mouth = (shape[list(scheme.regions[name])] for name in ("jaw", "nose", "mouth"))
    nostrils, lips = nose[nose.imag.argmax()], mouth.mean()
    lower = jaw[jaw.imag > min(nostrils.imag - random.uniform(0, 0.2), jaw.imag.max() - 0.1)]
    hanging = lower + 1j * random.uniform(0, 0.7) * (lower.imag - lower.imag.min())
    hair = draw_outline(BEARD.to_pixels(np.r_[1.03 * lower, hanging, mouth]), BEARD.size)

    def ellipse(centre: complex, width: float, height: float, level: int) -> None:
        middle = as_pairs(BEARD.to_pixels(np.array([centre], np.complex64)))[0].tolist()
        cv2.ellipse(hair, (middle, (width * BEARD.face, height * BEARD.face), 0), level, -1)

    width = np.ptp(mouth.real)
    ellipse(nostrils - 0.25j, random.uniform(0.85, 1.05) * np.ptp(jaw.real), random.uniform(0.5, 0.75), 0)  # Cheeks.
    ellipse(0.5 * (nostrils + lips) + 0.035j, random.uniform(1.1, 1.6) * width, 0.15, 255)  # Moustache.
    ellipse(lips + 0.02j, random.uniform(0.6, 1) * width, random.uniform(0.4, 1) * np.ptp(mouth.imag), 0)
    strands, soft = _strands(random), cv2.GaussianBlur(hair, (0, 0), random.uniform(1.2, 2.5)) / np.float32(255)
    alpha = np.clip(soft * (1.3 + 1.2 * strands * (1 - soft)) - 0.1, 0, random.uniform(0.85, 1))
    colour = random.dirichlet(np.full(len(HAIR_COLOURS), 0.2)) @ HAIR_COLOURS
    patches = cv2.resize(random.normal(1, 0.16, (5, 5)), strands.shape, interpolation=cv2.INTER_CUBIC)
    picture = patches[..., None] * colour + strands[..., None] * random.uniform(0.3, 1) * (14 + colour / 8)
    layer = premultiplied(np.clip(picture, 0, 255).astype(np.uint8), (255 * alpha).astype(np.uint8))
    return Occluder(layer, -1j * BEARD.lift, BEARD.size / BEARD.face)
