"""Hair, a body and a room about a tight portrait. A model that never saw any would be misled by them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from gpuforest.training.corpus import SAMPLE_SPAN, TrainingSample
from gpuforest.training.occluders import Random
from gpuforest.training.open_model.masks import filled
from gpuforest.training.open_model.textures import blended, cloth, hair, hair_colour, lit, noise, part_of, strands

BALD_SHARE, HAT_SHARE, LONG_HAIR_SHARE, CUT_OUT_SHARE = 0.07, 0.12, 0.5, 0.6
EARS, BRIDGE = (0, 16), 27  # Of the 68 points.


class Figure(NamedTuple):
    """A face in its surroundings, and the (S, S) uint8 alpha of its head and body."""

    face: TrainingSample
    alpha: np.ndarray


def _oval(units: np.ndarray, centre: complex, half_width: float, half_height: float) -> np.ndarray:
    """How far within it each place lies, in about face units."""
    offsets = units - np.complex64(centre)
    return (1 - np.hypot(offsets.real / float(half_width), offsets.imag / float(half_height))) * float(half_width)


def _step(inside: np.ndarray, softness: float) -> np.ndarray:
    return np.clip(inside / float(softness) + 0.5, 0, 1)


def surrounded(face: TrainingSample, person: np.ndarray, scenes: Sequence[np.ndarray], random: Random) -> Figure:
    """The face in a larger picture. `person` is the segmenter's (S, S) uint8 view of the portrait.

    The portrait's edge would give away where the face is. So it is ragged, and its colours run on past it.
    """
    side = len(face.image)
    margin = max(int(SAMPLE_SPAN * abs(face.similarity[0]) - side) // 2, 1)
    size, shift = side + 2 * margin, np.complex64(margin * (1 + 1j))
    step, centre = face.similarity + np.array([0, shift])
    down, across = np.indices((size, size), np.float32)
    units = (across + 1j * down - centre) / step
    units += np.complex64(0.025) * (noise(size, 6, random) + 1j * noise(size, 6, random))
    depth = (side / 2 - np.maximum(np.abs(across - (size - 1) / 2), np.abs(down - (size - 1) / 2))) / abs(step)
    depth += 0.035 * noise(size, 9, random)

    def extended(layer: np.ndarray) -> np.ndarray:
        """Its edge runs on, blurred."""
        wide = cv2.copyMakeBorder(layer, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
        wide = cv2.blur(wide, (9, 9))
        wide[margin:-margin, margin:-margin] = layer
        return wide

    photo, grain = extended(face.image), strands(size, random)
    skin = np.array(cv2.mean(face.image[side // 3 : -side // 3, side // 3 : -side // 3])[:3])
    oval = _oval(units, -0.1j, random.uniform(0.5, 0.58), random.uniform(0.56, 0.78))
    own = np.float32(1 / 255) * (extended(face.mask) if face.mask is not None else 255 * _step(oval, 0.1))
    own = own * np.maximum(_step(oval, 0.02), (depth > 0) | filled(face.points + shift, size))

    # The skull and the neck lie behind the face, so on a turned head they are to one side of it.
    behind = float(((face.points[list(EARS)].mean() - face.points[BRIDGE]) / step).real) * random.uniform(0.4, 0.9)
    skull = complex(random.normal(behind, 0.05), -0.25)
    head = _oval(units, skull, random.uniform(0.56, 0.8), random.uniform(0.7, 0.95))
    crown = _head_cover(face, skin, grain, scenes, random)
    if random.random() < LONG_HAIR_SHARE:
        head = np.maximum(head, _oval(units, behind + 0.3j, random.uniform(0.65, 0.95), random.uniform(0.6, 1.3)))
    head = _step(head + np.float32(random.uniform(0, 0.025)) * grain, random.uniform(0.01, 0.08))
    chest = complex(random.normal(behind, 0.25), random.uniform(1.35, 1.7))
    body = _step(_oval(units, chest, random.uniform(0.9, 1.4), 0.9), 0.02)
    throat = (chest.real + 2 * behind) / 3 + 0.4j
    neck = _step(_oval(units, throat, random.uniform(0.3, 0.45), random.uniform(0.3, 0.9)), 0.03)

    image = part_of(scenes, size, random) if random.random() < 0.7 else cloth(scenes, size, random)
    image = blended(blended(image, crown, head), cloth(scenes, size, random), body)
    image = blended(image, lit(skin * random.uniform(0.6, 1), 1 + 0.12 * noise(size, 7, random)), neck)
    figure = np.maximum.reduce([head, body, neck, own])
    kept = _step(depth + np.where(units.imag > -0.3, random.uniform(-0.03, 0.2), 0), random.uniform(0.04, 0.2))
    if random.random() < CUT_OUT_SHARE and person[side // 3 : -side // 3, side // 3 : -side // 3].mean() > 240:
        kept = kept * extended(person) / 255
    image = blended(image, photo, np.maximum(kept, np.minimum(2 * cv2.blur(own, (7, 7)), 1)))
    moved = np.array([0, shift])
    mask = None if face.mask is None else cv2.convertScaleAbs(own, alpha=255)
    larger = replace(
        face,
        image=image,
        mask=mask,
        points=face.points + shift,
        similarity=face.similarity + moved,
        box=face.box + moved,
    )
    return Figure(larger, cv2.convertScaleAbs(figure, alpha=255))


def _head_cover(
    face: TrainingSample, skin: np.ndarray, grain: np.ndarray, scenes: Sequence[np.ndarray], random: Random
) -> np.ndarray:
    """A bald head, a hat, or hair: often of the colour beside the portrait's own forehead."""
    size, kind = len(grain), random.random()
    if kind < BALD_SHARE:
        return lit(skin, 0.9 + 0.1 * noise(size, 4, random))
    if kind < BALD_SHARE + HAT_SHARE:
        return cloth(scenes, size, random)
    top = face.image[: len(face.image) // 5].reshape(-1, 3)
    darkest = top[top[:, 1] <= np.percentile(top[:, 1], 30)].mean(axis=0)
    return hair(
        grain, darkest if random.random() < 0.5 and darkest.sum() < 0.6 * skin.sum() else hair_colour(random), random
    )
