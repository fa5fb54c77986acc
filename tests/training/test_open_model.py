import json
import sys
import threading
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.core.errors import InputError
from gpuforest.detect import read_detector
from gpuforest.io.images import read_image, write_image
from gpuforest.stages.files import PRETRAINED
from gpuforest.training.open_model.faces import labelled_faces
from gpuforest.training.open_model.guard import ForbiddenSourceError, only_open_sources
from gpuforest.training.open_model.mesh import CURVES, jaw_offsets, points_of
from gpuforest.training.open_model.recipe import OpenRecipe, retrain_open
from gpuforest.training.open_model.teacher import mediapipe_labels
from tests.small_models import SMALL

SIDE, COUNT = 96, 20
DECOYS = ("300w/train.json", "fairface/test.json", "fairface/test/0.png", "occluders/hands/0.png", "yunet.onnx")


@pytest.fixture(scope="module")
def face3d():
    """(68, 3), 1 wide and symmetric, with y down and the nose nearest."""
    flat = gpuforest.load("points", "cpu").mean_shape
    return np.c_[flat.real, flat.imag, flat.real**2].astype(np.float32)


def mesh_through(points):
    """A mesh whose curves trace these (68, 3) points."""
    mesh = np.tile(points[30], (468, 1))
    for own, vertices, _ in CURVES:
        along = np.linspace(0, len(own) - 1, len(vertices))
        mesh[list(vertices)] = np.transpose([np.interp(along, range(len(own)), axis) for axis in points[list(own)].T])
    return mesh


def portraits(face3d):
    """Photos, and labels as MediaPipe gives them."""
    random, points = np.random.default_rng(0), 0.7 * SIDE * face3d + [(SIDE - 1) / 2, SIDE / 2, 0]
    photos = random.integers(0, 90, (COUNT, SIDE, SIDE, 3), np.uint8)
    for photo in photos:
        cv2.fillConvexPoly(photo, cv2.convexHull(points[:, :2].astype(np.int32)), (210, 160, 130))
        for x, y in points[17:, :2].astype(int).tolist():
            cv2.circle(photo, (x, y), 1, (60, 30, 30), -1)
    meshes = np.tile(mesh_through(points), (COUNT, 2, 1, 1)).astype(np.float32)
    return photos, {"meshes": meshes, "people": np.full((COUNT, SIDE, SIDE), 255, np.uint8)}


def write_set(folder, images, is_crowd):
    (folder / "train").mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "face"}]}
    for number, image in enumerate(images):
        write_image(folder / f"train/{number}.png", image)
        coco["images"].append({"id": number, "file_name": f"train/{number}.png"})
        own = {"id": number, "image_id": number, "category_id": 1, "iscrowd": is_crowd}
        coco["annotations"].append(own | {"bbox": [0, 0, 5, 5] if is_crowd else [10, 10, 76, 76]})
    (folder / "train.json").write_text(json.dumps(coco))


@pytest.fixture
def data(face3d, tmp_path):
    folder, (photos, labels) = tmp_path / "data", portraits(face3d)
    write_set(folder / "fairface", photos, 0)
    blots = np.random.default_rng(0).integers(0, 256, (6, 20, 20, 3), np.uint8)
    write_set(folder / "free", [cv2.resize(small, (200, 160)) for small in blots], 1)
    (folder / "free/objects").mkdir()
    cv2.imwrite(str(folder / "free/objects/cup.png"), np.pad(np.full((30, 30, 4), 255, np.uint8), ((4,), (4,), (0,))))
    (folder / "face3d").mkdir()
    none = np.zeros((1, 68, 3))
    np.savez(folder / "face3d/ict68.npz", mean=face3d * [1, -1, -1], identity=none, expression=none)
    np.savez(tmp_path / "labels.npz", checksum=zlib.crc32(photos.data), **labels)
    for name in DECOYS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((folder / "free/train/0.png").read_bytes())
    return folder


@pytest.fixture
def opened():
    """The paths that Python opens during the test. An audit hook cannot be removed, so it is only silenced."""
    paths, listening = set(), [True]

    def hook(event, arguments):
        if listening and event == "open" and isinstance(arguments[0], str | Path):
            paths.add(Path(arguments[0]))

    sys.addaudithook(hook)
    yield paths
    listening.clear()


