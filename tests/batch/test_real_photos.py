"""A bundled model on a real portrait and on real clips."""

import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

import gpuforest
from gpuforest.cli import main
from gpuforest.io.images import read_image
from gpuforest.io.video import read_frames

PORTRAIT = cv2.resize(read_image(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)), (256, 300))
BOX = np.array([[80, 62, 182, 164]], np.float32)


@pytest.fixture(scope="module")
def model():
    return gpuforest.load("fast", "cpu")


def test_each_kind_of_file_gives_the_clean_photo_s_points(model):
    photo = Image.fromarray(PORTRAIT)
    kinds = {
        "grey.png": photo.convert("L"),
        "palette.png": photo.quantize(),
        "rgba.PNG": photo.convert("RGBA"),
        "cmyk.JPG": photo.convert("CMYK"),
        "deep.png": Image.fromarray(np.asarray(photo.convert("L")) * np.uint16(257)),
    }
    for name, image in kinds.items():
        image.save(name)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PORTRAIT)).save("turned.jpg", exif=exif)
    names = [*kinds, "turned.jpg"]
    clean = model.predict(PORTRAIT, BOX).points
    for name, faces in zip(names, model.stream(names, [BOX] * len(names)), strict=True):
        assert np.linalg.norm(faces.points - clean, axis=2).mean() < 2, name


def test_the_command_and_the_api_agree(model, records):
    face = PORTRAIT[62:164, 80:182]
    Image.fromarray(face).save("face.png")
    assert main(["predict", "face.png", "-o", "out", "--model", "fast", "--device", "cpu", "--cropped", "--masks"]) == 0
    (written,) = records()[0]["faces"]
    faces = model.predict(face, [[0, 0, 102, 102]])
    np.testing.assert_array_equal(model.predict("face.png", [[0, 0, 102, 102]]).points, faces.points)
    np.testing.assert_allclose(written["points"], faces.points[0], atol=0.01)
    np.testing.assert_allclose(read_image(Path("out", written["mask"]))[..., 0] / 255, faces.mask(0), atol=1e-6)


def test_a_stream_calls_the_user_s_detector_one_at_a_time(model):
    busy = threading.Lock()

    def detector(image):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return BOX

    images = [PORTRAIT] * (model.batch_size + 8)
    assert all(len(faces) == 1 for faces in model.stream(images, detector=detector, threads=2))


def noisy_pan(speed, count):
    rng = np.random.default_rng(0)
    for step in range(count):
        frame = cv2.warpAffine(PORTRAIT, np.float32([[1, 0, speed * step], [0, 1, 0]]), (320, 240))
        yield np.clip(frame + rng.normal(0, 5, frame.shape), 0, 255).astype(np.uint8)


def alone_and_tracked(model, speed, count):
    frames = list(noisy_pan(speed, count))
    boxes = [BOX + speed * step * np.float32([1, 0, 1, 0]) for step in range(count)]
    tracker = model.tracker(detector=lambda _: BOX, detect_every=count)
    tracked = np.concatenate([tracker.update(frame).points for frame in frames])
    return model.predict(frames, boxes).points[10:], tracked[10:]


def test_jitter_halves_on_a_noisy_still(model):
    alone, tracked = alone_and_tracked(model, 0, 50)
    assert tracked.std(axis=0).mean() < alone.std(axis=0).mean() / 2


def test_points_keep_up_with_a_pan(model):
    alone, tracked = alone_and_tracked(model, 3.5, 30)
    assert abs((alone - tracked)[..., 0].mean()) < 1


@pytest.mark.parametrize(
    ("clip", "top", "points"),
    [("bird", 66, range(48, 68)), ("eat", 106, [7, 8, 9]), ("thanks", 62, [7, 8, 9])],
)
def test_a_track_survives_a_hand_over_the_mouth_or_chin(model, shared_data, clip, top, points):
    tracker = model.tracker(detector=lambda _: [[275, top, 347, top + 72]], detect_every=999, patience=0)
    results = [tracker.update(frame.image) for frame in read_frames(shared_data / f"video/{clip}.mkv")]
    assert {tuple(faces.track_ids) for faces in results} == {(0,)}
    hidden = np.array([(faces.visibility[0, list(points)] < 0.5).mean() for faces in results])
    assert hidden[:8].max() == hidden[-3:].max() == 0
    assert hidden.max() > 0.3
