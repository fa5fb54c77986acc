"""A model for tests of what surrounds the model. Its faces are bright patches on a dark ground."""

import zlib
from types import SimpleNamespace

import cv2
import numpy as np

from gpuforest.core.schemes import IBUG68
from gpuforest.core.selection import Selection
from gpuforest.faces import Faces
from gpuforest.video.tracking import Tracker

_ANGLES = np.linspace(0, 2 * np.pi, 68, endpoint=False)
SHAPE = 0.5 + np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1) * np.where(np.arange(68) % 2, 0.2, 0.45)[:, None]


def scene(*corners, size=40, shape=(96, 160)):
    """An image with a textured face at each x, y. A third number makes it another person's."""
    image = np.zeros((*shape, 3), np.uint8)
    for x, y, *person in corners:
        texture = np.random.default_rng(person or 0).integers(130, 256, (8, 8, 3), np.uint8)
        image[y : y + size, x : x + size] = cv2.resize(texture, (size, size))
    return image


class FakeModel:
    """`noise` scatters the points by the pixels' checksum; `sway` moves them by the size of the call."""

    scheme = IBUG68
    backend = SimpleNamespace(name="cpu", describe=lambda: "a fake device")

    def __init__(self, has_masks=True, batch_size=4, noise=0.0, sway=0.0, fingerprint="fake", most_images=None):
        self.has_masks, self.batch_size, self.fingerprint = has_masks, batch_size, fingerprint
        self.noise, self.sway, self.most_images = noise, sway, most_images
        self.calls, self.refined = [], []

    def tracker(self, **options):
        return Tracker(self, **options)

    def predict(self, images, boxes=None, *, color="rgb", min_size=32, rolls="auto", **selection):
        if self.most_images is not None and len(images) > self.most_images:
            raise MemoryError
        self.calls.append(len(images))
        images = [image[..., ::-1] if color == "bgr" else image for image in images]
        faces = self._faces(images, [_patches(image, min_size) for image in images] if boxes is None else boxes)
        return faces[Selection(**selection).rows(faces.image_index, faces.scores)]

    def refine(self, images, points):
        self.refined.append(len(images))
        boxes, scores = [], []
        for image, starts in zip(images, points, strict=True):
            patches = _patches(image, 1)
            boxes.append([])
            for start in starts:
                centre = start.mean(axis=0)
                inside = patches[((patches[:, :2] < centre) & (centre < patches[:, 2:])).all(axis=1)]
                boxes[-1].append(inside[0] if len(inside) else np.r_[start.min(axis=0), start.max(axis=0)])
                scores.append(0.9 if len(inside) else 0.1)
        return self._faces(images, boxes, scores)

    def _faces(self, images, boxes, scores=0.9):
        index = np.repeat(np.arange(len(images)), [len(own) for own in boxes])
        boxes = np.concatenate(boxes).astype(np.float32)
        corners, sides = boxes[:, None, :2], (boxes[:, 2:] - boxes[:, :2])[:, None]
        points = corners + SHAPE * sides + self.sway * len(images)
        for row, number in enumerate(index):
            points[row] += np.random.default_rng(zlib.crc32(images[number].tobytes())).normal(0, self.noise, (68, 2))
        masks = {}
        if self.has_masks:
            masks = {
                "visibility": np.tile(np.where(np.arange(68) < 48, 0.9, 0.1).astype(np.float32), (len(index), 1)),
                "crop_masks": np.full((len(index), 40, 40), 255, np.uint8),
                "mask_matrices": np.concatenate([np.eye(2) * sides / 40, corners.mT], axis=2).astype(np.float32),
            }
        sizes = np.array([image.shape[:2] for image in images])[index]
        scores = np.broadcast_to(np.float32(scores), len(index))
        return Faces(IBUG68, index, sizes, boxes, scores, points.astype(np.float32), **masks)


def _patches(image, min_size):
    _, _, stats, _ = cv2.connectedComponentsWithStats((image[..., 0] > 64).astype(np.uint8))
    stats = stats[1:][stats[1:, 2] >= min_size]
    return np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]].astype(np.float32)
