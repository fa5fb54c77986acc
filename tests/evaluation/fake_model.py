"""A stand-in model whose predictions are the labels, spoilt in a known way."""

import numpy as np
from PIL import Image

from gpuforest.faces import Faces


class FakeModel:
    """Each point lies `shift` pixels to the right, plus noise. The mask is the left `share` of the box."""

    batch_size = 5

    def __init__(self, dataset, shift=0.0, noise=0.0, share=1.0, has_masks=True, scheme=None):
        self.scheme, self.has_masks = scheme or dataset.scheme, has_masks
        self.shift, self.noise, self.share = shift, noise, share
        self.known = {(sample.image, *sample.box.round(1)): (row, sample) for row, sample in enumerate(dataset.samples)}
        self.calls = []

    def predict(self, images, boxes):
        self.calls.append(list(images))
        pairs = zip(images, boxes, strict=True)
        return Faces.concatenate([self._face(photo, box) for photo, group in pairs for box in np.float32(group)])

    def _face(self, photo, box):
        row, sample = self.known[photo, *box.round(1)]
        random, count = np.random.default_rng(row), len(self.scheme)
        points = np.resize(np.nan_to_num(sample.points), (count, 2)) + random.normal(0, self.noise, (count, 2))
        points[:, 0] += self.shift
        hidden = np.resize(False if sample.hidden is None else sample.hidden, count)
        visibility = np.clip(0.9 - 0.8 * hidden + random.normal(0, self.noise / 8, count), 0, 1).round(2)
        scale = (box[2:] - box[:2]) / 64
        masks = {
            "visibility": np.float32([visibility]),
            "crop_masks": np.uint8([np.tile(255 * (np.arange(64) < 64 * self.share), (64, 1))]),
            "mask_matrices": np.float32([np.c_[np.diag(scale), box[:2] + scale / 2 - 0.5]]),
        }
        with Image.open(photo) as image:
            size = np.array([image.size[::-1]])
        arrays = (np.zeros(1, int), size, box[None], np.ones(1, np.float32), np.float32([points]))
        return Faces(self.scheme, *arrays, **masks if self.has_masks else {})
