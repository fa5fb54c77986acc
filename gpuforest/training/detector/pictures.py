"""The pictures that the detector learns from: faces in every state, and scenes that hold none."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gpuforest.core.geometry import Crop, affine_matrices, similarity_boxes
from gpuforest.detect.candidates import Candidates
from gpuforest.detect.pyramid import Pyramid
from gpuforest.io.datasets import Background
from gpuforest.io.images import read_image
from gpuforest.training.align import to_grey
from gpuforest.training.augmentation import compose, jitter, paste
from gpuforest.training.corpus import TrainingSample
from gpuforest.training.job import Job, similarities_of
from gpuforest.training.occluders import Random
from gpuforest.training.starts import in_chunks

PORTRAIT, SCENE = 112, 256  # The sides of the two kinds of picture.
DRAWN = Crop(128, 60, 0.05)
FACE_SIZES = (24, 64)
ROLL = 15
CUT_SHARE, TIGHT_SHARE, JPEG_SHARE, CROWD_SHARE = 0.12, 0.05, 0.3, 0.1
PROFILE_WEIGHT = 5
LEAST_SHOWN = 0.2  # Of its points. A face that shows fewer would teach the detector to find occluders.
LETTERS = list("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@&%().,-    ")


@dataclass(frozen=True)
class Portraits:
    """Pictures of one face each, and the (N, 2) similarities of those faces."""

    pyramid: Pyramid
    similarities: np.ndarray

    def offsets(self, found: Candidates) -> np.ndarray:
        """(F, 2): the candidates' similarities in the units of their pictures' faces."""
        truth = self.similarities[found.image_index]
        return (found.similarities - truth * np.array([0, 1], np.complex64)) / truth[:, :1]

    def on_face(self, found: Candidates, shift: float = 0.3, ratio: float = 1.55) -> np.ndarray:
        steps, shifts = np.abs(self.offsets(found)).T
        return (shifts < shift * np.sqrt(steps)) & (steps < ratio) & (steps > 1 / ratio)

    def on_detail(self, found: Candidates) -> np.ndarray:
        """Eyes, ears, hair and collars. Further out there may be a bystander."""
        steps, shifts = self.offsets(found).T
        below = (np.abs(shifts.real) < 0.5) & (shifts.imag > 0.6) & (np.abs(steps) < 1)
        return below | ((np.abs(steps) < 0.5) & (np.abs(shifts) < 0.7))


@dataclass(frozen=True)
class Scenes:
    """Pictures without faces, but for (N, K, 4) boxes that may hold one. Unused boxes are NaN."""

    pyramid: Pyramid
    ignored: np.ndarray

    def false_alarms(self, found: Candidates) -> Candidates:
        boxes, ignored = similarity_boxes(found.similarities)[:, None], self.ignored[found.image_index]
        sides = np.minimum(boxes[..., 2:], ignored[..., 2:]) - np.maximum(boxes[..., :2], ignored[..., :2])
        shared = np.maximum(sides, 0).prod(axis=2)
        return found[~(shared > 0.15 * np.abs(found.similarities[:, :1]) ** 2).any(axis=1)]


def face_probabilities(faces: Sequence[TrainingSample], mean_shape: np.ndarray) -> np.ndarray:
    """Faces far from the mean shape, which are the turned ones, are rare and so are drawn more often."""
    oddness = np.array([np.abs((f.points - f.similarity[1]) / f.similarity[0] - mean_shape).mean() for f in faces])
    weights = np.clip((oddness / np.median(oddness)) ** 1.2, 1, PROFILE_WEIGHT).astype(np.float64)
    return weights / weights.sum()


def make_portraits(job: Job, faces: Sequence[TrainingSample], name: str, plain: bool = False) -> Portraits:
    pictures = np.empty((len(faces), PORTRAIT, PORTRAIT), np.uint8)

    def draw(span: slice) -> tuple[np.ndarray, np.ndarray]:
        random, similarities = job.random(name, span.start), similarities_of(faces[span])
        upright = np.stack([np.abs(similarities[:, 0]), similarities[:, 1]], axis=1)
        views = compose(upright, jitter(random, len(similarities), 0.03, 0.03, 0 if plain else ROLL))
        examples = job.augmenter.examples(faces[span], DRAWN, views, random, plain)
        similarities, shown = (
            examples.similarities,
            (examples.visibility(examples.points, (), outlines=True) != 0).mean(axis=1),
        )
        images = to_grey(examples.images)
        for picture, image, similarity, share in zip(pictures[span], images, similarities, shown, strict=True):
            if not plain and random.random() < CROWD_SHARE:
                image = _with_neighbour(image, images[random.integers(len(images))], random)
            picture[:], similarity[:] = _resized(image, similarity, random)
            if not plain:
                picture[:] = _compressed(picture, random)
                picture[:] = _cut_off(picture, similarity, random) if share > 2 * LEAST_SHOWN else picture
        return similarities, plain | (shown > LEAST_SHOWN)

    similarities, findable = map(np.concatenate, zip(*in_chunks(job, "Faces", len(faces), draw), strict=True))
    return Portraits(Pyramid(job.backend, job.view(pictures[findable]), PORTRAIT, PORTRAIT), similarities[findable])


def _with_neighbour(image: np.ndarray, other: np.ndarray, random: Random) -> np.ndarray:
    """The head in `other` comes beside the face, or in front of its edge."""
    head: np.ndarray = np.zeros(other.shape, np.float32)
    middle = DRAWN.size // 2
    cv2.ellipse(head, (middle, middle - 4), (int(0.55 * DRAWN.face), int(0.8 * DRAWN.face)), 0, 0, 360, (1,), -1)
    shift = DRAWN.face * np.array([random.choice([-1, 1]) * random.uniform(0.8, 1.15), random.normal(0.1, 0.35)])
    other, head = (cv2.warpAffine(layer, np.c_[np.eye(2), shift], image.shape) for layer in (other, head))
    head = cv2.blur(head, (3, 3))
    return cv2.blendLinear(other, image, head, 1 - head)


def _resized(image: np.ndarray, similarity: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    side = round(DRAWN.size * np.exp(random.uniform(*np.log(FACE_SIZES))) / DRAWN.face)
    shift, scale = (PORTRAIT - side) // 2, side / DRAWN.size
    places = np.clip(np.arange(PORTRAIT) - shift, 0, side - 1)
    small = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    return small[places][:, places], similarity * scale + [0, (shift + (scale - 1) / 2) * (1 + 1j)]


def _compressed(picture: np.ndarray, random: Random) -> np.ndarray:
    if random.random() > JPEG_SHARE:
        return picture
    _, data = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 85))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE))


def _cut_off(picture: np.ndarray, similarity: np.ndarray, random: Random) -> np.ndarray:
    """Sometimes the photo ends inside the face, or just around it. Past its end, crops repeat the edge."""
    room, probability = np.full(4, 10.0), random.random()
    if probability < CUT_SHARE:
        side = random.integers(4)
        room[side] = random.uniform(0.3 if side == 1 else 0.12, 0.6)  # The top edge spares the eyes.
    elif probability < CUT_SHARE + TIGHT_SHARE:
        room = random.uniform(0.38, 0.7, 4)
    else:
        return picture
    left, top, right, bottom = np.tile([similarity[1].real, similarity[1].imag], 2) + room * [-1, -1, 1, 1] * abs(
        similarity[0]
    )
    places = np.arange(len(picture))
    return picture[np.clip(places, int(top), int(bottom))][:, np.clip(places, int(left), int(right))]


def make_scenes(job: Job, backgrounds: Sequence[Background], count: int, name: str) -> Scenes:
    """Parts of the backgrounds at any angle, with occluders, print and drawings; and upturned portraits."""
    photos = [read_image(background.image) for background in backgrounds]
    pictures = np.empty((count, SCENE, SCENE), np.uint8)
    ignored = np.full((count, max(len(each.ignore) for each in backgrounds), 4), np.nan, np.float32)

    def draw(span: slice) -> None:
        random = job.random(name, span.start)
        for number in range(span.start, span.stop):
            kind, source = random.random(), int(random.integers(len(photos)))
            if kind < 0.2:
                image = _upturned_portraits(job.corpus.training, random)
            else:
                image, boxes = _part_of(photos[source], backgrounds[source].ignore, random)
                ignored[number, : len(boxes)] = boxes
            if kind > 0.93:
                image = _drawn_on(image, random)
            elif kind > 0.75:
                image = _with_occluders(job, image, random)
            image = job.augmenter.degrade(image, False, random)
            pictures[number] = _compressed(to_grey(image[None])[0], random)

    in_chunks(job, "Scenes", count, draw)
    return Scenes(Pyramid(job.backend, job.view(pictures), SCENE, SCENE), ignored)


def _part_of(photo: np.ndarray, boxes: np.ndarray, random: Random) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(photo.shape[1::-1])
    step = size.min() / SCENE * np.exp(random.uniform(np.log(0.4), np.log(1.3)))
    room = np.maximum(size - step * SCENE, 0) / 2 + 0.05 * size
    centre = complex(*(size / 2 + random.uniform(-room, room)))
    turn = np.exp(1j * (random.normal(0, 0.2) if random.random() < 0.55 else random.uniform(0, 2 * np.pi)))
    matrix = affine_matrices(np.array([[step * turn, centre]]))[0]
    matrix[:, 0] *= random.choice([-1, 1]) * np.exp(random.normal(0, 0.15))
    matrix[:, 2] -= matrix[:, :2].sum(axis=1) * SCENE / 2
    matrix = cv2.invertAffineTransform(matrix)
    border = cv2.BORDER_REPLICATE if random.random() < 0.7 else cv2.BORDER_CONSTANT
    shade = (random.uniform(0, 255),) * 3
    image = cv2.warpAffine(photo, matrix, (SCENE, SCENE), borderMode=border, borderValue=shade)
    corners = boxes[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    return 255 - image if random.random() < 0.15 else image, np.c_[corners.min(axis=1), corners.max(axis=1)]


def _upturned_portraits(faces: Sequence[TrainingSample], random: Random) -> np.ndarray:
    """Skin, hair, clothes and rooms, which scenes lack. Upside down, no bystander passes for a face."""
    half = SCENE // 2
    quarters = [
        cv2.resize(faces[index].image[::-1], (half, half), interpolation=cv2.INTER_AREA)
        for index in random.integers(len(faces), size=4)
    ]
    return np.vstack([np.hstack(quarters[:2]), np.hstack(quarters[2:])])


def _with_occluders(job: Job, image: np.ndarray, random: Random) -> np.ndarray:
    """Or a hand or a mask alone would count as a face."""
    cover = np.zeros((SCENE, SCENE), np.uint8)
    for _ in range(5 if job.augmenter.occluders else 0):
        assert job.augmenter.occluders
        similarity = np.array([random.uniform(30, 90), complex(*random.uniform(0.1, 0.9, 2) * SCENE)])
        image, _ = paste(image, cover, job.augmenter.occluders.draw(job.corpus.mean_shape, random), similarity, random)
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
