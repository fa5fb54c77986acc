import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch_descent = pytest.importorskip("gpuforest.training.torch_descent", exc_type=ImportError)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1000, 5000))
def test_the_rate_warms_up_and_then_falls_in_few_stairs(steps):
    rates = [torch_descent.rate_at(step, steps) for step in range(steps)]
    peak = rates.index(1)
    assert rates[:peak] == sorted(rates[:peak])
    assert rates[peak:] == sorted(rates[peak:], reverse=True)
    assert 0 < rates[0] < 0.02 > rates[-1] > 0
    assert len(set(rates[peak:])) <= torch_descent.RATE_LEVELS + 1
