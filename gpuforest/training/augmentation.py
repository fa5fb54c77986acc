"""Fresh training examples: faces mirrored, turned, covered and degraded, with labels that follow exactly."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass, fields

import cv2
import numpy as np

from gpuforest.core.face3d import with_outline
from gpuforest.core.geometry import Crop, similarity_fitter
from gpuforest.core.settings import AugmentSettings
from gpuforest.training.beards import draw_beard, traces_lower_face
from gpuforest.training.corpus import Corpus, TrainingSample
from gpuforest.training.eyelids import eyes_of, shut
from gpuforest.training.occluders import Occluder, Occluders, Random
from gpuforest.training.shapes import draw_outline, outline_growth

OUTLINE_WEIGHT = 64  # Of 255: a face without a mask is seldom covered, but it may be.
FOREHEAD = -0.27j  # From the brows to the hairline, in face units.
JAW_INSET = 0.1  # The jaw lies on the mask's edge, so its visibility is read this share nearer the middle.
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
DIM_SHARE, SHADOW_SHARE = 0.05, 0.15  # Of the faces, at an `exposure` of 1.
BEARD_SHARE = 0.06  # Of the faces, for each unit of `occlusion`.
SHADOW_SIZE = 32
EDGE_DOUBT = 0.08  # In face units.
LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255


@dataclass(frozen=True)
class Examples:
    """N augmented faces in square pictures, with the fields of `TrainingSample` in the pictures' pixels.

    masks: (N, S, S) uint8 visible face. Where `has_mask` is False it is the points' outline, less occluders.
    mask_weights: (N, S, S) uint8 weight of each pixel of `masks`.
    covers: (N, S, S) uint8, 255 under pasted occluders.
    """

    images: np.ndarray
    masks: np.ndarray
    mask_weights: np.ndarray
    covers: np.ndarray
    has_mask: np.ndarray
    points: np.ndarray
    label_weights: np.ndarray
    flags: np.ndarray
    similarities: np.ndarray
    boxes: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def visibility(self, points: np.ndarray, jaw: Sequence[int], outlines: bool = False) -> np.ndarray:
        """(N, L) float32 labels: 1 visible, 0 hidden, -1 unknown. `points` stand in where there is no position.

        With `outlines`, faces with neither mask nor flags count as uncovered but for what was pasted.
        """
        places = np.where(self.label_weights > 0, self.points, points)
        inset = inside_jaw(places, self.similarities, jaw)

        def read(layers: np.ndarray, at: np.ndarray) -> np.ndarray:
            rows, columns = (np.rint(np.clip(part, 0, layers.shape[1] - 1)).astype(int) for part in (at.imag, at.real))
            return layers[np.arange(len(self))[:, None], rows, columns] >= 128

        unflagged = np.where(self.has_mask[:, None], read(self.masks, inset), 1 if outlines else -1)
        labels = np.where(self.flags >= 0, self.flags, unflagged)
        return np.where(read(self.covers, places), 0, labels).astype(np.float32)


def inside_jaw(points: np.ndarray, similarities: np.ndarray, jaw: Sequence[int]) -> np.ndarray:
    """(N, L) places at which to read a mask for each point's visibility."""
    inset = points.copy()
    inset[:, list(jaw)] += JAW_INSET * (similarities[:, 1:] - points[:, list(jaw)])
    return inset


def jitter(random: Random, count: int, shift: float, scale: float, roll: float) -> np.ndarray:
    """(count, 2) random similarities in face units, with these standard deviations (`roll` in degrees)."""
    noise = np.clip(random.standard_normal((4, count)), -2.7, 2.7)
    step = np.exp(scale * noise[0] + 1j * np.radians(roll) * noise[1])
    return np.stack([step, shift * (noise[2] + 1j * noise[3])], axis=1).astype(np.complex64)


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """(N, 2) similarities that apply `inner`, then `outer`."""
    return np.stack([outer[:, 0] * inner[:, 0], outer[:, 0] * inner[:, 1] + outer[:, 1]], axis=1)


