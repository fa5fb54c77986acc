"""The bundled detector, on drawn faces."""

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.backend import get_backend
from gpuforest.core.errors import InputError, ModelFileError
from gpuforest.core.geometry import box_similarities, similarity_boxes
from gpuforest.detect import Candidates, bundled_detector, read_detector
from gpuforest.detect.cascade import TURNED, UPRIGHT
from gpuforest.detect.pyramid import Pyramid
from gpuforest.io.inputs import HostImages, StackedImages
from gpuforest.io.model_files import read_model_file, write_model_file
from gpuforest.stages.files import PRETRAINED
from tests.drawn_faces import drawn_batch

CPU = get_backend("cpu")


def detect(images, min_size=32, backend=CPU, rolls="auto"):
    detector = bundled_detector(backend)
    found = detector(HostImages(backend, list(images)), min_size, rolls)
    found = found[detector.confirmed(found, np.full(len(found), 0.3))]
    return found.image_index, similarity_boxes(found.similarities)


def frame(height, width, *faces):
    """A plain picture with a drawn face at each size, x, y."""
    (image,), ((box,),), _, (mask,) = drawn_batch(1, seed=1)
    picture = np.full((height, width, 3), 60, np.uint8)
    for size, x, y in faces:
        scale = size / (box[2] - box[0])
        matrix = np.c_[np.eye(2) * scale, [x, y] - scale * (box[:2] + box[2:]) / 2]
        face, alpha = (cv2.warpAffine(layer, matrix, (width, height)) for layer in (image, mask.astype(np.float32)))
        picture = cv2.blendLinear(face, picture, alpha, 1 - alpha)
    return picture


def assert_finds(boxes, *faces):
    assert len(boxes) == len(faces)
    steps, centres = box_similarities(boxes).T
    for size, x, y in faces:
        nearest = np.abs(centres - complex(x, y)).argmin()
        assert abs(centres[nearest] - complex(x, y)) < 0.25 * size
        assert 0.75 < steps[nearest].real / size < 1.3


@pytest.mark.parametrize(
    ("size", "faces"),
    [
        pytest.param((120, 160), [(32, 50, 70)], id="smallest"),
        pytest.param((200, 200), [(190, 100, 110)], id="fills the frame"),
        pytest.param((200, 300), [(90, 28, 100)], id="cut by the edge"),
        pytest.param((120, 300), [(60, x, 60) for x in (90, 146, 202)], id="cheek to cheek"),
        pytest.param((1500, 2000), [(900, 600, 700), (40, 1900, 1400), (120, 1400, 200)], id="large photo"),
        pytest.param((80, 3000), [(40, x, 40) for x in range(50, 3000, 97)], id="across the tiles' seams"),
    ],
)
def test_each_face_is_found_once(size, faces):
    assert_finds(detect([frame(*size, *faces)])[1], *faces)


def test_the_smallest_size_is_an_option():
    faces = [(16, 30, 40), (40, 110, 60), (130, 260, 110)]
    picture = frame(220, 360, *faces)
    for first, min_size in enumerate([16, 32, 100]):
        assert_finds(detect([picture], min_size)[1], *faces[first:])


@pytest.mark.parametrize("min_size", [0, -5, 1, 1e9, np.nan, np.inf, None, "32"])
def test_an_absurd_smallest_size_is_refused(min_size):
    with pytest.raises(InputError, match="smallest face"):
        detect([frame(50, 50)], min_size)


@pytest.mark.parametrize("sizes", [[], [(1, 1)], [(2, 900), (900, 30), (27, 27)], [(240, 320)]])
def test_no_face_gives_empty_arrays_of_the_usual_types(sizes):
    image_index, boxes = detect(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in sizes)
    np.testing.assert_array_equal(image_index, np.empty(0, np.int64), strict=True)
    np.testing.assert_array_equal(boxes, np.empty((0, 4), np.float32), strict=True)


