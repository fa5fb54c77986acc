import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bench import label_files as made
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import BUILT_IN, COFW29, IBUG68, LFW10, Scheme
from gpuforest.io.datasets import read_dataset
from gpuforest.io.datasets.boxes import box_from_points
from gpuforest.io.datasets.shapes import misfit

POINTS = made.made_up_points(LFW10, 20)
FIVE = POINTS[:, [0, 7, 5, 2, 3]]


def read(folder, points, names=None, scheme=None, **category):
    fields = made.coco_fields(points, names)
    fields["categories"][0].update(category)
    return read_dataset(made.write_json(folder / "faces.json", fields), scheme)


@pytest.mark.parametrize("name", BUILT_IN)
def test_only_points_that_lie_like_a_built_in_scheme_get_it(tmp_path, caplog, name):
    scheme = BUILT_IN[name]
    points = made.made_up_points(scheme, 20)
    assert read(tmp_path, points, [f"pt_{n + 1}" for n in range(len(scheme))]).scheme == scheme
    assert not caplog.text
    own = read(tmp_path, np.roll(points, 1, axis=1)).scheme
    assert (own.mirror, own.unit) == (None, None)
    assert not set(own.names) & set(scheme.names)
    assert f"--scheme {name}" in caplog.text


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.sampled_from(list(BUILT_IN)), st.floats(-60, 60), st.floats(-40, 40), st.sampled_from([1, 30]))
def test_heads_that_all_turn_one_way_keep_their_scheme(tmp_path_factory, name, yaw, roll, count):
    folder = tmp_path_factory.mktemp("menpo")
    for number, (x, y) in enumerate((made.made_up_points(BUILT_IN[name], count) - made.SIDE // 2).swapaxes(1, 2)):
        depth = 15 - x**2 / 40
        turned = x * np.cos(np.radians(yaw)) + depth * np.sin(np.radians(yaw)) + 1j * y
        face = 50 + 50j + turned * np.exp(1j * np.radians(roll))
        header = f"version: 1\nn_points: {len(face)}\n{{"
        np.savetxt(
            folder / f"{number}.pts", np.c_[face.real, face.imag], "%.3f", header=header, footer="}", comments=""
        )
    assert read_dataset(folder).scheme.name == name


def test_a_fitting_mirror_table_is_not_enough(tmp_path):
    eyes_and_mouth_swapped = POINTS[:, [2, 1, 0, 7, 4, 5, 6, 3, 8, 9]]
    assert read(tmp_path, eyes_and_mouth_swapped).scheme.unit is None


def test_real_names_keep_a_user_s_own_scheme(tmp_path):
    names = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "imp", "jay"]
    assert read(tmp_path, POINTS, names).scheme == Scheme("custom10", tuple(names))


@pytest.mark.parametrize("names", [list(LFW10.names), [str(number) for number in range(1, 11)]])
def test_points_are_put_in_the_order_of_their_names(tmp_path, names):
    order = np.argsort(names)
    dataset = read(tmp_path, POINTS[:, order], sorted(names))
    assert dataset.scheme == LFW10
    assert_array_equal(dataset.samples[0].points, POINTS[0])


@pytest.mark.parametrize(
    ("names", "mirror"),
    [
        ("left_eye right_eye lip mouth_left mouth_right", (1, 0, 2, 4, 3)),
        ("LEye REye Lip mouthLeft mouthRight", (1, 0, 2, 4, 3)),
        ("eye.L eye.R lip LEFT-MOUTH RIGHT-MOUTH", (1, 0, 2, 4, 3)),
        ("left_eye right_eye lip mouth_1 mouth_2", None),
        ("left_1 right_2 lip left_2 right_1", None),
        ("left_eye right_eye lip left_mouth corner", None),
        ("cleft bright lip lower rim", None),
    ],
)
def test_names_give_a_mirror_table_only_if_it_fits(tmp_path, names, mirror):
    assert read(tmp_path, FIVE, names.split()).scheme.mirror == mirror


@pytest.mark.parametrize("table", [{"flip_idx": [1, 0, 2, 4, 3]}, {"flip_pairs": [[0, 1], [3, 4]]}])
def test_the_file_s_flip_table_is_used(tmp_path, table):
    assert read(tmp_path, FIVE, **table).scheme.mirror == (1, 0, 2, 4, 3)


def test_a_given_scheme_picks_points_by_name_or_else_in_turn(tmp_path):
    names = ["a", "b", "c", "d", "e"]
    picked = read(tmp_path, FIVE, names, Scheme("mine", ("e", "a", "c")))
    assert_array_equal(picked.samples[0].points, FIVE[0, [4, 0, 2]])
    assert_array_equal(read(tmp_path, FIVE, None, Scheme("mine", tuple(names))).samples[0].points, FIVE[0])
    with pytest.raises(InputError, match="have 5 points, but scheme 'lfw10' has 10"):
        read(tmp_path, FIVE, scheme=LFW10)
    with pytest.raises(InputError, match="lacks 'typo'"):
        read(tmp_path, FIVE, names, Scheme("mine", ("b", "a", "c", "d", "typo")))


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(scale=st.floats(0.1, 50), angle=st.floats(-3.1, 3.1), missing=st.sets(st.integers(0, 9), max_size=6))
def test_shapes_are_compared_whatever_their_place_size_and_roll(scale, angle, missing):
    shape = POINTS[0] @ [1, 1j]
    moved = shape * scale * np.exp(1j * angle) + 300
    moved[list(missing)] = np.nan
    assert_allclose(misfit(moved, shape), np.where(np.isnan(moved), np.nan, 0), atol=1e-4)


def test_points_in_a_line_still_get_a_box_with_area():
    box = box_from_points(np.array([[0, 5], [4, 5], [8, 5]], np.float32), Scheme("line", ("a", "b", "c")))
    assert_array_equal(box, [0, 3, 8, 7])


@pytest.mark.parametrize("scheme", [LFW10, COFW29], ids=["lfw10", "cofw29"])
def test_few_points_give_the_box_of_the_whole_face(shared_data, scheme):
    ratios = []
    for sample in read_dataset(shared_data / "300w" / "common.json").samples:
        points = sample.points[[IBUG68.names.index(name) for name in scheme.names if name in IBUG68.names]]
        size = sample.box[2] - sample.box[0]
        ratios.append((box_from_points(points, scheme) - sample.box) / size)
    assert np.abs(np.median(ratios, axis=0)).max() < 0.06
