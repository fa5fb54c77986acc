"""The CPU's integer products, against the float layers that a GPU runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.nets.exact import ExactLayers, IntegerLayers
from gpuforest.nets.layers import point_network
from tests.random_stages import CPU, random_weights


def made_up(faces, parts, length, extras, widths):
    random = np.random.default_rng(faces)
    features = random.integers(0, 256, (faces, parts, length)).astype(np.float32)
    extra = random.normal(size=(faces, extras)).astype(np.float32)

    def network(ops, features=features):
        return point_network(ops, "net", features, extra, *widths)

    stored = random_weights(lambda ops: lambda: network(ops))
    stored["net.local.weight.scale"] /= 64
    return network, stored, features


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.integers(1, 5), st.integers(1, 6), st.integers(1, 73), st.integers(1, 9), st.tuples(*[st.integers(1, 50)] * 3)
)
def test_integers_give_the_bits_of_floats_at_any_width(faces, parts, length, extras, widths):
    network, stored, _ = made_up(faces, parts, length, extras, widths)
    np.testing.assert_array_equal(network(IntegerLayers(CPU, stored)), network(ExactLayers(CPU, stored)))


def test_a_face_of_nan_leaves_its_neighbours_alone():
    network, stored, features = made_up(3, 2, 7, 3, (5, 9, 4))
    spoilt, layers = features.copy(), IntegerLayers(CPU, stored)
    spoilt[1] = np.nan
    np.testing.assert_array_equal(network(layers, spoilt)[::2], network(layers)[::2])


def test_inputs_of_another_length_are_refused():
    network, stored, features = made_up(2, 2, 8, 3, (5, 9, 4))
    with pytest.raises(ValueError, match="cannot multiply"):
        network(IntegerLayers(CPU, stored), features[..., :4])
