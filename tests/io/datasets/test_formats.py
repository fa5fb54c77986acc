"""What holds for every format, and the particulars of the text formats."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bench import label_files as made
from bench.label_files import FORMATS
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import IBUG68, LFW10, WFLW98
from gpuforest.io.datasets import read_dataset, read_what_is_sound

SAVED = {
    "clean": lambda text: text,
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
}


def label_paths(path):
    return sorted(path.glob("*.pts")) if path.is_dir() else [path]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_faces_however_it_is_saved(tmp_path, name, saved):
    write, scheme = FORMATS[name]
    points = made.made_up_points(scheme, 3)
    made.write_photos(tmp_path, 3)
    path = write(tmp_path, points)
    for file in label_paths(path):
        file.write_bytes(SAVED[saved](file.read_text()).encode())
    dataset = pickle.loads(pickle.dumps(read_dataset(path)))
    assert dataset.scheme == scheme
    assert_array_equal([sample.points for sample in dataset.samples], points)
    for row, sample in enumerate(dataset.samples):
        assert (sample.image, sample.hidden, sample.read_mask) == (tmp_path / f"{row}.jpg", None, None)
        assert sample.points.dtype == sample.box.dtype == np.float32
        bounds = np.r_[points[row].min(axis=0), points[row].max(axis=0)]
        assert_array_equal(sample.box, bounds if name == "pts" else [20, 22, 76, 82])


@pytest.mark.parametrize("prefix", ["my photos\\", ".\\my photos\\", "C:\\Users\\Zoë\\my photos\\", "/gone/my photos/"])
@pytest.mark.parametrize("name", ["coco", "dlib", "wflw", "dantone"])
def test_paths_from_another_machine_find_their_photos(tmp_path, name, prefix):
    write, scheme = FORMATS[name]
    made.write_photos(tmp_path / "my photos", 1)
    path = write(tmp_path, made.made_up_points(scheme, 1))
    written = json.dumps(prefix)[1:-1] if name == "coco" else prefix
    path.write_bytes(path.read_text().replace("0.jpg", written + "0.jpg").encode())
    assert read_dataset(path).samples[0].image == tmp_path / "my photos" / "0.jpg"


@pytest.mark.parametrize("name", FORMATS)
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    place=st.floats(0, 1),
    cut=st.integers(0, 12),
    text=st.sampled_from(["", "nan", "1e99", "-", "[]", " 7 ", "\n", "x"]),
)
def test_damage_gives_faces_or_an_input_error(tmp_path_factory, name, place, cut, text):
    write, scheme = FORMATS[name]
    path = write(tmp_path_factory.mktemp(name), made.made_up_points(scheme if name == "wflw" else LFW10, 2))
    file = label_paths(path)[0]
    clean = file.read_text()
    start = int(place * len(clean))
    file.write_text(clean[:start] + text + clean[start + cut :])
    try:
        dataset = read_dataset(path)
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert all(sample.points.shape == (len(dataset.scheme), 2) for sample in dataset.samples)


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("pts", "{\n", "{\n1,5 2,5\n", r"0\.pts:4: error: x and y must be numbers"),
        ("pts", "{\n", "{\n1 2 3\n", r"0\.pts:4: error: expected x and y"),
        ("pts", "{\n", "{\n1 2\n", "69 points, but its n_points is 68"),
        ("pts", "68\n{\n", "69\n{\n1 2\n", r"0\.pts: error: it has 69 points; expected 68"),
        ("wflw", " 0 0 1 ", " 0 0 ", r"wflw\.txt:1: error: the line has 206 fields"),
        ("wflw", " 0 0 1 ", " 0 0 1 0 ", r"wflw\.txt:1: error: the line has 208 fields"),
        ("dantone", " 0 10 ", " 0 10 4 ", r"lfw\.txt:3: error: the line has 27 numbers"),
        ("dlib", "name='1'", "name='00'", r"faces\.xml:5: error: two parts"),
        ("dlib", " left='20'", "", r"faces\.xml:5: error: 'left' is missing"),
        ("dlib", "</box>", "</bx>", r"faces\.xml:74: not valid XML: mismatched tag"),
        ("dlib", "<dataset>", "<annotations>", "from CVAT, export COCO Keypoints"),
        ("dlib", "<dataset>", "<!DOCTYPE d [<!ENTITY a 'b'>]><dataset>", "entities are not expanded"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, old, new, cause):
    write, scheme = FORMATS[name]
    path = write(tmp_path, made.made_up_points(scheme, 3))
    file = label_paths(path)[0]
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        read_dataset(path)


def test_sound_faces_are_kept_beside_the_faults(tmp_path):
    made.write_pts(tmp_path, made.made_up_points(LFW10, 4))
    (tmp_path / "1.pts").write_text("1 2\n3 4\n5 6\n")
    (tmp_path / "2.pts").write_bytes(b"\xff\xfe")
    dataset, faults = read_what_is_sound(tmp_path)
    assert [sample.image.name for sample in dataset.samples] == ["0.jpg", "3.jpg"]
    assert {fault.origin for fault in faults} == {str(tmp_path / "1.pts"), str(tmp_path / "2.pts")}


def test_pts_start_at_one_and_may_lack_points_or_share_a_photo(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "group.PNG").touch()
    (tmp_path / "a" / "._group_2.pts").write_bytes(b"\x00\x05\x16\x07\xff")
    (tmp_path / "a" / "group_2.pts").write_text("version: 1\nn_points: 4\n{\n1 1\n-1 -1\n11 1.5\n6 9\n}")
    (sample,) = read_dataset(tmp_path).samples
    assert sample.image == tmp_path / "a" / "group.PNG"
    assert_array_equal(sample.points, [[0, 0], [np.nan, np.nan], [10, 0.5], [5, 8]])
    assert_array_equal(sample.box, [0, 0, 10, 8])


def test_dlib_parts_sort_as_numbers_and_ignored_boxes_are_background(tmp_path):
    box = "left='1' top='2' width='30' height='40'"
    (tmp_path / "a.xml").write_text(f"""<dataset><images>
        <image file='a.jpg' width='50' height='60'>
        <box {box}><part name='p10' x='3' y='3'/>
        <part name='p2' x='2' y='9'/><part name='p1' x='1' y='1'/></box>
        <box {box}><part name='p10' x='5' y='5'/><part name='p2' x='2147483647' y='2147483647'/></box></image>
        <image file='b.jpg'><box {box} ignore='1'><part name='p1' x='1' y='1'/></box></image>
        </images></dataset>""")
    dataset = read_dataset(tmp_path / "a.xml")
    assert_array_equal([sample.points[:, 0] for sample in dataset.samples], [[1, 2, 3], [np.nan, np.nan, 5]])
    assert dataset.samples[0].image_size == (60, 50)
    assert [(b.image.name, b.ignore.tolist()) for b in dataset.backgrounds] == [("b.jpg", [[1, 2, 31, 42]])]


def test_wflw_is_read_as_it_unpacks_with_or_without_boxes(tmp_path):
    made.write_photos(tmp_path / "WFLW_images", 2)
    points = made.made_up_points(WFLW98, 2)
    path = made.write_wflw(tmp_path / "WFLW_annotations" / "list_98pt_test", points)
    path.write_text(path.read_text().replace("20 22 76 82 0 0 1 0 0 0 ", ""))
    sample = read_dataset(path).samples[1]
    assert sample.image == tmp_path / "WFLW_images" / "1.jpg"
    assert_array_equal(sample.box, np.r_[points[1].min(axis=0), points[1].max(axis=0)])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone.json", "no such file"),
        ("a.csv", "no known format"),
        ("a.zip", "unpack"),
        ("a.txt", "neither"),
        ("", "no .pts"),
    ],
)
def test_other_inputs_are_refused(tmp_path, name, cause):
    if name.startswith("a."):
        (tmp_path / name).write_text("1,2\n")
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path / name)


def test_published_files_agree_with_their_coco_copies(shared_data):
    dantone = read_dataset(shared_data / "formats" / "lfw" / "lfw_ffd_ann.txt")
    ibug = read_dataset(shared_data / "formats" / "pts")
    assert (dantone.scheme, len(dantone.samples), ibug.scheme, len(ibug.samples)) == (LFW10, 5, IBUG68, 4)
    assert all(sample.image.is_file() for sample in dantone.samples + ibug.samples)
    ours = dantone.samples[-1]
    (copy,) = (s for s in read_dataset(shared_data / "lfw" / "train.json").samples if s.image.name == ours.image.name)
    assert_allclose(ours.points - ours.box[:2], copy.points - copy.box[:2])
