"""Pictures in which to find false alarms: parts of whole photos, with things added that a face may be taken for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.geometry import affine_matrices, similarity_boxes
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.training.augmentation import paste
from gpuforest.training.detector.data import DetectorData, Face, Photo
from gpuforest.training.detector.lighting import relight
from gpuforest.training.detector.portraits import GREY_SHARE
from gpuforest.training.job import Job
from gpuforest.training.occluders import Random
from gpuforest.training.starts import in_chunks

SCENE = 256
SEARCHED_FROM = 22
NEAR, NEAR_RATIO, NEAR_ROLL = 0.6, 2.3, 100  # Within this distance, ratio of sizes and angle, a face may be meant.
LETTERS = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@&%().,-    ")


@dataclass(frozen=True)
class Scenes:
    pyramid: Pyramid
    photos: Sequence[Photo]

    def searched(self) -> dict[int, float]:
        return dict.fromkeys(range(len(self.photos)), SEARCHED_FROM)

    def false_alarms(self, found: Candidates) -> Candidates:
        """`found` is in the order of its images."""
        false = np.ones(len(found), bool)
        ends = np.searchsorted(found.image_index, np.arange(len(self.photos) + 1))
        for photo, start, end in zip(self.photos, ends, ends[1:], strict=False):
            similarities = found.similarities[start:end]
            false[start:end] = ~(near(similarities, photo.faces).any(axis=1) | in_regions(similarities, photo.ignored))
        return found[false]


def near(similarities: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(F, K): whether each similarity may stand for each face."""
    ratios, larger = similarities[:, :1] / faces[:, 0], np.maximum(np.abs(similarities[:, :1]), np.abs(faces[:, 0]))
    alike = (np.abs(np.log(np.abs(ratios))) < np.log(NEAR_RATIO)) & (np.abs(np.angle(ratios, deg=True)) < NEAR_ROLL)
    return alike & (np.abs(similarities[:, 1:] - faces[:, 1]) < NEAR * larger)


def in_regions(similarities: np.ndarray, regions: np.ndarray) -> np.ndarray:
    boxes = similarity_boxes(similarities)[:, None]
    sides = np.minimum(boxes[..., 2:], regions[:, 2:]) - np.maximum(boxes[..., :2], regions[:, :2])
    return (np.maximum(sides, 0).prod(axis=2) > 0.15 * np.abs(similarities[:, :1]) ** 2).any(axis=1)


def make_scenes(job: Job, data: DetectorData, count: int, *name: str | int) -> Scenes:
    def scene(random: Random) -> Photo:
        if random.random() < 0.14:
            photo = Photo(_overturned_portraits(data.faces, random))
        else:
            photo = _part_of(data.photos[random.integers(len(data.photos))], random)
        image, kind = photo.image, random.random()
        if kind < 0.06:
            image = _drawn_on(image, random)
        elif kind < 0.2:
            image = _with_occluders(job, image, random)
        elif kind < 0.4:  # Any thing may have any colour.
            image = image.take(random.permutation(3), axis=2)
        image = job.augmenter.degrade(image, random.random() < 2 * GREY_SHARE, random)
        return replace(photo, image=relight(image, _anywhere(random), random))

    def make(span: slice) -> list[Photo]:
        random = job.random(*name, span.start)
        return [scene(random) for _ in range(span.start, span.stop)]

    photos = [photo for part in in_chunks(job, "Scenes", count, make) for photo in part]
    return Scenes(Pyramid.of(job.backend, [photo.image for photo in photos]), photos)


def _anywhere(random: Random) -> np.ndarray:
    return np.array([random.uniform(30, 90), complex(*random.uniform(0.1, 0.9, 2) * SCENE)])


def _part_of(photo: Photo, random: Random) -> Photo:
    """At any angle, mirrored or not, and stretched."""
    size = np.array(photo.image.shape[1::-1])
    step = min(size.min() / SCENE * np.exp(random.uniform(np.log(0.42), np.log(1.25))), 1.8)
    room = np.maximum(size - step * SCENE, 0) / 2 + 0.05 * size
    centre = complex(*(size / 2 + random.uniform(-room, room)))
    turn = np.exp(1j * (random.normal(0, 0.15) if random.random() < 0.5 else random.uniform(0, 2 * np.pi)))
    matrix = affine_matrices(np.array([[step * turn, centre]]))[0]
    matrix[:, 0] *= random.choice([-1, 1]) * np.exp(random.normal(0, 0.15))
    matrix[:, 2] -= matrix[:, :2].sum(axis=1) * SCENE / 2
    matrix = cv2.invertAffineTransform(matrix)
    border = cv2.BORDER_REPLICATE if random.random() < 0.7 else cv2.BORDER_CONSTANT
    shade = (random.uniform(0, 255),) * 3
    image = cv2.warpAffine(photo.image, matrix, (SCENE, SCENE), borderMode=border, borderValue=shade)
    corners = photo.ignored[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    # A mirror leaves the way down a face as it is, and so that gives its roll.
    downs, centres = as_complex(as_pairs(photo.faces * np.array([1j, 1], np.complex64)) @ matrix[:, :2].T).T
    faces = np.stack([downs / 1j, centres + complex(*matrix[:, 2])], axis=1)
    negative = random.random() < 0.1
    return Photo(255 - image if negative else image, faces, np.c_[corners.min(axis=1), corners.max(axis=1)])


def _overturned_portraits(faces: Sequence[Face], random: Random) -> np.ndarray:
    """Skin, hair, clothes and rooms. Upside down, no bystander passes for a face."""
    half = SCENE // 2
    quarters = [cv2.resize(faces[index].image[::-1], (half, half)) for index in random.integers(len(faces), size=4)]
    return np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])])


def _with_occluders(job: Job, image: np.ndarray, random: Random) -> np.ndarray:
    """Or a hand or a mask alone would count as a face."""
    cover = np.zeros((SCENE, SCENE), np.uint8)
    for _ in range(4 if job.augmenter.occluders else 0):
        assert job.augmenter.occluders
        occluder = job.augmenter.occluders.draw(job.corpus.mean_shape, random)
        image, _ = paste(image, cover, occluder, _anywhere(random), random)
    return image


def _drawn_on(image: np.ndarray, random: Random) -> np.ndarray:
    """Print, rings and boxes, as on signs, dials, wheels and screens."""
    flat = np.full_like(image, random.integers(256))
    image = cv2.addWeighted(image, share := random.random() ** 2, flat, 1 - share, 0)
    for _ in range(random.integers(10, 40)):
        x, y, width, height = random.integers([0, 0, 3, 3], [SCENE, SCENE, 40, 40]).tolist()
        shade, thickness, kind = (int(random.integers(256)),) * 3, int(random.integers(1, 4)), random.random()
        if kind < 0.5:
            text = "".join(random.choice(LETTERS, 12))
            cv2.putText(
                image, text, (x - 60, y), int(random.integers(5)), width / 25 + 0.2, shade, thickness, cv2.LINE_AA
            )
        elif kind < 0.8:
            cv2.ellipse(image, (x, y), (width, (width + height) // 2), 0, 0, 360, shade, 2 * thickness - 3, cv2.LINE_AA)
        else:
            cv2.rectangle(image, (x, y), (x + width, y + height), shade, 2 * thickness - 3)
    return image
