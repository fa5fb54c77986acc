"""`predict` takes encoded bytes and open files as it takes paths."""

import io

import numpy as np
import pytest

import gpuforest
from gpuforest.core.errors import InputError
from gpuforest.io import inputs
from gpuforest.io.images import encode_image
from tests.drawn_faces import drawn_batch

IMAGES, BOXES = drawn_batch(3)[:2]
ENCODED = [encode_image(image, ".png") for image in IMAGES]


@pytest.fixture(scope="module")
def model():
    return gpuforest.load("points", "cpu")


def closing_files():
    for data in ENCODED:
        with io.BytesIO(data) as file:
            yield file


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO])
def test_alone_and_in_a_list_they_give_the_pixels_faces(model, kind):
    expected = model.predict(IMAGES, BOXES).points
    np.testing.assert_array_equal(model.predict(kind(ENCODED[0]), BOXES[0], color="bgr").points, expected[:1])
    np.testing.assert_array_equal(model.predict([*map(kind, ENCODED[:2]), IMAGES[2]], BOXES).points, expected)


def test_a_generator_may_close_each_file(model):
    np.testing.assert_array_equal(model.predict(closing_files(), BOXES).points, model.predict(IMAGES, BOXES).points)


def test_a_damaged_one_is_named(model):
    with pytest.raises(InputError, match=r"^image 1: .*truncated"):
        model.predict([ENCODED[0], io.BytesIO(ENCODED[1][:999])], BOXES[:2])


def test_a_long_list_of_files_is_read_a_group_at_a_time(model, monkeypatch):
    monkeypatch.setattr(inputs, "GROUP_IMAGES", 2)
    files = [io.BytesIO(ENCODED[0]) for _ in range(40)]
    _, group = next(inputs.image_groups(files, "rgb", model.backend))
    assert len(group) == 2 <= sum(file.tell() > 0 for file in files) < 20
