import numpy as np
import pytest

from gpuforest.detect import Candidates
from gpuforest.training.detector.data import Photo
from gpuforest.training.detector.validation import HeldOutSet, mirrored, turned
from gpuforest.training.logistic import logistic_regression


def test_regression_finds_the_weights_that_made_the_labels_and_keeps_the_prior_of_an_unseen_feature():
    random, true = np.random.default_rng(0), np.array([2, -1, 0.5, 0])
    features = np.c_[random.normal(size=(20_000, 2)), np.ones(20_000), np.zeros(20_000)]
    labels = random.logistic(size=20_000) < features @ true
    np.testing.assert_allclose(logistic_regression(features, labels, np.full(4, 3.0), 4), [2, -1, 0.5, 3], atol=0.08)


def test_a_face_is_hit_once_and_small_faces_regions_and_bystanders_are_ignored():
    faces, region = np.complex64([[40, 50 + 50j], [10, 150 + 50j]]), np.float32([[200, 0, 300, 100]])
    similarities = np.complex64([[40, 52 + 50j], [40, 50 + 50j], [12, 150 + 50j], [40, 250 + 50j], [40, 50 + 150j]])
    found, image = Candidates(np.zeros(5, np.int64), similarities, -np.arange(5.0)), np.zeros((200, 300, 3), np.uint8)
    hits, false = HeldOutSet("crowd", [Photo(image, faces, region)], 18).outcomes(found)
    assert (np.flatnonzero(hits).tolist(), np.flatnonzero(false).tolist()) == ([0], [1, 4])
    hits, false = HeldOutSet("portrait", [Photo(image, faces[:1])], 64, complete=False).outcomes(found)
    assert (np.flatnonzero(hits).tolist(), np.flatnonzero(false).tolist()) == ([0], [1])


@pytest.mark.parametrize(
    "change", [mirrored, *(lambda photo, turns=turns: turned(photo, turns) for turns in (1, 2, 3))]
)
def test_labels_move_with_the_pixels(change):
    image = np.zeros((30, 50, 3), np.uint8)
    image[10, 12], image[14, 15] = 100, 200  # The face's middle, and one width down it.
    photo = change(Photo(image, np.complex64([[4 - 3j, 12 + 10j]])))
    ((step, middle),) = photo.faces
    assert [photo.image[round(at.imag), round(at.real), 0] for at in (middle, middle + 1j * step)] == [100, 200]


def test_ignored_regions_are_mirrored():
    photo = Photo(np.zeros((30, 50, 3), np.uint8), ignored=np.float32([[0, 5, 10, 20]]))
    assert mirrored(photo).ignored.tolist() == [[39, 5, 49, 20]]
