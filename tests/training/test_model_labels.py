from dataclasses import replace

import numpy as np
import pytest

from gpuforest.core.geometry import Crop
from gpuforest.core.schemes import LFW10
from gpuforest.io.datasets import read_boxed_faces, read_dataset
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import BoxedFaces, load_corpus
from gpuforest.training.model_labels import Opinion, make_labels, with_labels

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
