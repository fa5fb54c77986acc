"""Small pictures of one face each, in every state."""

import cmath
from dataclasses import dataclass

import cv2
import numpy as np

from gpuforest.core.geometry import Crop
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.training.augmentation import paste
from gpuforest.training.corpus import draw
from gpuforest.training.detector.data import DetectorData, Face, Photo
from gpuforest.training.detector.lighting import relight
from gpuforest.training.job import Job
from gpuforest.training.occluders import Random
from gpuforest.training.starts import in_chunks

DRAWN = Crop(112, 45, 0.05)
SMALL_SIDES, LARGE_SIDES, SMALL_SHARE = np.arange(36, 72, 4), np.arange(72, 113, 8), 0.18
ROLL, WIDE_ROLL, WIDE_ROLL_SHARE = 10, 48, 0.16  # Degrees: a deviation, and a bound.
MOST_ROLL = 62  # A candidate that is further from its face's roll is left to another quarter turn.
COVERED_SHARE, CUT_SHARE, TIGHT_SHARE, CROWD_SHARE, GREY_SHARE = 0.36, 0.08, 0.05, 0.05, 0.12
LEAST_SHOWN = 0.25  # Of its points. A face that shows fewer would teach the detector to find occluders.
SEARCHED_FROM = 0.22  # The smallest thing that is looked for, in sides of the picture.
TALLEST = 1.5


@dataclass(frozen=True)
class Portraits:
    """similarities: (N, 2), of the faces. posed, crowded: (N,), as in `Face`.

    tallness: (N,), a face's size by its height alone, over that of its similarity, which shrinks in a profile.
    """

    pyramid: Pyramid
    similarities: np.ndarray
    tallness: np.ndarray
    posed: np.ndarray
    crowded: np.ndarray

    def searched(self) -> dict[int, float]:
        """The smallest size for each picture, spread so that faces fall anywhere between two levels."""
        sides = (side for side, _ in self.pyramid.sizes)
        return {number: side * SEARCHED_FROM * 2 ** (number % 5 / 15) for number, side in enumerate(sides)}

    def offsets(self, found: Candidates) -> np.ndarray:
        """(F, 2): the candidates' similarities in the units of their pictures' faces."""
        truth = self.similarities[found.image_index]
        return (found.similarities - truth * np.array([0, 1], np.complex64)) / truth[:, :1]

    def on_face(self, found: Candidates, shift: float = 0.32, ratio: float = 1.55) -> np.ndarray:
        offsets = self.offsets(found)
        steps, shifts = np.abs(offsets).T
        upright = np.abs(np.angle(offsets[:, 0], deg=True)) < MOST_ROLL
        return upright & (shifts < shift * np.sqrt(steps)) & (steps < ratio) & (steps > 1 / ratio)

    def on_detail(self, found: Candidates) -> np.ndarray:
        """Ears, hair, collars and halves of the face. Further out there may be a bystander."""
        steps, shifts = self.offsets(found).T
        steps, away = np.abs(steps), np.abs(shifts)
        below = (np.abs(shifts.real) < 0.5) & (shifts.imag > 0.65) & (steps < 1.3)
        beside = (away > 0.35 + 0.3 * steps) & (away < 0.8)
        return (below | beside | ((steps < 0.45) & (away < 0.7))) & ~self.crowded[found.image_index]


def make_portraits(job: Job, data: DetectorData, count: int, *name: str | int) -> Portraits:
    faces = draw(data.faces, count, data.probabilities, job.random(*name))

    def make(span: slice) -> list[tuple[np.ndarray, np.ndarray]]:
        random = job.random(*name, span.start)
        return [_portrait(job, data, face, random) for face in faces[span]]

    pictures, similarities = zip(*(each for part in in_chunks(job, "Faces", count, make) for each in part), strict=True)
    posed, crowded = np.array([(face.posed, face.crowded) for face in faces]).T
    heights = job.corpus.mean_shape.imag - job.corpus.mean_shape.imag.mean()
    tallness = np.array([(face.points / face.similarity[0]).imag @ heights for face in faces]) / (heights @ heights)
    similarities = np.array(similarities, np.complex64)
    return Portraits(Pyramid.of(job.backend, pictures), similarities, tallness.clip(1, TALLEST), posed, crowded)


