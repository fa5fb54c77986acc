import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuforest
from gpuforest.backend.constants import VOTE_WEIGHT
from gpuforest.core.errors import GpuforestError, InputError
from tests.drawn_faces import drawn_batch

IMAGES, BOXES, POINTS, _ = drawn_batch(40)
PRESETS = ["points", "fast", "paper", "accurate"]


@pytest.fixture(scope="module")
def model(small_model):
    return gpuforest.load(small_model("fast"), "cpu")


def distances(first, second):
    return np.linalg.norm(first.points - second.points, axis=2).mean(axis=1)


def test_boxes_give_one_face_each_in_order(model):
    boxes = [np.r_[BOXES[0], BOXES[0] + 500], np.zeros((0, 4)), [[-20, -30, 40, 90]]]
    faces = model.predict(list(IMAGES[:3]), boxes)
    assert faces.image_index.tolist() == [0, 0, 2]
    np.testing.assert_array_equal(faces.boxes, np.r_[boxes[0], boxes[2]])
    assert (faces.points.shape, faces.points.dtype) == ((3, 10, 2), np.float32)
    assert (faces.mask(0).shape, faces.mask(0).dtype) == ((128, 128), np.float32)
    assert faces.scores[0] > 0.5 > faces.scores[1] >= 0
    assert faces.points[1].min() > 400
    assert not faces.visibility[1].any()
    assert not faces.mask(1).any()


@pytest.mark.parametrize("preset", PRESETS)
def test_no_face_gives_an_empty_result_of_the_usual_form(small_model, preset):
    model = gpuforest.load(small_model(preset), "cpu")
    one = model.predict(IMAGES[0], BOXES[0])
    for none in (
        model.predict([], []),
        model.predict(IMAGES[0], []),
        model.predict([IMAGES[0]], [[]]),
        model.predict([]),
    ):
        assert len(none) == 0
        assert len(gpuforest.Faces.concatenate([none, one])) == 1
        assert none.points.dtype == one.points.dtype


def test_every_way_to_pass_one_image_gives_the_same_face(model, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), IMAGES[0, ..., ::-1])
    expected, box = model.predict([IMAGES[0]], [BOXES[0]]), BOXES[0, 0].tolist()
    planar = np.ascontiguousarray(IMAGES[0].transpose(2, 0, 1)).transpose(1, 2, 0)
    for faces in (
        model.predict(tmp_path / "a.png", [box]),
        model.predict((tmp_path / "a.png" for _ in range(2)), iter([[box], []])),
        model.predict(IMAGES[0], box),
        model.predict(IMAGES[0], [BOXES[0]]),
        model.predict(IMAGES[:1], BOXES[:1]),
        model.predict(IMAGES[:1, ..., ::-1].copy(), BOXES[:1, 0], color="bgr"),
        model.predict(planar, BOXES[0]),
        model.predict(IMAGES[0], detector=lambda image: [box]),
    ):
        np.testing.assert_array_equal(faces.points, expected.points)
        np.testing.assert_array_equal(faces.crop_masks, expected.crop_masks)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 3000), st.integers(0, 300), st.integers(1, 12))
def test_points_and_mask_follow_a_face_that_is_moved_and_enlarged(model, left, top, scale):
    large = np.pad(cv2.resize(IMAGES[1], None, fx=scale, fy=scale), [(top, 0), (left, 0), (0, 0)], "edge")
    moved = model.predict(large, (BOXES[1] + 0.5) * scale - 0.5 + [left, top, left, top])
    expected = model.predict(IMAGES[1], BOXES[1])
    assert np.abs((moved.points - [left, top] + 0.5) / scale - 0.5 - expected.points).mean() < 0.2
    assert np.abs(cv2.resize(moved.mask(0)[top:, left:], (128, 128)) - expected.mask(0)).mean() < 0.02


@pytest.mark.parametrize("preset", PRESETS)
def test_batch_size_and_order_do_not_matter(small_model, preset):
    model, order = gpuforest.load(small_model(preset), "cpu"), np.random.default_rng(0).permutation(40)
    whole = model.predict(IMAGES, BOXES)
    singly = gpuforest.Faces.concatenate([model.predict(IMAGES[row], BOXES[row]) for row in order])
    for name in ("points", "scores", "visibility", "crop_masks", "mask_matrices"):
        np.testing.assert_array_equal(getattr(singly, name), getattr(whole[order], name), name)


@pytest.mark.parametrize("preset", PRESETS)
def test_cuda_agrees_with_the_cpu(cuda_backend, small_model, preset):
    on_cpu, on_gpu = (
        gpuforest.load(small_model(preset), device).predict(list(IMAGES[:12]), BOXES[:12]) for device in ("cpu", "cuda")
    )
    assert isinstance(on_gpu.points, np.ndarray)
    assert distances(on_cpu, on_gpu).max() < 0.1
    np.testing.assert_allclose(on_gpu.scores, on_cpu.scores, atol=0.03)
    if preset != "points":
        assert np.abs(on_gpu.visibility - on_cpu.visibility).mean() < 0.01
        assert np.abs(on_gpu.mask(0) - on_cpu.mask(0)).mean() < 0.01


