import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.core.arrays import as_complex, as_pairs
from gpuforest.core.schemes import COFW29, IBUG68, Scheme
from gpuforest.drawing import AXES, draw_faces
from gpuforest.faces.pose import NETWORKS, rotation_matrices
from gpuforest.io.images import write_image
from gpuforest.training.face3d import train_face3d
from gpuforest.training.merlrav_pose import train_merlrav_pose
from gpuforest.training.posed_faces import Face3d

each_network = pytest.mark.parametrize("network", NETWORKS)


def with_points(faces, points, network="face3d"):
    return replace(faces[np.zeros(len(points), int)], points=as_pairs(points), pose_network=network)


def rough_head(faces):
    """(68, 3): the portrait's points, with the nose forward and the sides back."""
    points = faces.points[0] - faces.points[0].mean(axis=0)
    half = np.ptp(points[:, 0]) / 2
    depth = 0.9 * np.square(points[:, 0]) / half
    depth[27:36] -= half * np.array([0, 0.1, 0.2, 0.3, 0.05, 0.1, 0.12, 0.1, 0.05])
    return np.c_[points, depth]


def seen(head, angles):
    turned = head @ rotation_matrices(np.array(angles)).mT
    return turned[..., 0] + 1j * turned[..., 1]


def test_the_matrices_follow_the_signs_in_the_manual():
    yaw, pitch, roll = rotation_matrices(30 * np.eye(3))
    assert (yaw @ [0, 0, -1])[0] == pytest.approx(-0.5)  # The nose goes left,
    assert (pitch @ [0, 0, -1])[1] == pytest.approx(-0.5)  # up,
    assert (roll @ [0, -1, 0])[0] == pytest.approx(0.5)  # and the crown goes right.
    np.testing.assert_allclose(rotation_matrices(np.full((1, 3), 30))[0], pitch @ yaw @ roll, atol=1e-12)


@each_network
def test_turning_a_head_changes_the_angle_that_it_should(faces, network):
    turns = np.r_[np.zeros((1, 3)), 20 * np.eye(3), -20 * np.eye(3)]
    angles = with_points(faces, seen(rough_head(faces), turns), network).head_pose
    assert angles.dtype == np.float32
    assert np.abs(angles[0]).max() < 10
    np.testing.assert_allclose(angles - angles[0], turns, atol=7)


@each_network
@settings(derandomize=True, deadline=None, max_examples=25)
@given(yaw=st.floats(-35, 35), roll=st.floats(-180, 180), scale=st.floats(0.1, 30), shift=st.floats(-3000, 3000))
def test_pose_follows_the_image_as_it_is_moved_turned_and_mirrored(faces, network, yaw, roll, scale, shift):
    points = seen(rough_head(faces), [[yaw, 10, 0]])
    moved = points * scale * np.exp(1j * np.radians(roll)) + shift
    mirrored = -points[:, list(IBUG68.mirror)].conj()
    plain, turned, flipped = with_points(faces, np.r_[points, moved, mirrored], network).head_pose
    rolled, before, after = rotation_matrices(np.array([[0, 0, roll], plain, turned]))
    np.testing.assert_allclose(rolled @ before, after, atol=0.01)
    np.testing.assert_allclose(flipped, plain * [-1, 1, -1], atol=1e-3)


@each_network
def test_noise_moves_no_angle_far_even_in_profile(faces, network):
    head = rough_head(faces)
    noise = as_complex(np.random.default_rng(0).normal(0, 0.001 * np.ptp(head[:, 0]), (50, 68, 2)))
    for yaw in (0, 50, 90):
        assert with_points(faces, seen(head, [[yaw, 5, 5]]) + noise, network).head_pose.std(axis=0).max() < 1


def test_a_face_s_pose_does_not_depend_on_its_batch(faces):
    many = with_points(faces, seen(rough_head(faces), np.random.default_rng(0).uniform(-50, 50, (70, 3))))
    np.testing.assert_array_equal(np.concatenate([many[row].head_pose for row in range(70)]), many.head_pose)
    assert many[:0].head_pose.shape == (0, 3)


@pytest.mark.filterwarnings("error")
def test_points_in_one_place_give_numbers(faces):
    collapsed = with_points(faces, np.zeros((1, 68), np.complex64))
    assert np.isfinite([*collapsed.head_pose[0], *collapsed.crop_matrices("ffhq").ravel(), *collapsed.covered]).all()


