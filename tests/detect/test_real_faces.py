"""The bundled detector, on photos that it was not trained on."""

import cv2
import numpy as np

import gpuforest
from gpuforest.core.geometry import box_similarities
from gpuforest.io.datasets import read_dataset
from gpuforest.io.images import read_image


def test_a_crowd_of_covered_faces_is_found(shared_data):
    """Eight rows of eight faces, each 40 pixels wide in a square of 50."""
    tiles = []
    for sample in read_dataset(shared_data / "cofw/test68.json").samples[:64]:
        side, centre = box_similarities(sample.box[None])[0]
        square = cv2.getRectSubPix(read_image(sample.image), (round(1.25 * side.real),) * 2, (centre.real, centre.imag))
        tiles.append(cv2.resize(square, (50, 50), interpolation=cv2.INTER_AREA))
    centres = box_similarities(
        gpuforest.load("points", "cpu").predict(np.vstack([np.hstack(tiles[row::8]) for row in range(8)])).boxes
    )[:, 1]
    squares = {(int(centre.real // 50), int(centre.imag // 50)) for centre in centres}
    assert len(centres) == len(squares) >= 58


def test_scenes_give_few_false_alarms(shared_data):
    photos = read_dataset(shared_data / "scenes/test.json").backgrounds
    scenes = [scene for scene in photos if not len(scene.ignore)]
    assert len(gpuforest.load(device="cpu").predict([scene.image for scene in scenes])) <= 0.05 * len(scenes)
