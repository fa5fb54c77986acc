import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gpuforest import Faces
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import Scheme
from gpuforest.io import inputs
from gpuforest.io.images import encode_image

# From InsightFace's face_align.py.
PUBLISHED = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
FIVE = Scheme("five", ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right"))
each_template = pytest.mark.parametrize("template", ["arcface", "ffhq"])


def face_at(five, image_size=(400, 400), scheme=FIVE):
    blank = np.zeros(1, np.int64), np.array([image_size]), np.zeros((1, 4), np.float32), np.ones(1, np.float32)
    return Faces(scheme, *blank, np.float32([five]))


def five_of(faces):
    points = faces.points[0]
    return np.array([points[36:42].mean(axis=0), points[42:48].mean(axis=0), *points[[30, 48, 54]]])


def through(matrix, points):
    return points @ matrix[:, :2].T + matrix[:, 2]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(-180, 180), st.floats(0.2, 20), st.floats(-500, 4000), st.sampled_from([None, 50, 224]))
def test_arcface_takes_its_own_points_to_the_published_ones(roll, scale, shift, size):
    five = through(cv2.getRotationMatrix2D((0, 0), roll, scale), PUBLISHED) + shift
    matrix = face_at(five).crop_matrices("arcface", size)[0]
    np.testing.assert_allclose(through(matrix, five), PUBLISHED * (size or 112) / 112, atol=0.02)