class Augmenter:
    def __init__(self, corpus: Corpus, settings: AugmentSettings, cut_outs: dict[str, list[np.ndarray]]) -> None:
        self.settings, self.cut_outs = settings, cut_outs
        self.mirror = list(corpus.scheme.mirror or ()) if settings.mirror else []
        self.fitter = similarity_fitter(corpus.mean_shape)
        self.scheme, self.eyes = corpus.scheme, eyes_of(corpus.scheme)
        self.beard_share = BEARD_SHARE * settings.occlusion * traces_lower_face(corpus.scheme)
        self.growth = outline_growth(with_outline(corpus.scheme, corpus.mean_shape[None])[0])
        self.occluders = Occluders(corpus, cut_outs) if settings.occlusion else None

    def examples(
        self, faces: Sequence[TrainingSample], crop: Crop, views: np.ndarray, random: Random, plain: bool = False
    ) -> Examples:
        """Show each face in `crop`, as if its similarity were `views`. `plain` leaves the faces as they are."""
        made = [self._example(face, crop, view, random, plain) for face, view in zip(faces, views, strict=True)]
        return Examples(*(np.stack([row[column] for row in made]) for column in range(len(fields(Examples)))))

    def _example(self, face: TrainingSample, crop: Crop, view: np.ndarray, random: Random, plain: bool) -> tuple:
        mirrored = not plain and bool(self.mirror) and random.random() < 0.5
        stretch = 0 if plain else complex(*random.normal(0, self.settings.stretch / 2, 2))
        # Any affine map is a z + b conj(z) + c, and its mirror image is minus its conjugate.
        scale = crop.face / complex(view[0])
        a, b = scale, stretch * scale.conjugate()
        if mirrored:
            a, b = -b.conjugate(), -a.conjugate()
        c = crop.centre - a * complex(view[1]) - b * complex(view[1]).conjugate()
        matrix = np.array([[(a + b).real, (b - a).imag, c.real], [(a + b).imag, (a - b).real, c.imag]])

        def warp(layer: np.ndarray) -> np.ndarray:
            return cv2.warpAffine(layer, matrix, (crop.size, crop.size), borderMode=cv2.BORDER_REPLICATE)

        order = self.mirror if mirrored else slice(None)
        points = (a * face.points + b * face.points.conj() + c)[order]
        similarity = points @ self.fitter
        box = np.array([face.box[0] * abs(scale), a * face.box[1] + b * face.box[1].conj() + c], np.complex64)
        image, cover = warp(face.image), np.zeros((crop.size, crop.size), np.uint8)
        if face.mask is None:
            mask, mask_weights = self._outline(face, points, similarity, crop)
        else:
            # Beyond the photo there is only its smeared edge, whose mask means nothing.
            corners = cv2.transform(np.array([CORNERS * face.mask.shape[::-1] - 0.5]), matrix).round().astype(np.int32)
            mask, mask_weights = (
                warp(face.mask),
                cv2.fillConvexPoly(cover.copy(), corners, round(255 * face.mask_weight)),
            )
            if face.guessed_mask:  # Its edge would blur those that people's masks teach.
                band = np.ones((round(EDGE_DOUBT * crop.face) | 1,) * 2, np.uint8)
                mask_weights = cv2.subtract(mask_weights, cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, band))
        weights, flags = face.label_weights[order], face.flags[order]
        if not plain:
            if random.random() < self.settings.blink:
                for eye in self.eyes:
                    if weights[eye].all() and (np.abs(flags[eye]) > 0.5).all() and random.random() < 0.95:
                        points[eye] = shut(image, points[eye], similarity[0], random.uniform(0.7, 0.97))
            grey = random.random() < self.settings.grey
            probability, shape = self.settings.occlusion, (points - similarity[1]) / similarity[0]
            if random.random() < self.beard_share and _is_bare(flags):
                image = paste(image, cover, draw_beard(shape, self.scheme, random), similarity, random)[0]
            while self.occluders and random.random() < probability:
                occluder = self.occluders.draw(shape, random)
                image, cover = paste(image, cover, occluder, similarity, random)
                grey, probability = grey or occluder.grey, probability * 0.4
            image = self.degrade(image, grey or _is_grey(face.image), random)
            mask, mask_weights = cv2.subtract(mask, cover), cv2.max(mask_weights, cover)
        labels = (points, weights, flags, similarity, box)
        return image, mask, mask_weights, cover, face.mask is not None and face.mask_weight > 0, *labels

    def _outline(
        self, face: TrainingSample, points: np.ndarray, similarity: np.ndarray, crop: Crop
    ) -> tuple[np.ndarray, ...]:
        """A guess at the mask, and how far to believe it: never on the forehead, where hair may be."""
        points = with_outline(self.scheme, points[None])[0]
        mask = draw_outline(points, crop.size, self.growth, FOREHEAD * similarity[0])
        if face.label_weights.min() == 0 or (face.flags == 0).any():
            return mask, np.zeros_like(mask)
        sure = draw_outline(points, crop.size, self.growth) | ~draw_outline(
            points, crop.size, self.growth, 2.2 * FOREHEAD * similarity[0]
        )
        return mask, sure & OUTLINE_WEIGHT

    def degrade(self, image: np.ndarray, grey: bool, random: Random) -> np.ndarray:
        settings, size = self.settings, len(image)
        if strength := settings.exposure:
            gamma, gain, black = random.normal(0, strength * np.array([0.3, 0.18, 0.05]))
            cast = np.exp(gain + random.normal(0, 0.05 * strength, 3))
            dimming = random.uniform(0.15, 0.6) if random.random() < DIM_SHARE * strength else 1
            table = np.clip(255 * dimming * (black + (1 - black) * LEVELS ** np.exp(gamma) * cast), 0, 255)
            image = cv2.LUT(image, table.astype(np.uint8)[None])
            if random.random() < 0.3:  # Uneven light.
                light = np.clip(random.normal(128, 35 * strength, (3, 3, 1)), 30, 255).astype(np.uint8)
                image = cv2.multiply(image, cv2.resize(light.repeat(3, axis=2), (size, size)), scale=1 / 128)
            if random.random() < SHADOW_SHARE * strength:
                image = cv2.multiply(image, cv2.cvtColor(_shadow(size, random), cv2.COLOR_GRAY2RGB), scale=1 / 255)
        if random.random() < settings.low_resolution:
            small = max(int(size * random.uniform(0.28, 0.7)), 1)
            image = cv2.resize(cv2.resize(image, (small, small), interpolation=cv2.INTER_AREA), (size, size))
        elif random.random() < settings.blur:
            image = cv2.GaussianBlur(image, (7, 7), random.uniform(0.4, 1.5), sigmaY=random.uniform(0.4, 1.5))
        if random.random() < settings.noise:
            grain = np.frombuffer(random.bytes(image.size), np.uint8).reshape(image.shape)
            amount = random.uniform(0.02, 0.12)
            image = cv2.addWeighted(image, 1, grain, amount, -127.5 * amount)
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) if grey else image


