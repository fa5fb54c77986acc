import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuforest.core.errors import InputError
from gpuforest.core.selection import Selection

tenths = st.integers(0, 10).map(lambda count: count / 10)


@given(st.lists(st.tuples(st.integers(0, 3), tenths)), st.none() | tenths, st.none() | st.integers(1, 4))
def test_each_image_keeps_its_surest_faces(faces, min_score, max_faces):
    wanted = []
    for image in range(4):
        rows = [row for row, (own, score) in enumerate(faces) if own == image and score >= (min_score or 0)]
        wanted += sorted(rows, key=lambda row: -faces[row][1])[:max_faces]
    assert Selection(min_score, max_faces).rows(*np.reshape(faces, (-1, 2)).T).tolist() == wanted


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_score", value) for value in (-0.1, 50, np.nan, "0.5")] + [("max_faces", 0), ("max_faces", 1.5)],
)
def test_absurd_limits_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        Selection(**{name: value})
