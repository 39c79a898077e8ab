"""A model that is passed on holds no training cell, and no name of one."""

from pathlib import Path

import anndata
import numpy as np
import pytest
from safetensors.numpy import load_file

import bibridge
from bibridge.modalities.cell.population import Population

FORMATS = Path(__file__).parents[2] / "formats"
CELLS = FORMATS / "v1/data/cells.h5ad"


@pytest.mark.usefixtures("no_loss_plots")
@pytest.mark.parametrize("stored", [None, "v1/cells", "v2/time-course"])
def test_a_saved_model_holds_no_cell_and_gives_the_same_results(stored, tmp_path):
    adata = anndata.read_h5ad(CELLS)
    if stored:
        pipe = bibridge.Pipeline.from_pretrained(FORMATS / stored)
    else:
        pipe = bibridge.train(adata, tmp_path / "run", steps=2, times="all", set={"cells.components": 3})
    pipe.save_pretrained(tmp_path / "shared")
    files, endpoints = list((tmp_path / "shared").iterdir()), pipe._model.x0.store(adata)
    assert not [
        name for name in adata.obs_names for file in files if f'"{name}"'.encode() in file.read_bytes()
    ]
    for file in (tmp_path / "shared").glob("*-codec.safetensors"):
        for rows in (each for each in load_file(file).values() if each.shape[1:] == (3,)):
            assert np.abs(rows[:, None] - endpoints).sum(2).min() > 1e-3
    again = bibridge.Pipeline.from_pretrained(tmp_path / "shared")
    assert np.allclose(again.translate(adata, to_time=5), pipe.translate(adata, to_time=5))
    assert np.allclose(again.fates(adata, count=2), pipe.fates(adata, count=2), atol=1e-6, equal_nan=True)


def test_no_cluster_stands_for_an_outlier_or_for_copies_of_one_cell():
    cells = np.r_[np.random.default_rng(0).normal(size=(100, 2)), [[50, 50]], [[-50, 50]] * 30].astype(
        np.float32
    )
    population = Population.fit(cells, np.zeros(len(cells), int), 1, steps=1)
    assert np.abs(population.centres).max() < 3
    assert not len(Population.fit(cells[:3], np.zeros(3, int), 1, steps=1).centres)
