import pytest

import gpuforest
from gpuforest.cli.portraits import portraits


@pytest.fixture(scope="session")
def photos():
    """One portrait: bare, in a mask and behind a flag."""
    return list(portraits().values())


@pytest.fixture(scope="session")
def faces(photos):
    found = gpuforest.load("accurate", "cpu").predict(photos, max_faces=1)
    assert len(found) == len(photos)
    return found
