from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.core.geometry import similarity_fitter
from gpuforest.core.schemes import LFW10
from gpuforest.training.conventions import in_first_convention
from gpuforest.training.corpus import Corpus, TrainingSample


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 2**32 - 1), st.floats(0.5, 2), st.complex_numbers(max_magnitude=0.3))
def test_the_same_faces_labelled_in_another_way_come_back_to_the_first(seed, scale, shift):
    random = np.random.default_rng(seed)
    mean, habit = (random.normal(0, spread, (10, 2)) @ [1, 1j] for spread in (0.2, 0.02))
    fitter, first, second = similarity_fitter(mean), [], []
    step, origin = habit @ fitter
    habit -= step * mean + origin  # What is left moves points, and not the face.
    for size in random.uniform(50, 200, 5):
        points = (size * (mean + random.normal(0, 0.01, 10)) + 100j).astype(np.complex64)
        box, similarity = np.complex64([size, 100j]), points @ fitter
        first.append(TrainingSample(None, None, points, np.ones(10), None, similarity, box, source=0))
        other_box = np.complex64([size * scale, 100j + size * shift])
        second.append(replace(first[-1], points=points + habit * similarity[0], box=other_box, source=2))
    corpus = in_first_convention(Corpus(LFW10, mean, first + second, second, [], []))
    assert corpus.training[:5] == first
    for face, expected in zip(corpus.training[5:] + corpus.validation, first * 2, strict=True):
        np.testing.assert_allclose(face.box, expected.box, atol=0.01)
        np.testing.assert_allclose(face.points, expected.points, atol=0.01)
