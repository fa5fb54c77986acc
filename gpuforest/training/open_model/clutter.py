"""Made-up whole photos for the detector, which has few real ones: heaps of things without a face, and crowds."""

import cmath
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import affine_matrices
from gpuforest.training.augmentation import compose
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.detector.data import Photo
from gpuforest.training.occluders import Random
from gpuforest.training.open_model.surroundings import Figure, surrounded
from gpuforest.training.open_model.textures import blended, cloth, hair, hair_colour, lit, noise, part_of, strands

SIZE, THING = 384, 96
THINGS, SMALLEST, LARGEST = 70, 14, 220  # In a heap, and their sides in pixels.
CROWD_FACES, CROWD_SIZES = 6, (11, 70)
Layer = tuple[np.ndarray, np.ndarray]  # Colour, and uint8 alpha.


def _laid(image: np.ndarray, layer: Layer, transform: np.ndarray) -> None:
    """Draw the layer on the image. The (2,) transform takes its pixels to the image's."""
    step, origin = transform
    if abs(step) < 0.7:  # It would alias.
        layer = tuple(cv2.GaussianBlur(part, (0, 0), 0.4 / abs(step)) for part in layer)  # type: ignore[assignment]
    height, width = layer[1].shape
    corners = as_pairs((np.array([0, width, 1j * height, width + 1j * height]) * step + origin).astype(np.complex64))
    (x0, y0), (x1, y1) = np.clip([corners.min(axis=0), corners.max(axis=0)], 0, image.shape[1::-1]).astype(int).tolist()
    if x1 > x0 and y1 > y0:
        matrix = affine_matrices(np.array([[step, origin - complex(x0, y0)]], np.complex64))[0]
        colour = cv2.warpAffine(layer[0], matrix, (x1 - x0, y1 - y0), borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpAffine(layer[1], matrix, (x1 - x0, y1 - y0))
        image[y0:y1, x0:x1] = blended(image[y0:y1, x0:x1], colour, alpha / np.float32(255))


class Clutter:
    def __init__(
        self, scenes: Sequence[np.ndarray], portraits: Sequence[TrainingSample], cut_outs: Sequence[np.ndarray]
    ) -> None:
        self.scenes, self.portraits, self.cut_outs = scenes, portraits, cut_outs

    def heap(self, random: Random) -> Photo:
        """Shapes of every size lie over each other, which gives the edges and blobs of a real scene."""
        image = part_of(self.scenes, SIZE, random)
        for size in np.sort(1 / random.uniform(1 / LARGEST, 1 / SMALLEST, THINGS) * random.uniform(1, 2.5))[::-1]:
            layer = self._thing(random)
            step = cmath.rect(size / len(layer[1]), random.uniform(0, 2 * np.pi))
            centre = complex(*random.uniform(0, SIZE, 2))
            _laid(image, layer, np.array([step, centre - step * complex(*layer[1].shape[::-1]) / 2]))
        return Photo(image)

    def _thing(self, random: Random) -> Layer:
        kind = random.random()
        if kind < 0.2:
            picture = cv2.cvtColor(self.cut_outs[int(random.integers(len(self.cut_outs)))], cv2.COLOR_mRGBA2RGBA)
            return np.ascontiguousarray(picture[..., :3]), cv2.extractChannel(picture, 3)
        if kind < 0.215:
            return self._head_without_a_face(random)
        radii = np.abs(np.arange(THING) - THING / 2) / (THING / 2) * random.uniform(1, [[1.2], [2.5]])
        power = random.choice([1, 2, 2, 8])
        inside = 0.9 - (radii[0] ** power + radii[1, :, None] ** power) ** (1 / power)
        inside += random.uniform(0, 0.15) * noise(THING, 5, random)
        return self._filling(random), np.clip(inside * random.uniform(1000, 9000), 0, 255).astype(np.uint8)

    def _filling(self, random: Random) -> np.ndarray:
        kind = random.random()
        if kind < 0.5:
            return self._fragment(random)
        if kind < 0.55:
            return hair(strands(THING, random), hair_colour(random), random)
        return (cloth if kind < 0.7 else part_of)(self.scenes, THING, random)

    def _fragment(self, random: Random) -> np.ndarray:
        """A corner or an edge of a portrait: an ear, hair, a collar, a hand or a wall, and too little of the face."""
        photo = self.portraits[int(random.integers(len(self.portraits)))].image
        photo = np.rot90(photo[:: random.choice((-1, 1))], int(random.integers(4)))
        height, width = (len(photo) * random.uniform([0.2, 0.25], [0.36, 0.9])).astype(int)
        strip = photo[:height, :width]
        strip = (
            np.vstack([strip, np.roll(strip[::-1], random.integers(width), axis=1)]) if width > 2 * height else strip
        )
        return cv2.resize(np.ascontiguousarray(strip), (THING, THING))

    def _head_without_a_face(self, random: Random) -> Layer:
        """Or drawn hair and shoulders alone would count as a face."""
        face = self.portraits[int(random.integers(len(self.portraits)))]
        side, kind = len(face.image), random.random()
        if kind < 0.4:
            filling = hair(strands(side, random), hair_colour(random), random)
        elif kind < 0.7:
            filling = lit(np.array(cv2.mean(face.image)[:3]), 1 + 0.15 * noise(side, 5, random))
        else:
            filling = cv2.resize(self._filling(random), (side, side))
        head = surrounded(replace(face, image=filling), np.zeros((side, side), np.uint8), self.scenes, random)
        return head.face.image, head.alpha


def crowd(scene: Photo, figures: Sequence[Figure], random: Random) -> Photo:
    """The scene with some of these people in it, of about one size, and none on another's face."""
    image, faces = scene.image.copy(), np.empty((0, 2), np.complex64)
    usual = np.exp(random.uniform(*np.log(CROWD_SIZES)))
    for _ in range(random.integers(1, CROWD_FACES + 1)):
        face, alpha = figures[int(random.integers(len(figures)))]
        step = usual / abs(face.similarity[0]) * cmath.exp(complex(*random.normal(0, 0.2, 2)))
        centre = complex(*random.uniform(0.1, 0.9, 2) * image.shape[1::-1])
        if (np.abs(faces[:, 1] - centre) > 2.5 * usual).all():
            transform = np.array([[step, centre - step * face.similarity[1]]], np.complex64)
            _laid(image, (face.image, alpha), transform[0])
            faces = np.r_[faces, compose(transform, face.similarity[None])]
    return replace(scene, image=image, faces=faces)
