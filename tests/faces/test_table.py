from dataclasses import replace

import numpy as np
import pytest

from gpuforest.core.schemes import IBUG68


def test_the_columns_are_flat_copies_of_the_members(faces):
    columns = replace(faces, track_ids=np.arange(3)).to_dict()
    assert all(type(column) is np.ndarray and column.shape == (3,) for column in columns.values())
    expected = {
        "track_id": np.arange(3),
        "box_y1": faces.boxes[:, 3],
        "pitch": faces.head_pose[:, 1],
        "covered": faces.covered,
        "mouth": faces.regions["mouth"],
        "mouth_least_visibility": faces.least_visibility["mouth"],
        "left_eye_openness": faces.openness["left_eye"],
        "y_30": faces.points[:, 30, 1],
        "visibility_67": faces.visibility[:, 67],
    }
    np.testing.assert_equal({name: columns[name] for name in expected}, expected)
    assert not np.shares_memory(columns["score"], faces.scores)


def test_columns_follow_what_the_model_gives_and_not_the_number_of_faces(faces):
    assert list(faces[:0].to_dict()) == list(faces.to_dict())
    plain = replace(faces, visibility=None, crop_masks=None, mask_matrices=None).to_dict(points=False)
    assert len(plain) == 12
    assert {"x_0", "covered", "mouth"}.isdisjoint(plain)


def test_a_region_takes_no_other_column_s_name(faces):
    columns = replace(faces, scheme=replace(IBUG68, regions={"score": (0,), "x_0": (1,)})).to_dict()
    np.testing.assert_equal([columns["score"], columns["x_0"]], [faces.scores, faces.points[:, 0, 0]])
    np.testing.assert_equal([columns["region_score"], columns["region_x_0"]], list(faces.visibility.T[:2]))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_take_it_as_it_is(faces, library):
    columns = faces.to_dict()
    table = pytest.importorskip(library).DataFrame(columns)
    assert table.shape == (3, len(columns))
    np.testing.assert_array_equal(table["yaw"].to_numpy(), faces.head_pose[:, 0], strict=True)
