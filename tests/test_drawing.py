from dataclasses import replace

import numpy as np
import pytest

from gpuforest.drawing import HIDDEN, VISIBLE, draw_faces
from tests.fake_model import FakeModel

GROUND = np.broadcast_to(np.uint8(128), (700, 700, 3))


def faces_in(box, **options):
    return FakeModel(**options).predict([GROUND], [np.array([box], np.float32)])


def test_visible_and_hidden_points_differ_in_shape_as_well_as_colour():
    faces = faces_in([20, 20, 680, 680])
    picture = draw_faces(GROUND, faces)
    marks = []
    for point, colour in ((0, VISIBLE), (50, HIDDEN)):
        x, y = np.rint(faces.points[0, point]).astype(int)
        marks.append((picture[y - 12 : y + 13, x - 12 : x + 13] == colour).all(axis=2))
    dot, cross = marks
    assert (dot[12, 12], dot[12, 18], dot[20, 20]) == (True, True, False)
    assert (cross[12, 12], cross[12, 18], cross[20, 20]) == (True, False, True)


@pytest.mark.parametrize("has_masks", [True, False])
def test_only_a_mask_tints_and_only_where_it_is(has_masks):
    picture = draw_faces(GROUND, faces_in([100, 100, 400, 400], has_masks=has_masks))
    assert (picture[250, 250, 2] > picture[250, 250, 0]) == has_masks
    assert (picture[450:] == 128).all()
    assert (picture == VISIBLE).all(axis=2).any()


@pytest.mark.parametrize("box", [[-50, -50, 30, 30], [5, 5, 25, 25]])
def test_tiny_faces_and_those_past_the_edge_are_drawn(box):
    assert (draw_faces(GROUND, replace(faces_in(box), track_ids=np.array([3]))) != 128).any()


def test_no_face_or_one_far_outside_leaves_the_picture_alone():
    far = faces_in([1e9, 1e9, 2e9, 2e9])
    assert (draw_faces(GROUND, far) == 128).all()
    assert (draw_faces(GROUND, far[:0]) == 128).all()