def covered_photo(job: Job, face: Face, margin: int, random: Random) -> Photo:
    """The face behind an occluder or two and otherwise unharmed, in a grey frame `margin` pixels wide."""
    matrix, points = _placed(face, 0, random)
    similarity = points @ job.augmenter.fitter
    image, _ = _covered(job, _warped(face.image, matrix), points, similarity, random)
    image = np.pad(image, ((margin, margin), (margin, margin), (0, 0)), constant_values=128)
    return Photo(image, (similarity + np.array([[0, margin * (1 + 1j)]])).astype(np.complex64))


def _portrait(job: Job, data: DetectorData, face: Face, random: Random) -> tuple[np.ndarray, np.ndarray]:
    tight = face.tight
    as_it_is = tight and random.random() < 0.35
    wide = random.random() < WIDE_ROLL_SHARE
    roll = (
        random.uniform(-WIDE_ROLL, WIDE_ROLL) - np.angle(face.similarity[0], deg=True)
        if wide
        else random.normal(0, ROLL)
    )
    matrix, points = _placed(face, 0 if as_it_is else roll, random)
    image, similarity = _warped(face.image, matrix), points @ job.augmenter.fitter
    if not as_it_is and (tight or random.random() < 0.2):
        image = _with_surroundings(image, face, matrix, _surroundings(data, roll, random))
    if random.random() < CROWD_SHARE:
        image = _with_neighbour(image, data.faces[random.integers(len(data.faces))], random)
    # A face that has no points may be hard enough already.
    covered = random.random() < COVERED_SHARE * (1 if face.posed and not face.crowded else 0.25)
    image, grey = _covered(job, image, points, similarity, random) if covered else (image, False)
    if random.random() < 0.5:
        image, similarity = cv2.flip(image, 1), similarity.conj() * [1, -1] + [0, DRAWN.size - 1]
    image = job.augmenter.degrade(image, grey or random.random() < GREY_SHARE, random)
    side = int(random.choice(SMALL_SIDES if random.random() < SMALL_SHARE else LARGE_SIDES))
    scale = side / DRAWN.size
    if scale < 0.6:  # Much quicker than a mean over areas.
        image = cv2.GaussianBlur(image, (3, 3), 0.4 / scale)
    image, similarity = cv2.resize(image, (side, side)), similarity * scale + [0, (scale - 1) / 2 * (1 + 1j)]
    image = relight(image, similarity, random)
    return image if covered or tight else cut_off(image, similarity, random), similarity


def _placed(face: Face, roll: float, random: Random, shift: complex = 0) -> tuple[np.ndarray, np.ndarray]:
    """The (2, 3) matrix that turns and stretches a face into DRAWN, and its points there."""
    a = DRAWN.face / abs(face.similarity[0]) * cmath.exp(complex(random.normal(0, 0.04), np.radians(roll)))
    b = a * complex(*random.normal(0, 0.035, 2))
    centre = DRAWN.centre + DRAWN.face * (shift + complex(*random.normal(0, 0.04, 2)))
    c = centre - a * face.similarity[1] - b * face.similarity[1].conjugate()
    matrix = np.array([[(a + b).real, (b - a).imag, c.real], [(a + b).imag, (a - b).real, c.imag]])
    return matrix, a * face.points + b * face.points.conj() + c


