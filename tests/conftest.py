from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that may not be redistributed, kept beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return SHARED_DATA