def test_a_device_stack_gives_device_results(cuda_backend, small_model, model):
    stack, boxes = cuda_backend.upload(IMAGES[:3, ..., ::-1].copy()), cuda_backend.upload(BOXES[:3])
    on_gpu, expected = gpuforest.load(small_model("fast"), "cuda"), model.predict(IMAGES[:3], BOXES[:3])
    faces = on_gpu.predict(stack, boxes, color="bgr")
    assert isinstance(faces.points, cuda_backend.xp.ndarray)
    assert distances(faces.to_host(), expected).max() < 0.1
    assert np.abs(faces.mask(2) - expected.mask(2)).mean() < 0.01
    np.testing.assert_allclose(faces.regions["mouth"].get(), expected.regions["mouth"], atol=0.05)
    assert distances(on_gpu.predict([stack[0], stack[1]], BOXES[:2], color="bgr"), expected[:2]).max() < 0.1
    with pytest.raises(InputError, match="device='cuda'"):
        model.predict(stack, BOXES[:3])


@pytest.mark.parametrize("preset", PRESETS)
def test_a_device_batch_never_waits_and_its_launches_do_not_grow(emulated_backend, small_model, preset):
    model, counts, seen = gpuforest.load(small_model(preset), "cuda"), emulated_backend.counts, []
    for size in (2, 9):
        stack, boxes = emulated_backend.upload(IMAGES[:size]), emulated_backend.upload(BOXES[:size])
        counts.reset()
        model.predict(stack, boxes)
        seen.append((counts.launches, counts.bytes_to_device))
        assert counts.syncs == counts.bytes_to_host == counts.pageable_uploads == 0
    assert seen[0] == seen[1]


def test_only_the_faces_region_goes_to_the_device(emulated_backend, small_model):
    model, counts = gpuforest.load(small_model("points"), "cuda"), emulated_backend.counts
    counts.reset()
    model.predict(np.pad(IMAGES[0], [(0, 2000), (0, 2000), (0, 0)]), BOXES[0])
    assert counts.bytes_to_device < 200_000


def test_refining_keeps_good_points_and_moves_the_box_to_them(model):
    faces = model.refine(list(IMAGES), POINTS[:, None] + 1.5)
    assert np.linalg.norm(faces.points - POINTS, axis=2).mean() < 1
    assert np.abs(faces.boxes - BOXES[:, 0]).mean() < 4


def test_regions_and_the_covered_share_see_a_covered_mouth(model):
    image, (x, y) = IMAGES[2].copy(), POINTS[2, 2:6].mean(axis=0).astype(int)
    cv2.circle(image, (int(x), int(y)), 16, (20, 110, 90), -1)
    faces = model.predict([IMAGES[2], image], [BOXES[2]] * 2)
    assert faces.regions["mouth"][1] < 0.5 < faces.regions["left_eye"][1]
    assert faces.covered[1] > faces.covered[0] + 0.1
    assert faces[faces.regions["mouth"] > 0.5].image_index.tolist() == [0]


def test_a_model_without_a_mask_stage_says_so(small_model):
    faces = gpuforest.load(small_model("points"), "cpu").predict(IMAGES[0], BOXES[0])
    assert faces.visibility is None
    with pytest.raises(GpuforestError, match="no mask stage"):
        faces.mask(0)


def test_an_image_without_votes_gives_points_in_the_box_and_a_low_score(small_model):
    forest, visibility = gpuforest.load(small_model("paper"), "cpu").stages
    votes = forest.arrays["votes"].copy()
    votes[..., VOTE_WEIGHT] = 0
    forest = type(forest)(forest.settings, forest.arrays | {"votes": votes}, forest.scheme, forest.backend)
    faces = gpuforest.Model([forest, visibility]).predict(np.zeros((90, 90), np.uint8), [10, 10, 80, 80])
    assert ((faces.points > 0) & (faces.points < 90)).all()
    assert faces.scores[0] < 0.2


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([BOXES[0], [[5, 5, 5, 20]]], "image 1: the box .* has no area"),
        (np.array([BOXES[0], [[0, np.nan, 9, 9]]]), "image 1: boxes must be finite"),
        ([BOXES[0], [[1, 2, 3]]], r"image 1: boxes must have the shape \(k, 4\)"),
        ([BOXES[0], "box"], "image 1: boxes must be an array of numbers"),
        ([BOXES[0]], "2 images, but boxes for 1"),
        (7, "one entry for each image"),
    ],
)
def test_bad_boxes_are_named(model, boxes, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(list(IMAGES[:2]), boxes)