def _shadow(size: int, random: Random) -> np.ndarray:
    """(size, size) uint8 light, with a dark patch such as a brim or a brow casts. A face in it is still visible."""
    light = np.full((SHADOW_SIZE, SHADOW_SIZE), 255, np.uint8)
    centre, axes = random.uniform(0.1, 0.9, 2) * SHADOW_SIZE, random.uniform([0.2, 0.15], [1.6, 0.7]) * SHADOW_SIZE
    cv2.ellipse(
        light, (centre.tolist(), axes.tolist(), random.normal(0, 45)), int(random.uniform(55, 170)), -1, cv2.LINE_AA
    )
    return cv2.resize(cv2.GaussianBlur(light, (0, 0), random.uniform(0.4, 2)), (size, size))


def _is_bare(flags: np.ndarray) -> bool:
    """Hardly a point is known to be hidden."""
    return bool(np.mean((flags >= 0) & (flags < 0.5)) < 0.08)


def _is_grey(image: np.ndarray) -> bool:
    row = image[len(image) // 2]
    return row[:, 0].tobytes() == row[:, 2].tobytes()


def paste(
    image: np.ndarray, cover: np.ndarray, occluder: Occluder, similarity: np.ndarray, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    size = len(image)
    layer = cv2.warpAffine(occluder.picture, occluder.matrix(similarity), (size, size))
    alpha = cv2.extractChannel(layer, 3)
    gains = np.exp(random.normal(-0.1, 0.2) + random.normal(0, 0.04, 3))
    if occluder.skin:  # One's own hand has the colour of one's face, and is lit like it.
        own, middle = np.array(cv2.mean(occluder.picture)), slice(2 * size // 5, 3 * size // 5)
        skin = np.array(cv2.mean(image[middle, middle])[:3])
        gains = gains**0.6 * ((skin + 8) / (255 * own[:3] / own[3] + 8)) ** random.uniform(0.6, 1)
    shade = alpha
    if random.random() < 0.5:  # Real things cast shadows.
        offset = cmath.rect(random.uniform(0, 0.04 * size), random.uniform(0, np.pi))
        shadow = cv2.blur(np.roll(alpha, (int(offset.imag), int(offset.real)), (0, 1)), (7, 7))
        shade = cv2.max(alpha, cv2.convertScaleAbs(shadow, alpha=random.uniform(0.2, 0.6)))
    behind = cv2.multiply(image, cv2.cvtColor(255 - shade, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    return cv2.add(behind, cv2.transform(layer, np.c_[np.diag(gains), np.zeros(3)])), cv2.max(cover, alpha)
