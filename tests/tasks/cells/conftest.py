import pytest
from toy_cells import branching_cells, cell_recipe

from bibridge.tasks.cells.encoding import prepare_cells


@pytest.fixture(scope="session")
def original():
    return branching_cells(clones=60)


@pytest.fixture
def adata(original):
    return original.copy()


@pytest.fixture(scope="session")
def prepared(original):
    return prepare_cells(original, cell_recipe())
