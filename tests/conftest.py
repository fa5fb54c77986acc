from pathlib import Path

import pytest

from tests.harness.fixtures import *  # noqa: F403
from tests.small_models import drawn_data, small_model  # noqa: F401

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the research data is not beside the checkout")
    return SHARED_DATA
