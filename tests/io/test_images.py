import io
import re
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from gpuforest.core.errors import InputError
from gpuforest.io.images import as_image, image_suffixes, is_encoded, read_if_open, read_image, write_image

Y, X = np.mgrid[:48, :64]
PHOTO = np.stack([X * 4, Y * 5, 255 - X - Y * 2], axis=-1).astype(np.uint8)
GREY = PHOTO[..., 0]
GREY_AS_RGB = np.dstack([GREY] * 3)

# How a camera stores the upright photo under each EXIF orientation.
STORED = {
    1: PHOTO,
    2: PHOTO[:, ::-1],
    3: PHOTO[::-1, ::-1],
    4: PHOTO[::-1],
    5: PHOTO.swapaxes(0, 1),
    6: np.rot90(PHOTO),
    7: PHOTO[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PHOTO, -1),
}


def encoded(format, image=PHOTO):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, format)
    return buffer.getvalue()


def assert_like(image, expected, tolerance):
    assert (image.shape, image.dtype) == (expected.shape, np.uint8)
    assert np.abs(image.astype(int) - expected).mean() <= tolerance


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_exif_orientation_comes_out_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / f"a{suffix}", exif=exif)
    assert_like(read_image(tmp_path / f"a{suffix}"), PHOTO, 3)


