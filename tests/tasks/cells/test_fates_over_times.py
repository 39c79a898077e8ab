"""Fates and scores of a model of three times that has no barcodes."""

import numpy as np
import pytest
from scipy import stats
from toy_cells import FATES, branching_cells

import bibridge
from bibridge.core.direction import Direction
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.cell_map import UsersCells

pytestmark = pytest.mark.usefixtures("no_loss_plots")

SMALL = {"network.width": 32, "network.depth": 2, "train.batch_size": 64, "train.ema": 0.9}
SMALL |= {"train.warmup_steps": 5, "train.learning_rate": 0.01, "cells.test_share": 0.2, "sampling.steps": 4}
OPTIONS = {"times": "all", "rep": "X_emb", "set": SMALL}


@pytest.fixture(scope="module")
def cells():
    adata = branching_cells(clones=90, loyalty=1)
    del adata.obs["clone"], adata.obsm["X_clone"]
    return adata


@pytest.fixture(scope="module")
def pipe(cells, tmp_path_factory):
    return bibridge.train(cells, tmp_path_factory.mktemp("times"), steps=200, **OPTIONS)


def test_each_earlier_time_gets_its_fates_unless_one_is_named(pipe, cells):
    fates, day = pipe.fates(cells, count=4), cells.obs.day
    assert fates.notna().all(axis=1).equals(day < 6)
    assert (fates[day < 6].idxmax(axis=1) == cells.obs.bias[day < 6]).mean() > 0.85
    assert pipe.fates(cells, from_time=4, count=1).notna().all(axis=1).equals(day == 4)
    assert pipe.fates(cells, reverse=True, count=1).notna().all(axis=1).equals(day > 2)
    between = pipe.fates(cells, to_time=5, count=1)
    assert list(between) == ["Progenitor", *FATES] and len(between.dropna()) == (day < 5).sum()


def test_the_command_takes_times_and_says_what_its_drivers_rest_on(cli, pipe, cells, tmp_path):
    cells.write_h5ad(tmp_path / "in.h5ad")
    pipe.save_pretrained(tmp_path / "m")
    command = ["fates", tmp_path / "in.h5ad", "--model", tmp_path / "m", "--count", 4, "--out"]
    status, _, said = cli(*command, tmp_path / "a.h5ad")
    assert status == 0 and "no clones can confirm" in " ".join(said.split())
    assert "Genes that go with Monocyte: Monocyte" in said
    status, table, _ = cli(*command, tmp_path / "b.h5ad", "--from-time", 6, "--to-time", 4)
    assert status == 0 and "Progenitor" in table.splitlines()[0]


def test_drivers_are_found_at_each_time_and_followed_along_their_fate(pipe, cells):
    cells, day = cells.copy(), cells.obs.day.to_numpy()
    counts, genes = cells.X.toarray(), list(cells.var_names)
    counts[(day == 4) & (cells.obs.bias == "Monocyte"), genes.index("Gene40")] += 40
    counts[:, genes.index("Gene41")] *= day**2
    cells.X = counts
    copy = bibridge.annotate_fates(cells, pipe, count=8)
    assert copy.varm["fate_fdr_2"].Monocyte.Gene40 > 0.05 > copy.varm["fate_fdr_4"].Monocyte.Gene40
    assert (
        copy.varm["fate_fdr"].equals(copy.varm["fate_fdr_2"])
        and (copy.varm["fate_fdr_4"].loc["Gene41"] > 0.05).all()
    )
    last = copy.uns["fate_trends"].query("chosen_for == fate == 'Neutrophil' and time == '6'").iloc[0]
    real = np.log1p(1e4 * counts[:, genes.index(last.gene)] / counts.sum(1))[
        cells.obs.cell_type == "Neutrophil"
    ]
    assert (last["mean"], last.standard_error) == pytest.approx((real.mean(), stats.sem(real)), rel=1e-3)


def test_without_clones_the_population_is_scored(pipe, cells):
    report = bibridge.evaluate(cells, model=pipe, from_time=4)
    scores = {each["name"]: each["scores"] for each in report["results"]}
    assert list(scores) == ["model", "identity", "mean", "ot"]
    assert scores["model"].keys() == {"told_apart", "copying", "population_mmd"}
    assert scores["model"]["population_mmd"]["value"] < scores["mean"]["population_mmd"]["value"] / 2
    assert report["settings"]["times"] == ["4", "6"]
    verdict = report["conclusion"]["answers"][0]["answer"]
    assert "assumes that cells change as little" in verdict and "Nothing here confirms a fate" in verdict


def test_methods_are_compared_without_clones(cells, tmp_path):
    report = bibridge.compare(cells, tmp_path, steps=2, method=["bit", "flow"], sampling_steps=2, **OPTIONS)
    assert sum(each["scores"]["average_rank"]["value"] for each in report["results"][:2]) == pytest.approx(3)


def test_the_studios_map_follows_a_cell_of_any_time(pipe, cells):
    on_map, sampling, day = UsersCells(pipe._model, cells, None), Sampling.of(pipe._model), cells.obs.day
    assert [on_map.times.names[time] for time in on_map.times.ids] == [
        str(day[name]) for name in on_map.names
    ]
    early, middle = (next(name for name in on_map.names if day[name] == own) for own in (2, 4))

    def follow(name, to_time):
        return on_map.follow(sampling, name, Direction.FORWARD, to_time, 8)

    assert list(follow(middle, None).probabilities) == FATES
    near, far = (np.abs(follow(early, time).places[-1]).mean() for time in ("4", "6"))
    assert near < far
    with pytest.raises(bibridge.BibridgeError, match="or a later time"):
        follow(middle, "4")