def test_results_do_not_depend_on_the_rest_of_the_call(monkeypatch):
    wide, square = frame(90, 170, (50, 40, 45), (40, 120, 50)), frame(100, 100, (60, 50, 55))
    pictures = [wide, square, frame(90, 170), wide[:, ::-1], square]
    alone = np.concatenate([detect([picture])[1] for picture in pictures])
    for work_bytes in (CPU.work_bytes, 5000):
        monkeypatch.setattr(CPU, "work_bytes", work_bytes)
        image_index, boxes = detect(pictures)
        assert image_index.tolist() == [0, 0, 1, 3, 3, 4]
        np.testing.assert_array_equal(boxes, alone)


def test_a_model_with_any_points_starts_from_the_detector(small_model):
    faces = gpuforest.load(small_model("points"), "cpu").predict(frame(120, 160, (60, 70, 60)))
    assert_finds(faces.boxes, (60, 70, 60))
    assert abs(faces.points[0].mean(axis=0) - [70, 60]).max() < 8


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_gives_its_points_in_its_own_frame(turns):
    model, picture = gpuforest.load("points", "cpu"), frame(120, 160, (60, 70, 60))
    points = model.predict(picture).points[0]
    for _ in range(turns):
        picture, points = np.rot90(picture), np.c_[points[:, 1], picture.shape[1] - 1 - points[:, 0]]
    (found,) = model.predict(picture).points
    assert np.linalg.norm(found - points, axis=1).mean() < 1.5


def test_other_rolls_are_searched_beside_an_upright_face_only_on_request():
    upright = frame(120, 120, (60, 60, 60))
    both = np.hstack([upright, upright[::-1]])
    assert_finds(detect([both])[1], (60, 60, 60))
    assert_finds(detect([both], rolls="all")[1], (60, 60, 60), (60, 180, 60))
    assert_finds(detect([upright[::-1]], rolls="upright")[1])
    with pytest.raises(InputError, match="rolls"):
        detect([both], rolls=True)


def test_a_large_photo_s_tiny_turned_faces_need_a_larger_one_or_a_request():
    tiny, larger = (25, 300, 200), (120, 4000, 800)
    alone, both = (frame(1600, 5000, *faces)[::-1] for faces in ([tiny], [tiny, larger]))
    assert detect([alone, both], 24)[0].tolist() == [1, 1]
    assert len(detect([alone], 24, rolls="all")[0]) == 1


@pytest.mark.parametrize(("gain", "lift"), [(0.1, 0), (0.15, 200), ((0.2, 0.5, 1), 0)])
def test_faces_are_found_in_any_light(gain, lift):
    picture = frame(120, 260, (60, 60, 60), (60, 200, 60))
    picture[:, 130:] = picture[:, 130:] * np.array(gain) + lift
    assert_finds(detect([picture])[1], (60, 60, 60), (60, 200, 60))


def test_faces_come_surest_first_and_can_be_limited():
    model, crowd = gpuforest.load("points", "cpu"), frame(120, 300, (40, 40, 60), (70, 140, 60), (50, 250, 60))
    pictures = [crowd, frame(50, 50), crowd[:, 90:]]
    every = model.predict(pictures)
    assert every.image_index.tolist() == [0, 0, 0, 2, 2]
    assert (np.diff(every.scores)[[0, 1, 3]] <= 0).all()
    np.testing.assert_array_equal(model.predict(pictures, max_faces=1).points, every.points[[0, 3]])
    least = np.median(every.scores)
    np.testing.assert_array_equal(model.predict(pictures, min_score=least).scores, every.scores[every.scores >= least])
    assert [len(faces) for faces in model.stream(pictures, max_faces=2)] == [2, 0, 2]


def test_given_boxes_are_dropped_only_on_request():
    model, picture, boxes = (
        gpuforest.load("points", "cpu"),
        frame(120, 260, (60, 200, 60)),
        [[0, 0, 60, 60], [170, 30, 230, 90]],
    )
    assert model.predict(picture, boxes).boxes.tolist() == boxes
    assert model.predict(picture, boxes, max_faces=1).boxes.tolist() == boxes[1:]


