"""Drawn hands, sunglasses, hair, hats, scarves and face masks, in the form of a user's cut-outs."""

import cmath
from collections.abc import Sequence

import cv2
import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.training.occluders import CLOTH_COLOURS, CUT_OUT_SIZE, Random, premultiplied
from gpuforest.training.open_model.textures import blended, cloth, hair, hair_colour, lit, noise, part_of, strands

SIZE = CUT_OUT_SIZE
DOWN, ACROSS = (np.indices((SIZE, SIZE), np.float32) + 0.5) / SIZE
PLACES = ACROSS + 1j * DOWN
SKIN = np.array([205, 155, 128])  # A hand takes the colour of the face that it is pasted on.
# An occluder's kind is drawn by the root of its count.
COUNTS = {"hands": 900, "hair": 600, "sunglasses": 200, "hats": 80, "scarves": 50, "masks": 200}
Photos = Sequence[np.ndarray]


def _picture(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    levels = cv2.convertScaleAbs(np.clip(alpha, 0, 1), alpha=255)
    x, y, width, height = cv2.boundingRect(levels)
    return np.ascontiguousarray(premultiplied(colour, levels)[y : y + height, x : x + width])


def _edge(inside: np.ndarray) -> np.ndarray:
    """Alpha from a distance within a shape, in sides of the picture."""
    return np.clip(inside * SIZE + 0.5, 0, 1)


def _limb(joints: Sequence[complex], radius: float) -> np.ndarray:
    """The distance of each pixel from the line through the joints, in radii."""
    line = np.full((SIZE, SIZE), 255, np.uint8)
    cv2.polylines(line, [as_pairs(np.array(joints, np.complex64) * SIZE).astype(np.int32)], False, 0)
    return cv2.distanceTransform(line, cv2.DIST_L2, 5) / np.float32(radius * SIZE)


def _hand(_: Photos, random: Random) -> np.ndarray:
    """Rounded fingers on a palm: spread, together, or bent into a fist."""
    sun = cmath.rect(random.uniform(0.1, 0.7), random.uniform(0, 2 * np.pi))
    spread, bend, fist = random.uniform(0, 0.5) ** 2, random.normal(0, 0.22), random.random() < 0.3
    wrist = complex(random.normal(0.5, 0.08), 1)
    limbs: list[tuple[list[complex], float]] = [([0.5 + 0.7j, wrist], 0.12), ([0.5 + 0.56j, 0.5 + 0.68j], 0.18)]
    for place, length in zip((-1.5, -0.5, 0.5, 1.5), (0.35, 0.43, 0.46, 0.42), strict=True):
        way, joints = -1j * cmath.exp(1j * (place * spread + random.normal(0, 0.04))), [0.5 + 0.085 * place + 0.52j]
        length *= random.uniform(0.3, 0.5) if random.random() < (0.85 if fist else 0.1) else 1
        for _joint in range(3):
            joints.append(joints[-1] + way * length / 3)
            way *= cmath.exp(1j * bend)
        limbs.append((joints, random.uniform(0.041, 0.05)))
    limbs.append(([0.6 + 0.7j, 0.72 + 0.6j, 0.72 + 0.6j + cmath.rect(0.17, random.uniform(-2, -0.5))], 0.052))
    distances = np.array([_limb(*limb) for limb in limbs])
    heights = np.sqrt(np.maximum(1 - distances**2, 0)) * np.sqrt([radius for _, radius in limbs])[:, None, None]
    height = cv2.GaussianBlur(heights.max(axis=0).astype(np.float32), (0, 0), random.uniform(0.6, 1.4))
    slope_down, slope_across = np.gradient(height * 14)
    hollows = np.minimum(height - cv2.GaussianBlur(height, (0, 0), 3), 0) * random.uniform(2, 7)
    light = 1 + np.tanh(sun.real * slope_across + sun.imag * slope_down) + hollows
    light += 0.1 * noise(SIZE, 5, random) + 0.03 * noise(SIZE, 28, random)
    alpha = np.max([_edge((1 - own) * radius) for own, (_, radius) in zip(distances, limbs, strict=True)], axis=0)
    return _picture(lit(SKIN, light.astype(np.float32)), alpha)


def _sunglasses(photos: Photos, random: Random) -> np.ndarray:
    power, rim = random.uniform(2, 4.5), random.uniform(0.006, 0.035)
    half_width, half_height = random.uniform(0.185, 0.225), random.uniform(0.13, 0.22)
    x, y = np.abs(ACROSS - 0.5) - 0.255, DOWN - 0.5
    x = x * (1 + random.uniform(0, 2.2) * np.maximum(y, 0)) - random.uniform(0, 0.25) * y
    inside = (1 - (np.abs(x / half_width) ** power + np.abs(y / half_height) ** power) ** (1 / power)) * half_height
    bar = _edge(max(rim, 0.012) - np.abs(y + half_height * random.uniform(0.3, 0.75)))
    dark = random.uniform(0, 45) + random.uniform(0, 1, 3) * random.choice([8, 70])
    lens = lit(dark, 1 + np.float32(random.uniform(0, 4)) * y)
    lens = cv2.addWeighted(lens, 1, part_of(photos, SIZE, random), random.uniform(0, 0.8) ** 3, 0)
    frame = cloth(photos, SIZE, random) if random.random() < 0.45 else lit(dark, 1 + 0.4 * noise(SIZE, 12, random))
    glass = _edge(inside - rim)
    alpha = np.maximum(_edge(inside), bar) * (1 - glass * min(random.exponential(0.07), 0.3))
    return _picture(blended(frame, lens, glass), alpha)


def _hair(_: Photos, random: Random) -> np.ndarray:
    """A fringe or a lock, which ends in strands."""
    grain = strands(SIZE, random)
    ends = random.uniform(0.6, 0.85) + random.uniform(0.01, 0.08) * grain + 0.04 * noise(SIZE, 4, random)
    alpha = np.clip((ends - DOWN) * random.uniform(8, 30), 0, 1) * np.clip(
        (0.55 - np.abs(PLACES - 0.5 - 0.5j)) * 20, 0, 1
    )
    picture = _picture(hair(grain, hair_colour(random), random), alpha)
    # Hair that falls beside a face lies along its own edge.
    return picture if random.random() < 0.5 else np.ascontiguousarray(np.rot90(picture))


def _hat(photos: Photos, random: Random) -> np.ndarray:
    brim = 0.75 + random.uniform(-0.3, 0.7) * (ACROSS - 0.5) ** 2 - DOWN
    crown = 0.5 - np.abs(ACROSS - 0.5 + 0.75j * (DOWN - 0.75))
    return _picture(cloth(photos, SIZE, random), _edge(np.minimum(brim, crown)))


def _scarf(photos: Photos, random: Random) -> np.ndarray:
    top = DOWN - 0.12 + random.uniform(-0.3, 0.5) * (ACROSS - 0.5) ** 2 + 0.02 * noise(SIZE, 5, random)
    return _picture(cloth(photos, SIZE, random), _edge(np.minimum(top, 0.58 - np.abs(PLACES - 0.5 - 0.4j))))


def _face_mask(photos: Photos, random: Random) -> np.ndarray:
    """A pleated or moulded mask with a hem and loops. It keeps its own shape, whatever face is behind it."""
    x = ACROSS - 0.5
    bow = (x - random.normal(0, 0.08)) ** 2
    top = DOWN - 0.18 - random.uniform(0, 0.9) * bow + random.normal(0, 0.1) * x
    bottom = 0.85 - DOWN - random.uniform(0.2, 1.8) * bow
    inside = np.minimum(np.minimum(top, bottom), 0.42 - np.abs(x) - random.uniform(0, 0.2) * DOWN**2)
    pleats = (top / np.maximum(top + bottom, 0.1) * random.integers(3, 7)) % 1
    light = 1 - random.uniform(0, 0.3) * pleats**2 - random.uniform(0, 1.5) * bow + 0.05 * noise(SIZE, 6, random)
    dye = CLOTH_COLOURS[random.integers(len(CLOTH_COLOURS))] * np.exp(random.normal(0, 0.15, 3))
    colour = lit(dye, light.astype(np.float32)) if random.random() < 0.8 else cloth(photos, SIZE, random)
    ends = [(side, y) for side in (-1, 1) for y in (0.3, 0.6) if random.random() < 0.6]
    loops = [_limb([0.5 + 0.3 * side + 1j * y, 0.5 + 0.5 * side + 1j * (y - 0.12)], 0.01) < 1 for side, y in ends]
    hem = 1 - _edge(inside - random.uniform(-0.01, 0.03))
    trim = lit(dye if random.random() < 0.5 else np.full(3, 240), np.ones_like(DOWN))
    return _picture(blended(colour, trim, hem.astype(np.float32)), np.max([_edge(inside), *loops], axis=0))


def drawn_cut_outs(photos: Photos, random: Random, share: float = 1) -> dict[str, list[np.ndarray]]:
    """By kind, as `read_cut_outs` gives them. The photos lend prints and reflections. share: of the usual counts."""
    draw = {
        "hands": _hand,
        "hair": _hair,
        "sunglasses": _sunglasses,
        "hats": _hat,
        "scarves": _scarf,
        "masks": _face_mask,
    }
    return {kind: [draw[kind](photos, random) for _ in range(int(share * count) + 1)] for kind, count in COUNTS.items()}