def _warped(image: np.ndarray, matrix: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    return cv2.warpAffine(image, matrix, (DRAWN.size, DRAWN.size), borderMode=border)


def _surroundings(data: DetectorData, roll: float, random: Random) -> np.ndarray:
    """Another face's hair, shoulders and room; a part of a photo; or a plain frame."""
    kind = random.random()
    if kind < 0.15:
        return np.full((DRAWN.size, DRAWN.size, 3), random.choice([0, 255, int(random.integers(256))]), np.uint8)
    other = data.faces[random.integers(len(data.faces))]
    if kind < 0.9 and not other.tight:
        return _warped(other.image, _placed(other, roll, random)[0], cv2.BORDER_REFLECT)
    photo = data.photos[random.integers(len(data.photos))].image
    x, y = random.random(2) * np.maximum(np.array(photo.shape[1::-1]) - DRAWN.size, 0)
    return _warped(photo[::-1], np.array([[1, 0, -x], [0, 1, -y]]))  # Upside down, its faces pass for none.


def _with_surroundings(image: np.ndarray, face: Face, matrix: np.ndarray, surroundings: np.ndarray) -> np.ndarray:
    """Or the streaks past a photo's edge would tell the networks that there is a face."""
    own = _warped(np.ones(face.image.shape[:2], np.float32), matrix, cv2.BORDER_CONSTANT)
    own = cv2.blur(own, (7, 7)) if np.ptp(surroundings[0]) else own
    return cv2.blendLinear(image, surroundings, own, 1 - own)


def _with_neighbour(image: np.ndarray, other: Face, random: Random) -> np.ndarray:
    """Another head comes beside the face, or in front of its edge."""
    shift = complex(random.choice([-1, 1]) * random.uniform(0.85, 1.15), random.normal(0.1, 0.35))
    head: np.ndarray = np.zeros(image.shape[:2], np.float32)
    centre = DRAWN.centre + DRAWN.face * (shift - 0.1j)
    cv2.ellipse(head, ((centre.real, centre.imag), (1.1 * DRAWN.face, 1.5 * DRAWN.face), 0), 1, -1)
    head = cv2.blur(head, (3, 3))
    return cv2.blendLinear(_warped(other.image, _placed(other, 0, random, shift)[0]), image, head, 1 - head)


def _covered(
    job: Job, image: np.ndarray, points: np.ndarray, similarity: np.ndarray, random: Random
) -> tuple[np.ndarray, bool]:
    """The picture with an occluder or two, and whether it must become grey, as they are."""
    occluders, cover, grey = job.augmenter.occluders, np.zeros(image.shape[:2], np.uint8), False
    rows, columns = (np.clip(part, 0, DRAWN.size - 1).astype(int) for part in (points.imag, points.real))
    for _ in range(1 + (random.random() < 0.3) if occluders else 0):
        assert occluders
        occluder = occluders.draw((points - similarity[1]) / similarity[0], random)
        pasted, more = paste(image, cover, occluder, similarity, random)
        if (more[rows, columns] < 128).mean() > LEAST_SHOWN:
            image, cover, grey = pasted, more, grey or occluder.grey
    return image, grey


def cut_off(picture: np.ndarray, similarity: np.ndarray, random: Random) -> np.ndarray:
    """Now and then the photo ends inside the face, or just around it. Past its end, crops repeat the edge."""
    room, kind = np.full(4, 10.0), random.random()
    if kind < CUT_SHARE:
        side = random.integers(4)
        room[side] = random.uniform(0.3 if side == 1 else 0.18, 0.6)  # The top edge spares the eyes.
    elif kind < CUT_SHARE + TIGHT_SHARE:
        room = random.uniform(0.38, 0.7, 4)
    else:
        return picture
    x, y, size = similarity[1].real, similarity[1].imag, abs(similarity[0])
    left, top, right, bottom = (int(end) for end in (x, y, x, y) + room * (-size, -size, size, size))
    left, top = max(left, 0), max(top, 0)
    kept = picture[top : bottom + 1, left : right + 1]
    below, beyond = len(picture) - top - kept.shape[0], len(picture) - left - kept.shape[1]
    return cv2.copyMakeBorder(kept, top, below, left, beyond, cv2.BORDER_REPLICATE)