def test_arcface_is_the_least_squares_fit_from_the_face_to_the_template(faces):
    equations = [row for x, y in five_of(faces) for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(equations, PUBLISHED.ravel())[0]
    np.testing.assert_allclose(faces.crop_matrices()[0], [[a, -b, x], [b, a, y]], atol=1e-3)


@pytest.mark.parametrize(("drop", "side"), [(100, 400), (150, 540)])
def test_ffhq_is_the_published_square(drop, side):
    """Its side is the larger of 4 eye distances and 3.6 drops to the mouth. Its centre is a tenth of a drop down."""
    matrix = face_at([[150, 200], [250, 200], [0, 0], [170, 200 + drop], [230, 200 + drop]]).crop_matrices("ffhq")[0]
    corners = np.array([200, 200 + drop / 10]) + side / 2 * np.array([[-1, -1], [1, 1]])
    np.testing.assert_allclose(through(matrix, corners), [[-0.5, -0.5], [1023.5, 1023.5]], atol=1e-3)


def test_ffhq_levels_the_face_by_both_the_eyes_and_the_mouth():
    matrix = face_at([[150, 200], [250, 200], [0, 0], [230, 280], [290, 280]]).crop_matrices("ffhq")[0]
    assert matrix[1, 0] / matrix[0, 0] == pytest.approx(60 / (100 + 80))


@each_template
def test_names_may_be_spelt_otherwise_and_mean_the_person_s_own_left(faces, template):
    names = ("rightEyeCenter", "LEFT_PUPIL", "Nose tip", "R mouth corner", "mouth-left")
    own = face_at(five_of(faces), scheme=Scheme("own", names))
    np.testing.assert_allclose(own.crop_matrices(template), faces[0].crop_matrices(template), atol=1e-3)


@each_template
def test_a_crop_shows_what_its_matrix_says(faces, photos, template):
    crops, matrices = faces.crops(photos, template, 400), faces.crop_matrices(template, 400)
    assert (crops.shape, crops.dtype, matrices.dtype) == ((3, 400, 400, 3), np.uint8, np.float32)
    for crop, matrix, photo in zip(crops, matrices, photos, strict=True):
        expected = cv2.warpAffine(photo, matrix, (400, 400), borderMode=cv2.BORDER_REFLECT)
        assert np.abs(crop - expected.astype(int)).mean() < 0.5


@pytest.mark.parametrize("scale", [1.5, 3.3, 9])
def test_a_large_face_is_not_aliased(scale):
    side = int(120 * scale)
    stripes = np.broadcast_to(np.resize(np.uint8([0, 255]), side), (side, side))
    face = face_at((PUBLISHED + 4) * scale, (side, side))
    assert cv2.warpAffine(stripes, face.crop_matrices()[0], (112, 112)).std() > 60
    crop = face.crops(stripes)[0]
    assert crop.std() < 140 / scale  # The exact mean over a pixel leaves up to 127.5 / scale.
    assert crop.mean() == pytest.approx(127.5, abs=2)


def test_arcface_is_black_outside_the_image_and_keeps_colours_exactly():
    image = np.random.default_rng(0).integers(1, 256, (80, 90, 3), np.uint8)
    crop = face_at(PUBLISHED - 10, image.shape[:2]).crops(image)[0]
    assert np.abs(crop - np.pad(image, [(10, 22), (10, 12), (0, 0)]).astype(int)).max() <= 8
    flat = face_at(PUBLISHED * 2.7 + 5, (400, 400)).crops(np.broadcast_to(np.uint8([255, 1, 77]), (400, 400, 3)))
    assert (flat == [255, 1, 77]).all()


def test_every_form_of_the_images_gives_the_same_crops(faces, photos, tmp_path, monkeypatch):
    expected, encoded = faces.crops(photos), [encode_image(photo, ".png") for photo in photos]
    (tmp_path / "0.png").write_bytes(encoded[0])
    monkeypatch.setattr(inputs, "GROUP_IMAGES", 2)
    order = np.array([2, 0, 2, 1])
    for images in (np.stack(photos), np.stack(photos) / 255, iter(photos), encoded):
        np.testing.assert_array_equal(faces[order].crops(images), expected[order])
    mixed = [tmp_path / "0.png", io.BytesIO(encoded[1]), Image.fromarray(photos[2])]
    np.testing.assert_array_equal(faces.crops(mixed), expected)
    np.testing.assert_array_equal(faces.crops(np.stack(photos)[..., ::-1], color="bgr"), expected)
    np.testing.assert_array_equal(faces[0].crops(str(tmp_path / "0.png")), expected[:1])
    np.testing.assert_array_equal(faces[2].crops(photos[2]), expected[2:])
    np.testing.assert_array_equal(faces[1].crops([b"unread", photos[1], "missing.jpg"]), expected[1:2])
    assert faces[:0].crops(photos, "ffhq").shape == (0, 1024, 1024, 3)
    assert (
        faces[:0].crops([]).shape[0] == len(faces[:0].aligned_masks(whole=True)) == len(faces[:0].crop_matrices()) == 0
    )


def test_wrong_calls_name_their_cause(faces, photos):
    calls = {
        "a face is in image 2, but there are 2": lambda: faces.crops(photos[:2]),
        "a face is in image 2, but there are 1": lambda: faces.crops(photos[2]),
        "image 1 is 175x195, but its faces were found in one of 350x390": lambda: faces.crops(
            [photos[0], photos[1][::2, ::2], photos[2]]
        ),
        "'arcface' or 'ffhq', not 'vgg'": lambda: faces.crop_matrices("vgg"),
        "from 1 to 4096, not 0": lambda: faces.crops(photos, size=0),
        "from 1 to 4096, not 112.5": lambda: faces.aligned_masks(size=112.5),
        "color must be": lambda: faces.crops(photos, color="yuv"),
        "must be a sequence": lambda: faces.crops(None),
        "need points named left_eye": face_at(PUBLISHED, scheme=Scheme("own", tuple("abcde"))).crop_matrices,
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()


@each_template
@pytest.mark.parametrize("whole", [False, True])
def test_an_aligned_mask_is_the_image_s_mask_as_the_crop_sees_it(faces, template, whole):
    cut_off = replace(faces, image_sizes=faces.image_sizes - [120, 0])
    masks, matrices = cut_off.aligned_masks(template, 256, whole=whole), cut_off.crop_matrices(template, 256)
    for row in range(len(faces)):
        in_image = (cut_off.whole_mask if whole else cut_off.mask)(row)
        assert np.abs(masks[row] / 255 - cv2.warpAffine(in_image, matrices[row], (256, 256))).mean() < 0.004
