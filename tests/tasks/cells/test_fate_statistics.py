"""The tests and scores behind fates, on numbers whose truth is known."""

import anndata
import numpy as np
import pytest
from scipy import stats

from bibridge.modalities.cell.expression import Expression
from bibridge.tasks.cells.fates.drivers import FDR, fdr_by_cells, fdr_by_clones
from bibridge.tasks.cells.pairing.barcode_test import BarcodeVerdict, ClonePairing
from bibridge.tasks.cells.scoring.population_scores import _auroc, told_apart


def pairing_of(early, late, groups=None):
    return ClonePairing.of((early, late), groups or (0 * early, 0 * late))


def test_clones_of_very_unequal_sizes_give_no_false_signal():
    random, p_values = np.random.default_rng(0), []
    clones = np.repeat(np.arange(30), np.geomspace(1, 60, 30).astype(int))
    for _ in range(25):
        early, late = 5 + random.normal(size=(2, len(clones), 3))
        p_values.append(BarcodeVerdict.of(pairing_of(clones, clones), early, late).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.05


def test_a_curved_relation_counts_and_a_shared_group_does_not():
    random, clones = np.random.default_rng(0), np.arange(200)
    early, noise = random.normal(size=(2, 200, 2))
    curved = np.abs(early) + noise / 3
    assert not BarcodeVerdict.of(pairing_of(clones, clones), early, curved).adds_nothing
    groups = clones % 2
    apart = [cells + 5 * groups[:, None] for cells in (early, noise)]
    assert not BarcodeVerdict.of(pairing_of(clones, clones), *apart).adds_nothing
    assert BarcodeVerdict.of(pairing_of(clones, clones, (groups, groups)), *apart).adds_nothing


def test_clones_find_the_true_drivers_among_sparse_genes():
    random, clones = np.random.default_rng(0), np.arange(150)
    fate = random.choice(4, 150, p=[0.5, 0.3, 0.18, 0.02])
    rates = np.tile(np.geomspace(3, 0.01, 400), (150, 1))
    rates[fate == 1, :10] *= 3
    genes = Expression.of(anndata.AnnData(np.log1p(random.poisson(rates))), None)
    found = fdr_by_clones(genes, "logged", clones, pairing_of(clones, clones), np.eye(4)[fate]) <= FDR
    assert found[:10, 1].all() and found.sum() <= 12
    shuffled = np.eye(4)[random.permutation(fate)]
    assert not (fdr_by_clones(genes, "logged", clones, pairing_of(clones, clones), shuffled) <= FDR).any()


def test_a_fate_that_is_a_function_of_noise_has_no_drivers():
    random = np.random.default_rng(0)
    genes = random.normal(size=(5000, 200))
    weights = random.normal(size=200)

    def found(weights):
        correlations = stats.pearsonr(genes.T, genes @ weights, axis=1).statistic
        return np.flatnonzero(fdr_by_cells(correlations[:, None], len(genes)) <= FDR).tolist()

    assert found(weights) == []
    assert found(np.r_[8, 8, weights[2:]]) == [0, 1]


def test_cells_are_told_apart_only_if_they_differ():
    real, same, wide, other = np.random.default_rng(0).normal(size=(4, 200, 10))
    assert told_apart(same, real, other).value == pytest.approx(0.5, abs=0.1)
    assert told_apart(1.5 * wide, real, other).value > 0.85
    score = _auroc(same[:, 0] + 1, real[:, 0])
    assert score.value == pytest.approx(stats.mannwhitneyu(same[:, 0] + 1, real[:, 0]).statistic / 200**2)
    assert np.ptp(score.interval) == pytest.approx(2 * 1.96 * 0.024, rel=0.2)  # Hanley and McNeil's error.