def test_the_recipe_opens_only_the_open_sources(data, tmp_path, opened):
    pytest.importorskip("torch")
    from gpuforest.training.detector.recipe import Recipe, Schedule

    brief = [*SMALL["accurate"][1:], "locate.max_steps=3", "glomface.max_steps=3", "data.validation=0.2"]
    detector = Recipe(((4, 4),), 400, 40, 0.2, (0.4, 0.3, 0.2), *[Schedule(1, 3, 24, 30, 4, True)] * 3)
    recipe = OpenRecipe(data, tmp_path / "out", "cpu", brief, tmp_path / "labels.npz", detector=detector)
    opened.clear()
    retrain_open(recipe, ["open", "open_detector"])

    sources = {path.relative_to(data) for path in opened if path.is_relative_to(data)}
    assert {str(path.parent if path.suffix == ".png" else path) for path in sources} == {
        *("fairface/train.json", "fairface/train"),
        *("free/train.json", "free/train", "free/objects"),
        "face3d/ict68.npz",
    }
    assert {path.name for path in opened if path.parent == PRETRAINED} <= {"face3d.npz"}
    model = gpuforest.load(tmp_path / "out/open.npz", "cpu")
    assert model.terms.startswith("Commercial use is allowed")
    assert read_detector(tmp_path / "out/open_detector.npz", model.backend)


@pytest.mark.parametrize("name", [*DECOYS, "free/../300w/train.json"])
def test_a_slip_to_other_data_stops_the_run(data, name):
    with only_open_sources(data), pytest.raises(ForbiddenSourceError):
        read_image(data / name)
    assert read_image(data / name).any()


@pytest.mark.parametrize("name", ["accurate", "fast", "points"])
def test_a_slip_to_another_model_stops_the_run(data, name):
    with only_open_sources(data), pytest.raises(ForbiddenSourceError):
        gpuforest.load(name, "cpu")


def test_a_link_or_another_thread_is_no_way_round(data):
    (link := data / "free/train/link.png").symlink_to(data / "fairface/test/0.png")
    errors = []

    def read():
        with pytest.raises(ForbiddenSourceError) as error:
            link.read_bytes()
        errors.append(str(error.value))

    with only_open_sources(data):
        (thread := threading.Thread(target=read)).start()
        thread.join()
    assert [error.endswith("0.png") for error in errors] == [True]


def test_points_are_found_again_on_a_mesh_that_traces_them(face3d):
    found = points_of(mesh_through(face3d), face3d, np.zeros((17, 3)))
    assert np.abs(found - (face3d[:, 0] + 1j * face3d[:, 1])).mean() < 0.015


def test_an_oval_that_lies_off_the_jaw_is_brought_to_it_however_the_head_is_rolled(face3d):
    high = face3d - np.where(np.arange(68)[:, None] < 17, [0, 0.08, 0], 0)
    offsets, turn = jaw_offsets(mesh_through(high)[None], face3d), 50 * np.exp(0.5j)
    matrix = np.array([[turn.real, turn.imag, 0], [-turn.imag, turn.real, 0], [0, 0, abs(turn)]])
    found = points_of(mesh_through(high) @ matrix, face3d, offsets) / turn
    assert np.abs(found - (face3d[:, 0] + 1j * face3d[:, 1]))[:17].mean() < 0.025


def test_it_goes_on_from_no_other_model(data, tmp_path):
    gpuforest.load("accurate", "cpu").save(tmp_path / "other.npz")
    with pytest.raises(InputError, match="only from an earlier open"):
        retrain_open(OpenRecipe(data, tmp_path / "out", "cpu", init=str(tmp_path / "other.npz")), ["open"])


def test_labels_are_believed_only_where_the_mirror_agrees(face3d):
    photos, labels = portraits(face3d)
    labels["meshes"][0, 1, :, 1] += 5
    labels["meshes"][1] = np.nan
    faces, _ = labelled_faces(photos, [*map(str, range(COUNT))], labels, face3d)
    assert [face.mask is not None for face in faces[:3]] == [False, False, True]
    assert [face.label_weights.round().max() for face in faces[:3]] == [0, 0, 1]
    assert faces[2].mask[SIDE // 2, SIDE // 2] > faces[2].mask[:, 0].max() == 0


def test_kept_labels_fit_only_their_own_photos(data, face3d, tmp_path):
    with pytest.raises(InputError, match="labels of these photos"):
        mediapipe_labels(portraits(face3d)[0][::-1].copy(), tmp_path / "labels.npz", None)
