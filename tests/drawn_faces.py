"""Cartoon faces with ten points and masks, from which a model can be learnt in seconds."""

import json

import cv2
import numpy as np

from gpuforest.core.schemes import LFW10

SIDE = 128
SHAPE = np.array([-30 - 22j, -12 - 22j, -17 + 24j, 17 + 24j, 31j, 19j, 12 - 22j, 30 - 22j, -9 + 6j, 9 + 6j]) / 100


def _pixels(points):
    return np.rint(np.c_[points.real, points.imag] * 16).astype(np.int32)


def _oval(centre, across, down):
    turn = np.linspace(0, 2 * np.pi, 32)
    return centre + across * np.cos(turn) + 1j * down * np.sin(turn)


def draw_face(random):
    """An RGB picture, its (10, 2) points, its box as x, y, width, height, and its mask."""
    size, centre = random.uniform(54, 70), complex(*random.uniform(56, 72, 2))
    step = size * np.exp(1j * random.normal(0, 0.15))
    shape = SHAPE.copy()
    shape[2:6] += 1j * random.uniform(-0.05, 0.05) + shape[2:6].real * random.uniform(-0.25, 0.25)
    shape += random.uniform(-0.05, 0.05)
    image = cv2.resize(random.integers(0, 130, (5, 5, 3), np.uint8), (SIDE, SIDE))
    mask = np.zeros((SIDE, SIDE), np.uint8)

    def fill(layer, outline, colour):
        cv2.fillPoly(layer, [_pixels(outline * step + centre)], colour, cv2.LINE_AA, 4)

    fill(image, _oval(-0.08j, 0.47, 0.62), (random.uniform(0.8, 1.1) * np.array([225, 180, 150])).tolist())
    fill(mask, _oval(-0.08j, 0.47, 0.62), 255)
    for eye in (shape[[0, 1]], shape[[6, 7]]):
        fill(image, _oval(eye.mean(), 0.09, 0.04), (30, 30, 60))
    fill(image, np.r_[shape[8:], shape[8:].mean() - 0.18j], (160, 110, 90))
    fill(image, shape[[2, 5, 3, 4]], (150, 30, 40))
    if random.random() < 0.4:
        cover = _oval(complex(*random.uniform(-0.4, 0.4, 2)), *random.uniform(0.12, 0.25, 2))
        fill(image, cover, (20, int(random.integers(60, 160)), 90))
        fill(mask, cover, 0)
    points = shape * step + centre
    corner = centre + complex(*random.normal(0, 2, 2)) - size / 2 * (1 + 1j)
    return image, np.c_[points.real, points.imag], [corner.real, corner.imag, size, size], mask > 127


def write_faces(folder, count, seed=0, masks=1.0):
    """A COCO file of `count` photos, the first `masks` share of them with masks."""
    folder.mkdir(parents=True, exist_ok=True)
    random, images, annotations = np.random.default_rng(seed), [], []
    for number in range(count):
        image, points, box, mask = draw_face(random)
        cv2.imwrite(str(folder / f"{number}.png"), image[..., ::-1])
        images.append({"id": number, "file_name": f"{number}.png", "width": SIDE, "height": SIDE})
        keypoints = np.c_[points, np.full(len(points), 2)].ravel().tolist()
        annotations.append({"id": number, "image_id": number, "category_id": 1, "bbox": box, "keypoints": keypoints})
        if number < masks * count:
            changes = np.flatnonzero(np.diff(np.r_[False, mask.ravel("F"), not mask[-1, -1]]))
            annotations[-1]["segmentation"] = {"size": [SIDE, SIDE], "counts": np.diff(np.r_[0, changes]).tolist()}
    categories = [{"id": 1, "name": "face", "keypoints": list(LFW10.names)}]
    path = folder / "faces.json"
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def drawn_batch(count, seed=99):
    """(N, S, S, 3) pictures, (N, 1, 4) boxes, (N, 10, 2) points and (N, S, S) masks."""
    random = np.random.default_rng(seed)
    images, points, boxes, masks = map(np.array, zip(*(draw_face(random) for _ in range(count)), strict=True))
    return images, np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]][:, None].astype(np.float32), points, masks
