"""The demo's photos: the U.S. Navy's portrait of Grace Hopper, which is in the public domain, and covered copies."""

import cv2
import numpy as np
from matplotlib.cbook import get_sample_data

from gpuforest.io.images import read_image

HEAD = np.s_[10:400, 90:440]


def _covered(photo: np.ndarray, outline: list[tuple[int, int]], material: np.ndarray) -> np.ndarray:
    alpha = np.zeros(photo.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [np.array(outline)], 255, cv2.LINE_AA)
    weights = alpha / np.float32(255)
    return cv2.blendLinear(photo, material, 1 - weights, weights)


def portraits() -> dict[str, np.ndarray]:
    photo = read_image(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    flag = np.roll(cv2.resize(photo[:375, :320], photo.shape[1::-1]), (110, 80), axis=(0, 1))
    folds = 1 + 0.05 * np.sin(np.arange(len(photo)) / 3.5)[:, None, None]
    cloth = np.broadcast_to(folds * (225, 228, 215), photo.shape).astype(np.uint8)
    face_mask = [
        (174, 232),
        (225, 226),
        (264, 208),
        (305, 224),
        (354, 226),
        (343, 285),
        (300, 335),
        (235, 335),
        (188, 288),
    ]
    photos = {
        "As it is": photo,
        "In a mask": _covered(photo, face_mask, cloth),
        "Behind a flag": _covered(photo, [(60, 120), (225, 150), (255, 250), (215, 420), (60, 420)], flag),
    }
    return {name: image[HEAD] for name, image in photos.items()}
