import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pycocotools import mask as coco_tools

from bench import label_files as made
from gpuforest.core.errors import InputError
from gpuforest.core.schemes import LFW10
from gpuforest.io.datasets import read_boxed_faces, read_dataset
from gpuforest.io.datasets.coco_masks import read_segmentation

POINTS = made.made_up_points(LFW10, 2)


def read(folder, fields):
    return read_dataset(made.write_json(folder / "faces.json", fields))


def test_flags_become_hidden_and_missing_points(tmp_path):
    fields = made.coco_fields(POINTS)
    fields["annotations"][0]["keypoints"][2], fields["annotations"][0]["keypoints"][5] = 1, 0
    first, second = read(tmp_path, fields).samples
    assert (np.flatnonzero(first.hidden).tolist(), second.hidden.any()) == ([0], False)
    assert np.isnan(first.points).all(axis=1).tolist() == [False, True] + [False] * 8


def test_a_file_that_writes_one_for_every_point_has_no_hidden_flags(tmp_path):
    fields = made.coco_fields(POINTS)
    for annotation in fields["annotations"]:
        annotation["keypoints"][2::3] = [1] * 10
    assert [sample.hidden for sample in read(tmp_path, fields).samples] == [None, None]


def test_crowds_and_photos_without_faces_are_backgrounds(tmp_path):
    fields = made.coco_fields(made.made_up_points(LFW10, 4))
    fields["annotations"][1:] = [
        {"id": 8, "image_id": 1, "iscrowd": 1, "bbox": [1, 2, 3, 4]},
        {"id": 9, "image_id": 2, "bbox": [5, 5, 5, 5], "keypoints": [0] * 30},
    ]
    dataset = read(tmp_path, fields)
    assert len(dataset.samples) == 1
    assert [b.ignore.tolist() for b in dataset.backgrounds] == [[[1, 2, 4, 6]], [[5, 5, 10, 10]], []]
    del fields["annotations"][::2]
    assert read(tmp_path, fields).scheme is None


def test_cvat_export(tmp_path):
    fields = made.coco_fields(POINTS, names=[str(number) for number in range(1, 11)])
    for annotation, points in zip(fields["annotations"], POINTS, strict=True):
        annotation.update(segmentation=[], bbox=[*points.min(axis=0), *np.ptp(points, axis=0)])
    fields["annotations"][1].update(iscrowd=1, segmentation={"size": [96, 96], "counts": [9000, 216]})
    for subset in ("default", "", "other"):
        made.write_photos(tmp_path / "images" / subset, 2)
    path = made.write_json(tmp_path / "annotations" / "person_keypoints_default.json", fields)
    for given_path in (tmp_path, path):
        first, second = read_dataset(given_path).samples
        assert first.image == tmp_path / "images" / "default" / "0.jpg"
        assert (first.read_mask, second.read_mask(96, 96).sum()) == (None, 216)
        assert first.box[2] - first.box[0] > 1.4 * np.ptp(POINTS[0, :, 0])
    made.write_json(path.with_stem("person_keypoints_other"), fields)
    with pytest.raises(InputError, match="several subsets"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"keypoints": [1, 2, 2] * 9}, "9 points; expected 10"),
        ({"keypoints": [1, 2] * 10}, "20 numbers"),
        ({"keypoints": [1, 2, 0.7] * 10}, "v=0.7"),
        ({"keypoints": [1, float("inf"), 2] * 10}, "must be within"),
        ({"image_id": 77}, "77 is not among the images"),
        ({"bbox": [1, 2]}, "box has 2 numbers"),
        ({"segmentation": [[1, 2, 3, 4]]}, "three corners"),
        ({"segmentation": {"size": [96, 96]}}, "'counts' is missing"),
    ],
)
def test_a_fault_is_named_with_its_annotation(tmp_path, change, cause):
    fields = made.coco_fields(POINTS)
    fields["annotations"][1].update(change)
    with pytest.raises(InputError, match=f"annotation 2: error: .*{cause}"):
        read(tmp_path, fields)


def test_files_that_are_ambiguous_or_without_points_are_refused(tmp_path):
    fields = made.coco_fields(POINTS)
    fields["categories"].append({"id": 2, "name": "hand", "keypoints": list("abcdefghij")})
    assert read(tmp_path, fields).scheme == LFW10
    fields["annotations"][1]["category_id"] = 2
    with pytest.raises(InputError, match="'face', 'hand' have different points"):
        read(tmp_path, fields)
    with pytest.raises(InputError, match="no keypoints"):
        read(tmp_path, fields | {"annotations": [{"image_id": 0, "bbox": [1, 1, 5, 5]}]})
    with pytest.raises(InputError, match="not a COCO file"):
        read(tmp_path, [])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    runs=st.lists(st.integers(0, 40) | st.integers(0, 40_000), min_size=1, max_size=12),
    height=st.integers(1, 50),
)
def test_plain_and_compressed_runs_give_what_pycocotools_encoded(runs, height):
    runs[-1] += height - sum(runs) % height
    mask = np.concatenate([np.full(run, place % 2) for place, run in enumerate(runs)]).reshape(-1, height).T
    compressed = coco_tools.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    for counts in (runs, compressed):
        assert_array_equal(read_segmentation({"size": mask.shape, "counts": counts})(*mask.shape), mask)


def test_polygons_are_joined():
    expected = np.zeros((6, 9), bool)
    expected[1:4, 1:5] = expected[4:, 7:] = True
    assert_array_equal(read_segmentation([[1, 1, 5, 1, 5, 4, 1, 4], [7, 4, 12, 4, 12, 8, 7, 8]])(6, 9), expected)


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ({"size": [5, 4], "counts": [20]}, "mask is 4x5, but the photo is 5x4"),
        ({"size": [4, 5], "counts": [3, 4]}, "do not add up"),
        ({"size": [4, 5], "counts": [23, -3]}, "do not add up"),
        ({"size": [4, 5], "counts": "34"}, "do not add up"),
        ({"size": [4, 5], "counts": "3é"}, "damaged"),
        ({"size": [4, 5], "counts": "3o"}, "damaged"),
        ([[0, 0, 1e6, 0, 2, 2]], "far outside"),
        ([[0, 0, float("nan"), 0, 2, 2]], "far outside"),
    ],
)
def test_damaged_masks_are_refused(segmentation, cause):
    with pytest.raises(InputError, match=cause):
        read_segmentation(segmentation)(4, 5)


def test_faces_without_points_keep_their_boxes_and_masks(tmp_path):
    annotations = [
        {"image_id": 0, "bbox": [1, 0, 1, 2], "segmentation": {"size": [2, 3], "counts": [2, 2, 2]}},
        {"image_id": 0, "bbox": [0, 0, 3, 2], "iscrowd": 1},
        {"image_id": 0, "bbox": [0, 0, 1, 1]},
        {"image_id": 0},
    ]
    fields = {"images": [{"id": 0, "file_name": "a.jpg"}], "annotations": annotations}
    masked, plain = read_boxed_faces(made.write_json(tmp_path / "faces.json", fields))
    assert (masked.box.tolist(), masked.points.shape, plain.read_mask) == ([1, 0, 2, 2], (0, 2), None)
    assert_array_equal(masked.read_mask(2, 3), [[0, 1, 0]] * 2)
