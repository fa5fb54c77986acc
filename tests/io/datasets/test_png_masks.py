import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from gpuforest.core.errors import InputError
from gpuforest.io.datasets import Sample
from gpuforest.io.datasets.png_masks import attach_masks

FACE = np.zeros((8, 12), np.uint8)
FACE[2:6, 1:4] = FACE[2:6, 8:11] = 1


def face_in(photo, box=(0, 0, 12, 8)):
    return Sample(photo, np.array(box, np.float32), np.zeros((3, 2), np.float32))


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours)
    return image


def painted(background, face):
    return Image.fromarray(np.array([background, face], np.uint8)[FACE])


def read(folder, image):
    image.save(folder / "a.png")
    return attach_masks([face_in(folder / "photos" / "a.jpg")], folder)[0].read_mask(8, 12)


KINDS = {
    "0 and 1": Image.fromarray(FACE),
    "0 and 255": Image.fromarray(FACE * 255),
    "soft": Image.fromarray(FACE * 200 + 30),
    "1 bit": Image.fromarray(FACE > 0),
    "16 bits": Image.fromarray(FACE * np.uint16(60_000) + 300),
    "palette": with_palette(FACE, [0, 0, 0, 128, 0, 0]),
    "palette with white first": with_palette(1 - FACE, [255, 255, 255, 0, 0, 0]),
    "palette without black": with_palette(FACE, [68, 1, 84, 20, 60, 30]),
    "colour": painted((0, 0, 0), (0, 0, 90)),
    "opaque": painted((0, 0, 0, 255), (255, 255, 255, 255)),
    "transparent": painted((255, 255, 255, 0), (0, 0, 0, 255)),
    "translucent paint": painted((0, 0, 0, 0), (255, 0, 0, 100)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_png_gives_the_same_mask(tmp_path, kind):
    assert_array_equal(read(tmp_path, KINDS[kind]), FACE > 0, strict=True)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (Image.fromarray(FACE + np.eye(8, 12, dtype=np.uint8) * 2), "class numbers"),
        (with_palette(FACE + np.eye(8, 12, dtype=np.uint8), [0, 0, 0, 128, 0, 0, 0, 128, 0]), "two colours"),
        (painted((0, 0, 255), (0, 255, 0)), "neither of its colours is black"),
        (Image.fromarray(FACE.T), "is 8x12, but the photo is 12x8"),
    ],
)
def test_ambiguous_masks_are_refused(tmp_path, image, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, image)


def test_a_photo_s_faces_each_get_their_own_part(tmp_path):
    Image.fromarray(FACE).save(tmp_path / "a.png")
    left, right = attach_masks([face_in(tmp_path / "a.jpg", (x, 1, x + 4, 7)) for x in (0, 7)], tmp_path)
    assert_array_equal(left.read_mask(8, 12), FACE * (np.arange(12) < 6))
    assert_array_equal(right.read_mask(8, 12), FACE * (np.arange(12) > 6))


def test_photos_of_the_same_name_need_subfolders(tmp_path):
    samples = [face_in(tmp_path / "photos" / person / "1.jpg") for person in ("ann", "bo")]
    with pytest.raises(InputError, match=r"no mask named after a photo, such as 1\.png"):
        attach_masks(samples, tmp_path)
    (tmp_path / "1.png").touch()
    with pytest.raises(InputError, match="could be the mask of"):
        attach_masks(samples, tmp_path)
    (tmp_path / "bo").mkdir()
    (tmp_path / "1.png").rename(tmp_path / "bo" / "1.png")
    ann, bo = attach_masks(samples, tmp_path)
    assert (ann.read_mask, bo.read_mask.path) == (None, tmp_path / "bo" / "1.png")
