import csv
import io
import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_tools

from gpuforest.core.schemes import IBUG68
from gpuforest.faces.records import face_records
from gpuforest.io.results import EXPORTS
from gpuforest.io.results.jsonl import decode_line, encode_line
from gpuforest.io.results.masks import png_mask, run_length_mask
from gpuforest.io.results.names import output_stem, renumbered
from tests.fake_model import FakeModel, scene

FACES = FakeModel(noise=0.3).predict([scene((10, 20), (90, 30))])


def export(folder, format, source="a.jpg", faces=FACES):
    size = {"width": 160, "height": 96}
    (folder / "faces.jsonl").write_bytes(
        encode_line({"source": source, "input": 0, **size}, face_records(faces))
        + encode_line({"source": "bad.jpg", "input": 1, "error": "bad.jpg: the file is empty"}, [])
        + encode_line({"source": "wall.jpg", "input": 2, **size}, [])
    )
    name, write = EXPORTS[format]
    with (folder / name).open("wb") as file:
        write(folder / "faces.jsonl", IBUG68, file)
    return folder / name


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_line_holds_the_faces_to_a_hundredth_of_a_pixel():
    face = json.loads(encode_line({"source": "a"}, face_records(FACES)))["faces"][1]
    np.testing.assert_allclose(face["points"], FACES.points[1], atol=0.0051)
    assert (face["box"], face["score"], face["visibility"][47:49]) == ([90, 30, 130, 70], 0.9, [0.9, 0.1])
    assert (face["regions"]["mouth"], face["regions"]["nose"], face["covered"]) == (0.1, 0.9, 0)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.binary(min_size=1))
def test_any_file_name_survives_on_one_line(raw):
    name = raw.decode(errors="surrogateescape")
    line = encode_line({"source": name}, [])
    assert line.count(b"\n") == 1
    assert json.loads(line.decode())["source"] == name


@pytest.mark.parametrize("has_masks", [True, False])
def test_csv_has_a_row_for_each_face_and_each_image_without_one(tmp_path, has_masks):
    faces = FakeModel(has_masks).predict([scene((10, 20), (90, 30))])
    rows = rows_of(export(tmp_path, "csv", 'фото, "1".jpg', faces))
    assert [(row["source"], row["face"]) for row in rows] == [
        *[('фото, "1".jpg', number) for number in "01"],
        *[(name, "") for name in ("bad.jpg", "wall.jpg")],
    ]
    assert all(None not in row and None not in row.values() for row in rows)
    assert float(rows[1]["y_67"]) == pytest.approx(faces.points[1, 67, 1], abs=0.01)
    assert rows[1]["visibility_67"] == rows[1]["mouth"] == ("0.1" if has_masks else "")
    assert rows[2]["error"] == "bad.jpg: the file is empty"


@pytest.mark.parametrize("name", ["=cmd.jpg", "+1.jpg", "-1.jpg", "@a.jpg", "\t=a.jpg", " =a.jpg"])
def test_a_name_like_a_formula_stays_text(tmp_path, name):
    assert rows_of(export(tmp_path, "csv", name))[0]["source"] == f"'{name}"


def test_coco_names_images_from_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    coco = json.loads(export(tmp_path / "out", "coco").read_bytes())
    assert [image["file_name"] for image in coco["images"]] == ["../a.jpg", "../wall.jpg"]
    second = coco["annotations"][1]
    assert (second["id"], second["image_id"], second["bbox"]) == (
        2,
        coco["images"][0]["id"],
        [90, 30, 40, 40],
    )
    keypoints = np.reshape(second["keypoints"], (68, 3))
    np.testing.assert_allclose(keypoints[:, :2], FACES.points[1], atol=0.01)
    assert keypoints[:, 2].tolist() == [2] * 48 + [1] * 20


def test_pts_files_count_from_one():
    files = dict(EXPORTS["pts"].files(decode_line(encode_line({"source": "a.jpg"}, face_records(FACES)))))
    assert list(files) == ["_0.pts", "_1.pts"]
    lines = files["_1.pts"].decode().splitlines()
    assert [*lines[:3], lines[-1]] == ["version: 1", "n_points: 68", "{", "}"]
    np.testing.assert_allclose(np.loadtxt(lines[3:-1]), FACES.points[1] + 1, atol=0.01)


def test_names_stay_short_and_folders_small():
    assert len(output_stem(0, "写" * 83 + ".jpg").encode()) < 200
    assert output_stem(1_234_567, "../a/b.jpg") == "12/1234567_b"


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(st.sampled_from(['"', ":", ",", "\\", "masks/", "000012_", '"input":3,', ',"faces":', "a"])).map("".join),
    st.sampled_from([0, 12, 100_000, 1_234_567]),
    st.sampled_from([0, 13, 100_001]),
)
def test_a_renumbered_line_is_the_line_at_that_place_whatever_the_name(source, old, new):
    def line(index):
        stem = output_stem(index, source)
        head = {"source": source, "input": index, "overlay": f"overlays/{stem}.jpg"}
        return encode_line(head, [{"mask": f"masks/{stem}_0.png"}])

    assert renumbered(line(old) * 2, new) == line(new) * 2
    assert decode_line(line(old)) == json.loads(line(old))


@st.composite
def masks_in_windows(draw):
    height, width = draw(st.sampled_from([(1, 1), (5, 3), (127, 255), (700, 411)]))
    ends = [sorted(draw(st.tuples(st.integers(0, side), st.integers(0, side)))) for side in (height, width)]
    window = tuple(slice(*pair) for pair in ends)
    mask = np.zeros((height, width), np.uint8)
    levels = draw(st.sampled_from([[255], [0], [0, 127, 128, 255]]))
    mask[window] = np.random.default_rng(0).choice(levels, mask[window].shape)
    return window, mask


@settings(derandomize=True, deadline=None, max_examples=100)
@given(masks_in_windows())
def test_a_mask_encoded_from_its_window_is_the_whole_mask(case):
    window, mask = case
    png = png_mask(window, mask[window], *mask.shape)
    Image.open(io.BytesIO(png)).verify()
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), mask)
    # Decoders may skip the stream's own checksum, and zlib does not.
    assert zlib.decompress(png[41:-16]) == np.pad(mask, [(0, 0), (1, 0)]).tobytes()
    expected = coco_tools.encode(np.asfortranarray(mask >= 128, np.uint8))
    assert run_length_mask(window, mask[window], *mask.shape) == expected | {"counts": expected["counts"].decode()}