def test_cuda_finds_just_what_the_cpu_does(cuda_backend):
    stack = np.stack([frame(64, 80, (40, 45, 34)), frame(64, 80), frame(64, 80, (46, 30, 36))[::-1]])
    wanted, detector = bundled_detector(CPU)(HostImages(CPU, list(stack)), 32), bundled_detector(cuda_backend)
    assert set(wanted.image_index.tolist()) == {0, 2}
    with cuda_backend.active():
        for images in (StackedImages(cuda_backend, cuda_backend.upload(stack)), HostImages(cuda_backend, list(stack))):
            np.testing.assert_equal(vars(detector(images, 32)), vars(wanted))


def test_launches_and_waits_grow_with_neither_the_images_nor_their_sizes(emulated_backend):
    detector, counts, costs = bundled_detector(emulated_backend), emulated_backend.counts, []
    for count in (2, 6, 12):
        pictures = [frame(52 + index % 6, 56 + 2 * (index % 6), (36, 28, 28)) for index in range(count)]
        counts.reset()
        assert len(detector(HostImages(emulated_backend, pictures), 32, "upright")) == count
        costs.append((counts.launches, counts.uploads, counts.syncs))
        assert counts.pageable_uploads == 0
        assert counts.bytes_to_host < sum(picture.nbytes for picture in pictures) / 10
    # Which networks run depends on how sure the faces are, and so the same ones come twice.
    assert costs[1] == costs[2]
    assert max(syncs for _, _, syncs in costs) <= 6


@pytest.mark.parametrize(
    ("faces", "turns", "screened"),
    [([], UPRIGHT, {40, 160}), ([(160, 200, 200)], UPRIGHT, {160}), ([], TURNED, set())],
)
def test_weak_candidates_need_company_unless_no_upright_face_is_plain(monkeypatch, faces, turns, screened):
    detector, seen = read_detector(PRETRAINED / "detector.npz", CPU), set()
    screen, pyramid = detector.screen, Pyramid.of(CPU, [frame(400, 800, *faces)])
    similarities = np.array([[160, 200 + 200j], [160, 600 + 200j], [40, 600 + 200j]], np.complex64)
    found = Candidates(np.zeros(3, np.int64), similarities, np.array([9, 0, 0], np.float32))
    monkeypatch.setattr(detector, "cascade", lambda *_: found)

    def watched(pyramid, found):
        seen.update(np.abs(found.similarities[found.scores == 0, 0]).tolist())
        return screen(pyramid, found)

    monkeypatch.setattr(detector, "screen", watched)
    detector._search(pyramid, {0: 32}, turns)
    assert seen == screened


def test_the_bundled_file_is_under_a_megabyte():
    assert (PRETRAINED / "detector.npz").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("reads", lambda array: array + np.int8([11, 0, 0])),
        ("reads", lambda array: array + np.int8([0, 0, 1])),
        ("reads", lambda array: array.astype(np.int32)),
        ("thresholds", lambda array: array[:, :3]),
        ("values", lambda array: array[:-1]),
        ("values", lambda array: array * 1000),
        ("rejection_thresholds", lambda array: array - 30_000),
        ("rejection_thresholds", lambda array: array[:-1]),
        ("screen0.weight", lambda array: array[:-1]),
        ("screen1.range", lambda array: array - 1),
        ("confirm_out.bias", lambda array: array[:-1]),
        ("review3.weight", lambda array: array[:-1]),
        ("evidence_weights", lambda array: array[:-1]),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, name, damage):
    arrays = read_model_file(PRETRAINED / "detector.npz")[1]
    write_model_file(tmp_path / "bad.npz", {}, arrays | {name: damage(arrays[name])})
    with pytest.raises(ModelFileError, match=r"bad\.npz"):
        read_detector(tmp_path / "bad.npz", CPU)
