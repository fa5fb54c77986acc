from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gpuforest.core.errors import InputError
from gpuforest.core.geometry import Crop
from gpuforest.core.schemes import LFW10, Scheme
from gpuforest.io.datasets import read_dataset
from gpuforest.training.augmentation import Augmenter, compose, jitter
from gpuforest.training.config import compose_settings
from gpuforest.training.corpus import draw, leading_scheme, load_corpus
from gpuforest.training.job import similarities_of
from gpuforest.training.occluders import read_cut_outs

SETTINGS = compose_settings()
CLEAN = replace(SETTINGS.augment, occlusion=0, grey=0, exposure=0, blur=0, low_resolution=0, noise=0)
CROP = Crop(112, 60)


@pytest.fixture(scope="module")
def dataset(drawn_data):
    return read_dataset(drawn_data)


@pytest.fixture(scope="module")
def corpus(dataset):
    return load_corpus([dataset], LFW10, replace(SETTINGS.data, face_size=50), 0)


def augmented(corpus, faces, augment, seed=0, cut_outs=None):
    random = np.random.default_rng(seed)
    views = compose(similarities_of(faces), jitter(random, len(faces), 0.05, 0.1, 20))
    return Augmenter(corpus, augment, cut_outs or {}).examples(faces, CROP, views, random)


def colours_at(images, points):
    return images[np.arange(len(images)), np.rint(points.imag).astype(int), np.rint(points.real).astype(int)].astype(
        int
    )


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 2**32 - 1))
def test_points_masks_and_sides_follow_the_picture(corpus, seed):
    faces = [face for face in corpus.training if face.mask is not None and face.mask[face.mask > 0].size][:30]
    examples = augmented(corpus, faces, CLEAN, seed)
    for ends, colour in (([0, 1], (30, 30, 60)), ([2, 3], (150, 30, 40))):
        middles = examples.points[:, ends].mean(axis=1)
        seen = colours_at(examples.masks, middles) > 250
        assert seen.mean() > 0.6
        assert np.abs(colours_at(examples.images, middles)[seen] - colour).max() < 45
    assert (((examples.points[:, 7] - examples.points[:, 0]) / examples.similarities[:, 0]).real > 0.4).all()


def test_mirroring_swaps_the_flags_with_their_points(corpus):
    face = corpus.training[0]
    marked = face.image.copy()
    x, y = round(face.points[0].real), round(face.points[0].imag)
    marked[y - 2 : y + 3, x - 2 : x + 3] = (0, 255, 0)
    examples = augmented(corpus, [replace(face, image=marked, flags=(np.arange(10) > 0).astype(np.int8))] * 20, CLEAN)
    hidden = examples.flags.argmin(axis=1)
    assert set(hidden) == {0, 7}
    assert (colours_at(examples.images, examples.points[np.arange(20), hidden])[:, 1] > 200).all()


def test_a_pasted_cut_out_leaves_the_mask_exactly_where_it_shows(corpus, tmp_path):
    Image.new("RGBA", (30, 30), (0, 0, 255, 255)).save(tmp_path / "blue.png")
    faces = [face for face in corpus.training if face.mask is not None]
    examples = augmented(corpus, faces, replace(CLEAN, occlusion=1), cut_outs=read_cut_outs(tmp_path))
    blue = (examples.images[..., 2] > 100) & (examples.images[..., :2].max(axis=3) == 0)
    assert blue.any(axis=(1, 2)).sum() > 10
    assert np.percentile(examples.masks[blue], 99.5) == 0
    assert (examples.masks[examples.covers == 255] == 0).all()


def test_a_face_without_flags_or_mask_is_not_taken_as_visible(corpus):
    examples = augmented(corpus, [face for face in corpus.training if face.mask is None], replace(CLEAN, occlusion=1))
    assert set(np.unique(examples.visibility(examples.points, ()))) == {-1, 0}
    assert set(np.unique(examples.visibility(examples.points, (), outlines=True))) == {0, 1}


def test_another_scheme_teaches_the_points_whose_names_it_shares(dataset):
    kept = [7, 0, 2, 3]
    scheme = Scheme("four", tuple(LFW10.names[index] for index in kept))
    sparse = replace(dataset, scheme=scheme, samples=[replace(s, points=s.points[kept]) for s in dataset.samples])
    assert leading_scheme([sparse, dataset]) == dataset.scheme
    both = load_corpus([sparse, dataset], LFW10, replace(SETTINGS.data, validation=0), 0).training
    for partial, whole in zip(both[:80], both[80:], strict=True):
        assert np.flatnonzero(partial.label_weights).tolist() == sorted(kept)
        guessed, true = ((face.points - face.points[0]) / abs(whole.similarity[0]) for face in (partial, whole))
        assert np.abs(guessed - true).max() < 0.02
    with pytest.raises(InputError, match="shares fewer than 3 point names"):
        load_corpus([replace(sparse, scheme=Scheme("other", tuple("abcd"))), dataset], LFW10, SETTINGS.data, 0)


def test_held_out_photos_are_not_trained_on_and_masks_can_be_withheld(dataset):
    twice = replace(dataset, samples=[sample for sample in dataset.samples for _ in range(2)])
    corpus = load_corpus([twice], LFW10, replace(SETTINGS.data, validation=0.2, withhold_masks=1), 0)
    held = {face.image.tobytes() for face in corpus.validation}
    assert len(corpus.validation) == len(corpus.held_out[0].samples) == 2 * len(held) > 20
    assert not held & {face.image.tobytes() for face in corpus.training}
    assert all(face.mask is None for face in corpus.training)
    assert any(face.mask is not None for face in corpus.validation)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=12).filter(any), st.integers(1, 200))
def test_faces_are_drawn_as_often_as_their_probabilities_say(weights, count):
    probabilities = np.array(weights) / sum(weights)
    drawn = np.bincount(
        draw(range(len(weights)), count, probabilities, np.random.default_rng(count)), minlength=len(weights)
    )
    assert np.abs(drawn - count * probabilities).max() <= 1
    assert not drawn[probabilities == 0].any()
