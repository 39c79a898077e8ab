import numpy as np
import pytest
from toy_data import TINY

import bibridge


@pytest.fixture(scope="session")
def models(shapes, tmp_path_factory):
    """A folder that holds two barely trained models, `images` and `tables`, with their run state."""
    folder, rows = tmp_path_factory.mktemp("shared"), np.random.default_rng(0).normal(size=(200, 2))
    bibridge.train(shapes, folder / "images", steps=2, set=TINY, device="cpu")
    bibridge.train(source=rows, target=-rows, out=folder / "tables", steps=2, device="cpu")
    return folder
