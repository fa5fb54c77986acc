from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.core.parts import opening_rows
from gpuforest.core.schemes import BUILT_IN, IBUG68


def iou(first, second):
    return ((first > 0.5) & (second > 0.5)).sum() / ((first > 0.5) | (second > 0.5)).sum()


def with_visibility(face, hidden):
    visibility = np.ones((1, 68), np.float32)
    visibility[0, hidden] = 0.1
    return replace(face, visibility=visibility)


@pytest.mark.parametrize("name", ["accurate", "fast"])
def test_a_bare_face_is_not_covered_and_a_covered_one_has_the_same_whole_mask(photos, name):
    faces = gpuforest.load(name, "cpu").predict(photos, max_faces=1)
    assert faces.covered[0] < 0.03
    for row in (1, 2):
        whole, mask = faces.whole_mask(row), faces.mask(row)
        assert iou(whole, faces.mask(0)) > 0.85 > 0.75 > iou(mask, faces.mask(0))
        assert faces.covered[row] == pytest.approx(1 - iou(mask, whole), abs=0.01)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(point=st.integers(27, 67), reach=st.integers(4, 30))
def test_what_is_cut_out_of_a_mask_comes_back_as_its_cover(faces, point, reach):
    bare = replace(faces[0], crop_masks=np.uint8(255) * (faces.crop_masks[:1] > 127))
    matrix = bare.mask_matrices[0]
    x, y = np.linalg.solve(matrix[:, :2], bare.points[0, point] - matrix[:, 2]).astype(int)
    masks = bare.crop_masks.copy()
    masks[0, max(y - reach, 0) : y + reach, max(x - reach, 0) : x + reach] = 0
    cut = replace(bare, crop_masks=masks)
    assert (cut.whole_mask(0) >= cut.mask(0)).all()
    assert iou(cut.whole_mask(0), bare.whole_mask(0)) > 0.9
    assert cut.covered[0] - bare.covered[0] == pytest.approx(1 - masks.sum() / bare.crop_masks.sum(), abs=0.05)


def test_a_fringe_is_cover_only_once_it_hides_the_eyes(faces):
    bare, matrix = faces[0], faces.mask_matrices[0]
    rows = np.linalg.solve(matrix[:, :2], (bare.points[0] - matrix[:, 2]).T)[1]

    def under_fringe(row):
        return replace(bare, crop_masks=bare.crop_masks * (np.arange(bare.crop_masks.shape[1]) > row)[:, None])

    assert under_fringe(rows[17:27].min()).covered[0] < 0.03
    assert under_fringe(rows[36:48].max()).covered[0] > 0.25


def test_a_face_with_no_visible_pixel_is_all_covered_and_still_has_a_shape(faces):
    hidden = replace(faces[0], crop_masks=np.zeros_like(faces.crop_masks[:1]))
    assert hidden.covered[0] == 1
    assert iou(hidden.whole_mask(0), faces.mask(0)) > 0.8
    assert faces[:0].covered.shape == (0,)


def test_a_mouth_with_one_corner_covered_passes_the_mean_but_not_the_least(faces):
    face = with_visibility(faces[0], [48, 49, 59, 60])
    assert face.regions["mouth"][0] > 0.5 > face.least_visibility["mouth"][0]
    assert face.least_visibility["nose"][0] == 1


def test_openness_is_height_over_width_at_any_roll(faces):
    points = np.zeros((68, 2))
    points[36:42] = [(0, 0), (10, -4), (20, -5), (30, 0), (20, 4), (10, 5)]
    points[42:48] = [(60, 0), (70, 0), (80, 0), (90, 0), (80, 0), (70, 0)]
    points[[48, 54, 62, 66]] = [(20, 70), (70, 70), (45, 60), (45, 85)]
    face = replace(with_visibility(faces[0], []), points=np.float32([points @ [[0.6, 0.8], [-0.8, 0.6]]]))
    assert {name: values[0] for name, values in face.openness.items()} == pytest.approx(
        {"left_eye": 0.3, "right_eye": 0, "mouth": 0.5}, abs=1e-6
    )


def test_openness_is_nan_only_where_the_part_is_hidden(faces):
    unknown = {name: np.isnan(values).tolist() for name, values in faces.openness.items()}
    assert unknown == {"left_eye": [False, False, True], "right_eye": [False] * 3, "mouth": [False, True, False]}
    assert np.isnan(with_visibility(faces[0], [43, 44]).openness["right_eye"][0])
    assert np.isfinite(list(replace(faces, visibility=None).openness.values())).all()


@pytest.mark.parametrize("scheme", BUILT_IN.values(), ids=BUILT_IN)
def test_each_scheme_s_eyes_mirror_each_other_and_lie_in_their_regions(scheme):
    openings = opening_rows(scheme)
    assert set(openings) == (set() if scheme.name == "lfw10" else {"left_eye", "right_eye", "mouth"})
    for name, rows in openings.items():
        assert set(sum(rows, ())) <= set(scheme.regions[name])
    if openings:
        left, right = openings["left_eye"], openings["right_eye"]
        assert [{scheme.mirror[row] for row in rows} for rows in left] == [set(right[at]) for at in (1, 0, 2, 3)]


def test_a_model_without_masks_says_so(faces):
    plain = gpuforest.Faces(IBUG68, faces.image_index, faces.image_sizes, faces.boxes, faces.scores, faces.points)
    for ask in (lambda: plain.whole_mask(0), lambda: plain.least_visibility, plain.aligned_masks):
        with pytest.raises(gpuforest.GpuforestError, match="no mask stage"):
            ask()
