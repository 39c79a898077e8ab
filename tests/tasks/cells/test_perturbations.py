"""From control to treated cells, and from smooth expression to counts."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.translating import Decoding

pytestmark = pytest.mark.usefixtures("no_loss_plots")

SMALL = {"network.width": 32, "network.depth": 2, "train.batch_size": 128, "train.ema": 0.9}
SMALL |= {"train.warmup_steps": 5, "train.learning_rate": 0.01, "train.cooldown": 0.5, "cells.components": 8}
KEYS = {"condition_key": "condition", "control": "CTRL", "within": "cell_type"}
GENES, INDUCED, UNSEEN = 120, np.arange(10), "C"


@pytest.fixture(scope="module")
def cells():
    """Four types, which differ in how much of two programmes they have. Treatment induces ten other genes."""
    random = np.random.default_rng(0)
    kind, treated = np.tile(np.arange(4), 300), np.repeat([False, True], 600)
    means = np.tile(random.gamma(1, 0.5, GENES) + 0.05, (1200, 1))
    means[:, 10:25] *= 1 + 2 * kind[:, None]
    means[:, 25:40] *= 7 - 2 * kind[:, None]
    means[np.ix_(treated, INDUCED)] += 6
    counts = random.poisson(random.gamma(4, means * random.lognormal(0, 0.3, (1200, 1)) / 4))
    obs = pd.DataFrame(
        {"condition": np.where(treated, "STIM", "CTRL"), "cell_type": np.array([*"ABCD"])[kind]}
    )
    var = pd.DataFrame(index=[f"gene{n}" for n in range(GENES)])
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs.rename(index=str), var)


@pytest.fixture(scope="module")
def pipe(cells, tmp_path_factory, no_loss_plots):
    seen = cells[cells.obs.cell_type != UNSEEN].copy()
    return bibridge.train(seen, tmp_path_factory.mktemp("treated"), steps=300, set=SMALL, **KEYS)


def logged(counts):
    return np.log1p(1e4 * counts / counts.sum(1, keepdims=True))


def of_condition(cells, condition):
    return cells[cells.obs.condition == condition].X.toarray()


def test_a_type_that_was_never_seen_responds_and_stays_itself(pipe, cells):
    unseen = cells[cells.obs.cell_type == UNSEEN]
    before, after = (logged(of_condition(unseen, each)).mean(0) for each in ("CTRL", "STIM"))
    made = pipe.translate(unseen, count=2).mean((0, 1))
    assert np.square(made - after).sum() < 0.1 * np.square(before - after).sum()
    others = logged(of_condition(cells[cells.obs.cell_type != UNSEEN], "STIM")).mean(0)
    assert np.square(made - after)[10:40].sum() < np.square(others - after)[10:40].sum()


def test_counts_have_the_zeros_means_and_variances_of_real_ones(pipe, cells):
    seen = cells[cells.obs.cell_type != UNSEEN]
    real, made = of_condition(seen, "STIM"), pipe.translate(seen, counts=True)[:, 0]
    assert (made >= 0).all() and (made == made.round()).all()
    assert (made == 0).mean() == pytest.approx((real == 0).mean(), abs=0.03)
    assert np.median(made.sum(1)) == pytest.approx(np.median(real.sum(1)), rel=0.15)
    assert np.median(logged(made).std(0) / logged(real).std(0)) == pytest.approx(1, abs=0.1)
    assert np.array_equal(made, pipe.translate(seen, counts=True)[:, 0])


def test_a_test_of_differential_expression_on_counts_finds_the_induced_genes(pipe, cells):
    seen = cells[cells.obs.cell_type == "B"]
    made, control = pipe.translate(seen, counts=True)[:, 0], of_condition(seen, "CTRL")
    p_values = stats.mannwhitneyu(logged(made), logged(control), alternative="greater").pvalue
    assert np.array_equal(np.flatnonzero(p_values < 1e-6), INDUCED)


def test_by_default_genes_are_the_logs_of_such_counts_and_pass_a_t_test(pipe, cells):
    seen = cells[cells.obs.cell_type == "B"]
    real, made = logged(of_condition(seen, "STIM")), pipe.translate(seen)[:, 0]
    assert np.array_equal(made == 0, pipe.translate(seen, counts=True)[:, 0] == 0)
    assert np.median(made.var(0) / real.var(0)) == pytest.approx(1, abs=0.15)
    assert (
        stats.false_discovery_control(stats.ttest_ind(made, real, equal_var=False).pvalue) < 0.05
    ).sum() <= GENES / 20
    assert np.median(pipe.translate(seen, smooth=True)[:, 0].var(0) / real.var(0)) < 0.3


@pytest.mark.parametrize("form", ["panel", "corrected"])
def test_noise_is_added_only_as_far_as_the_components_lack_it(cells, form):
    """The components hold all of a small panel, and little of many values that are no counts."""
    values = cells.X.toarray()[:, 10:30] if form == "panel" else logged(cells.X.toarray()) - 1
    adata = anndata.AnnData(values, cells.obs)
    recipe = load_recipe("cells", {"cells.condition_key": "condition", "cells.components": 20})
    treated = prepare_cells(adata, recipe).all_late
    decoding = Decoding(treated.codec, seed=0, counts=form == "panel")
    made, real = decoding.cells(torch.from_numpy(treated.endpoints)), values[treated.rows]
    assert made.mean() == pytest.approx(real.mean(), rel=0.1)
    assert np.median(made.std(0) / real.std(0)) == pytest.approx(1, abs=0.1)