def test_a_turned_heic_is_turned_once():
    image = read_image(Path(__file__).with_name("turned.heic"))
    assert image.shape == (32, 16, 3)
    assert (image[2, 8].argmax(), image[-2, 8].argmax()) == (0, 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "image", "expected", "tolerance"),
    [
        ("grey.png", Image.fromarray(GREY), GREY_AS_RGB, 0),
        ("grey-alpha.png", Image.fromarray(GREY).convert("LA"), GREY_AS_RGB, 0),
        ("palette.png", Image.fromarray(PHOTO).quantize(), PHOTO, 4),
        ("palette-alpha.png", Image.fromarray(np.dstack([PHOTO, GREY // 2 + 128])).quantize(), PHOTO, 8),
        ("palette.gif", Image.fromarray(PHOTO), PHOTO, 4),
        ("rgba.png", Image.fromarray(PHOTO).convert("RGBA"), PHOTO, 0),
        ("cmyk.jpg", Image.fromarray(PHOTO).convert("CMYK"), PHOTO, 2),
        ("cmyk.tif", Image.fromarray(PHOTO).convert("CMYK"), PHOTO, 0),
        ("deep.png", Image.fromarray(GREY * np.uint16(257)), GREY_AS_RGB, 0),
        ("deep.pgm", Image.fromarray(GREY * np.uint16(257)), GREY_AS_RGB, 0),
        ("big-endian.tif", Image.fromarray((GREY * np.uint16(256)).astype(">u2")), GREY_AS_RGB, 0),
        ("float.tif", Image.fromarray(GREY / np.float32(255)), GREY_AS_RGB, 0),
        ("bits.png", Image.fromarray(GREY > 99), (GREY_AS_RGB > 99) * 255, 0),
        ("UPPER.JPG", Image.fromarray(PHOTO), PHOTO, 2),
    ],
)
def test_each_kind_of_file_gives_the_clean_photo(tmp_path, name, image, expected, tolerance):
    image.save(tmp_path / name)
    assert Path(name).suffix.lower() in image_suffixes()
    assert_like(read_image(tmp_path / name), expected, tolerance)


def test_sixteen_bit_colour(tmp_path):
    write_image(tmp_path / "a.png", PHOTO * np.uint16(257))
    assert_like(read_image(tmp_path / "a.png"), PHOTO, 0)


def test_odd_paths_and_a_wrong_extension(tmp_path):
    path = tmp_path / "IMG (1), [a]=b #2 写真 фото.png"
    write_image(path, PHOTO)
    assert_like(as_image(str(path.rename(path.with_suffix(".jpg"))), color="bgr"), PHOTO, 0)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF"]), st.floats(0, 0.85))
def test_a_cut_file_is_an_error(tmp_path_factory, format, share):
    path = tmp_path_factory.getbasetemp() / "cut.img"
    data = encoded(format, np.random.default_rng(0).integers(0, 256, PHOTO.shape, np.uint8))
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(InputError, match=r"cut\.img"):
        read_image(path)
    with pytest.raises(InputError):
        as_image(path.read_bytes())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_a_cut_pillow_image_is_an_input_error(format):
    data = encoded(format)
    with pytest.raises(InputError, match="truncated"):
        as_image(Image.open(io.BytesIO(data[: len(data) * 3 // 4])))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO])
def test_encoded_bytes_are_decoded_as_often_as_they_are_given(kind):
    data = kind(encoded("PNG"))
    assert is_encoded(data)
    for _ in range(2):
        assert_like(as_image(data, color="bgr"), PHOTO, 0)


@pytest.mark.parametrize("mode", ["r", "r|"])
def test_the_members_of_a_tar_shard_are_decoded(tmp_path, mode):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for name, photo in STORED.items():
            write_image(tmp_path / f"{name}.png", photo)
            shard.add(tmp_path / f"{name}.png")
    with tarfile.open(tmp_path / "shard.tar", mode) as shard:
        members = [read_if_open(shard.extractfile(member)) for member in shard]
    for member, photo in zip(members, STORED.values(), strict=True):
        assert_like(as_image(member), photo, 0)


def test_a_file_that_cannot_give_bytes_says_why(tmp_path):
    write_image(tmp_path / "a.png", PHOTO)
    with (tmp_path / "a.png").open() as text, pytest.raises(InputError, match="'rb'"):
        as_image(text)
    with (tmp_path / "a.png").open("rb") as file:
        assert_like(as_image(file), PHOTO, 0)
    with pytest.raises(InputError, match="closed file"):
        as_image(file)


def test_another_library_s_pillow_settings_neither_apply_nor_change(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    (tmp_path / "a.jpg").write_bytes(encoded("JPEG")[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_image(tmp_path / "a.jpg")
    assert (ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS) == (True, 10)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [18_000, 90_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    data = bytearray(encoded("PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="300 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize(("content", "reason"), [(None, "No such file"), (b"", "empty"), (b"<html>", "not an image")])
def test_errors_name_the_cause(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=f"a.jpg: .*{reason}"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("array", "color", "expected"),
    [
        (GREY, "rgb", GREY_AS_RGB),
        (GREY[..., None], "bgr", GREY_AS_RGB),
        (np.dstack([PHOTO, GREY]), "rgb", PHOTO),
        (np.dstack([PHOTO[..., ::-1], GREY]), "bgr", PHOTO),
        (PHOTO[::2, ::-3], "rgb", PHOTO[::2, ::-3]),
        (np.broadcast_to(PHOTO, PHOTO.shape), "rgb", PHOTO),
    ],
)
def test_arrays_of_bytes_are_viewed(array, color, expected):
    image = as_image(array, color)
    assert_like(image, expected, 0)
    assert np.shares_memory(image, array)


@pytest.mark.parametrize(
    "image", [PHOTO / 255, np.float16(PHOTO / 255), PHOTO * np.uint16(257), Image.fromarray(PHOTO)]
)
def test_other_depths_are_scaled(image):
    assert_like(as_image(image), PHOTO, 0)


def test_a_torch_tensor_is_viewed():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(PHOTO).permute(2, 0, 1).contiguous().permute(1, 2, 0)
    assert_like(as_image(tensor), PHOTO, 0)
    assert as_image(tensor).ctypes.data == tensor.data_ptr()


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (PHOTO.astype(float), "within 0 to 1"),
        (PHOTO / 128 - 1, "within 0 to 1"),
        (np.full((4, 4), np.nan), "within 0 to 1"),
        (PHOTO.astype(np.int64), "not int64"),
        (PHOTO.transpose(2, 0, 1), "channels to the last axis"),
        (PHOTO[:0], "(0, 64, 3)"),
        (None, "not NoneType"),
    ],
)
def test_unclear_arrays_are_refused(image, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        as_image(image)
