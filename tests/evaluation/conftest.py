import numpy as np
import pytest

from bench import label_files as made
from gpuforest.core.schemes import IBUG68
from gpuforest.io.datasets import read_dataset


@pytest.fixture
def dataset(tmp_path):
    """14 faces with outer eye corners 40 pixels apart, two hidden points each, and the box as their mask."""
    points = made.made_up_points(IBUG68, 14)
    points[:, 45] = points[:, 36] + np.array([40, 0])
    fields = made.coco_fields(points)
    for annotation in fields["annotations"]:
        annotation["keypoints"][2] = annotation["keypoints"][5] = 1
        annotation["segmentation"] = [[20, 22, 76, 22, 76, 82, 20, 82]]
    made.write_photos(tmp_path, len(points))
    return read_dataset(made.write_json(tmp_path / "faces.json", fields))