def test_only_the_68_points_have_a_pose_whatever_their_names(faces):
    names = tuple(f"p{number}" for number in range(68))
    np.testing.assert_array_equal(replace(faces, scheme=Scheme("own", names, IBUG68.mirror)).head_pose, faces.head_pose)
    assert replace(faces, scheme=Scheme("unknown", names)).head_pose is None
    assert replace(faces, scheme=COFW29, points=faces.points[:, :29]).head_pose is None


def test_merlrav_s_network_serves_only_the_models_that_learnt_from_it(photos, tmp_path):
    bundled, box = gpuforest.load("points", "cpu"), [[80, 100, 270, 310]]
    bundled.save(tmp_path / "copy.npz")
    own = gpuforest.Model(bundled.stages, training={"data": ["ours.json"]})
    models = (bundled, gpuforest.load(tmp_path / "copy.npz", "cpu"), pickle.loads(pickle.dumps(bundled)), own)
    assert [model.predict(photos[0], box).pose_network for model in models] == [*["merlrav"] * 3, "face3d"]
    assert bundled.tracker().update(photos[0]).pose_network == "merlrav"


def test_axes_are_drawn_from_the_nose_only_if_asked(faces, photos):
    plain, with_axes = (draw_faces(photos[0], faces[0], axes) for axes in (False, True))
    x, y = faces.points[0, 30]
    (red_rows, red_columns), (green_rows, green_columns) = (
        (with_axes == colour).all(2).nonzero() for colour in AXES[:2]
    )
    assert red_columns.mean() - x > 30 > abs(red_rows.mean() - y)
    assert green_rows.mean() - y > 30 > abs(green_columns.mean() - x)
    assert not (plain == AXES[0]).all(axis=2).any()


def test_both_networks_can_be_trained_again(faces, photos, tmp_path, monkeypatch):
    head = rough_head(faces)
    mean = (head + head[list(IBUG68.mirror)] * [-1, 1, 1]) * [1, -1, -1] * 7.4 / np.ptp(head[:, 0])
    changes = np.random.default_rng(0).normal(0, 0.05, (2, 3, 68, 3)).astype(np.float32)
    np.savez(tmp_path / "3d.npz", mean=mean.astype(np.float32), identity=changes[0], expression=changes[1])
    for name in ("drawn", "photographed"):
        monkeypatch.setitem(NETWORKS, name, tmp_path / f"{name}.npz")

    train_face3d(tmp_path / "3d.npz", NETWORKS["drawn"], faces=4000)
    turns = [[0, 0, 0], [25, 0, 10], [-10, 15, 0]]
    posed = with_points(faces, seen(Face3d.read(tmp_path / "3d.npz").mean, turns), "drawn")
    np.testing.assert_allclose(posed.head_pose, turns, atol=5)

    write_image(tmp_path / "a.png", photos[0])
    labelled = [{"image_id": 0, "bbox": [85, 110, 180, 200], "head_pose": [0, 25, 0]}] * 8
    coco = {"images": [{"id": 0, "file_name": "a.png"}], "annotations": [*labelled, {"image_id": 0, "bbox": [0] * 4}]}
    (tmp_path / "train.json").write_text(json.dumps(coco))
    monkeypatch.setattr("gpuforest.training.pose_network.EPOCHS", 40)
    model = gpuforest.load("accurate", "cpu")
    train_merlrav_pose(tmp_path / "train.json", tmp_path / "3d.npz", [model], NETWORKS["photographed"])
    np.testing.assert_allclose(replace(faces[0], pose_network="photographed").head_pose, [[0, 25, 0]], atol=6)


@pytest.mark.parametrize(("name", "error"), [("accurate", 5.6), ("points", 7.0)])
def test_accuracy_on_aflw2000(shared_data, name, error):
    coco = json.loads((shared_data / "pose/test.json").read_text())
    files = {image["id"]: shared_data / "pose" / image["file_name"] for image in coco["images"]}
    boxes, truth = (np.array([face[key] for face in coco["annotations"]]) for key in ("bbox", "head_pose"))
    boxes[:, 2:] += boxes[:, :2]
    found = gpuforest.load(name).predict([files[face["image_id"]] for face in coco["annotations"]], boxes[:, None])
    assert np.abs((found.head_pose - truth + 180) % 360 - 180).mean() <= error
