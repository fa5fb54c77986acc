from dataclasses import replace

import numpy as np
import pytest

from gpuforest.core.geometry import Crop
from gpuforest.core.schemes import LFW10
from gpuforest.io.datasets import read_boxed_faces, read_dataset
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import BoxedFaces, load_corpus
from gpuforest.training.model_labels import Opinion, consensus, make_labels, with_labels

CROP = Crop(96, 56, 0.1)
DATA = replace(compose_settings().data, validation=0)


def corpus_of(path, face_size):
    """Each face twice: with its labels, and with a box alone."""
    boxed = BoxedFaces([replace(sample, read_mask=None) for sample in read_boxed_faces(path)], (1, 0j))
    return load_corpus([read_dataset(path)], LFW10, replace(DATA, face_size=face_size), 0, boxed=[boxed])


@pytest.fixture(scope="module")
def labels(drawn_data):
    corpus = corpus_of(drawn_data, 96)

    def opinion(crops):
        """The mean shape, and whatever is bright as the face."""
        shapes, count = np.tile(corpus.mean_shape, (len(crops), 1)), len(crops)
        return Opinion(shapes, np.zeros(count), np.ones(shapes.shape), (crops[:, 0] > 140) * np.uint8(255))

    return make_labels(corpus, CROP, opinion)


@pytest.mark.parametrize("face_size", [96, 40])
def test_labels_land_on_their_faces_at_any_size_and_leave_the_given_ones(drawn_data, labels, face_size):
    corpus = corpus_of(drawn_data, face_size)
    assert corpus.by_points()[80:].sum() == 0
    labelled = with_labels(corpus, labels, (), lambda face: False)
    assert labelled.by_points()[80:].sum() > 0.4
    for before, after in zip(corpus.training, labelled.training, strict=True):
        np.testing.assert_allclose(
            after.points, before.points, atol=1e-4 if before.label_weights.any() else 0.02 * face_size
        )
        if before.mask is not None:
            assert (after.mask is before.mask, after.mask_weight) == (True, 1)
            continue
        bright = after.image @ [0.25, 0.5, 0.25] > 140
        assert (bright & (after.mask > 127)).sum() / (bright | (after.mask > 127)).sum() > 0.85
        assert after.mask_weight < 1


def test_a_hidden_flag_on_masked_face_is_dropped_only_where_a_beard_may_be(drawn_data, labels):
    corpus = corpus_of(drawn_data, 96)
    face = replace(corpus.training[0], flags=np.zeros(10, np.float32))
    bare, covered = (replace(face, mask=np.full_like(face.mask, value)) for value in (255, 0))
    flags = [
        face.flags
        for face in with_labels(replace(corpus, training=[bare, covered]), labels, (2, 3), lambda face: False).training
    ]
    assert np.flatnonzero(flags[0]).tolist() == [2, 3]
    assert not flags[1].any()


def test_a_listed_beard_is_face_whatever_the_teacher_says(drawn_data, labels):
    corpus, lower = corpus_of(drawn_data, 96), (2, 3, 4, 8, 9)
    blind = labels | {"masks": 0 * labels["masks"], "visibility": 0 * labels["visibility"]}
    corpus = replace(corpus, training=corpus.training[80:82])
    listed, other = with_labels(corpus, blind, lower, lambda face: face is corpus.training[0]).training
    assert listed.mask[int(listed.points[5].imag), int(listed.points[5].real)]
    assert listed.flags[[0, 7]].tolist() == [0, 0]
    assert listed.flags[list(lower)].mean() > 0.3
    assert not other.mask.any()
    assert not other.flags.any()


def test_views_are_averaged_with_the_mirrored_ones_turned_back():
    shape, seen, mask = np.array([[-1 + 1j, 2]]), np.array([[1.0, 0]]), np.array([[[1.0, 0]]])
    mirrored = (np.array([[-2, 1 + 1j]]), seen[:, ::-1], mask[..., ::-1])
    agreed = consensus([(shape, seen, mask)], [mirrored], [1, 0])
    assert [part.tolist() for part in agreed] == [shape.tolist(), [0], [[1, 0]], [[[255, 0]]]]
    split = consensus([(shape + 1, seen, mask)], [mirrored], [1, 0])
    assert (split.shapes.tolist(), split.doubts.tolist()) == ((shape + 0.5).tolist(), [1])
