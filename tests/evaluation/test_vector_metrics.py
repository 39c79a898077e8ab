from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist

from bibridge.evaluation.bootstrap import Score, bootstrap, bootstrap_groups
from bibridge.evaluation.mmd import median_bandwidth, squared_mmd
from bibridge.evaluation.regression_scores import mean_correlation, r_squared
from bibridge.evaluation.results import Result
from bibridge.evaluation.ridge import fit_ridges, tuned_ridge
from bibridge.evaluation.similarity import nearest_rows
from bibridge.tasks.cells.scoring import clonal as lineage
from bibridge.tasks.cells.scoring.pair_scores import METRICS
from bibridge.tasks.cells.scoring.scorer import rank_methods

# The paper's Table 3: its seven numbers a method, in the order of METRICS, and then its average rank.
TABLE_3 = [
    [1.388, 1.365, 0.0446, 0.404, 0.182, 1.307, 1.418, 3.33],
    [1.415, 1.394, 0.0352, 0.377, 0.209, 1.230, 1.217, 3.42],
    [1.388, 1.262, 0.0431, 0.445, 0.160, 1.042, 1.136, 2.67],
    [1.329, 1.381, 0.0517, 0.377, 0.176, 1.270, 1.474, 4.00],
    [2.444, 1.694, 0.0406, 0.398, 0.141, 0.621, 1.020, 3.83],
    [1.195, 1.176, 0.0847, 0.336, 0.047, 1.076, 1.102, 3.75],
]


def cells(places, members, labels=(), splits=()):
    return SimpleNamespace(
        endpoints=np.array(places, float)[:, None],
        members=sparse.csr_array(np.array(members)),
        labels=np.array(labels),
        label_names=["a", "b"],
        splits=np.array(splits),
    )


def test_the_ranking_rule_gives_the_papers_column():
    results = [
        Result("", scores={m.key: Score(value, 16, ()) for m, value in zip(METRICS, row[:-1], strict=False)})
        for row in TABLE_3
    ]
    assert rank_methods(results) == 6
    assert [round(r.scores["average_rank"].value, 2) for r in results] == [row[-1] for row in TABLE_3]


def test_copies_within_a_group_do_not_narrow_its_interval():
    values = np.random.default_rng(0).normal(size=40)
    grouped = bootstrap_groups(values.repeat(32), 7 * np.arange(40).repeat(32))
    assert grouped.samples == 40 and grouped.interval == pytest.approx(bootstrap(values).interval)
    assert bootstrap_groups(np.array([1, 1, 4, np.nan]), np.array([0, 0, 1, 2])).value == pytest.approx(2)


def test_mmd_by_hand_and_its_bandwidth():
    assert median_bandwidth(np.array([[0.0], [0], [0], [1], [4]])) == 3  # Of 1, 1, 1, 3, 4, 4 and 4.
    one = squared_mmd(np.array([[0.0, 0]]), np.array([[3.0, 4]]), 5, np.zeros(1))
    assert one.value == pytest.approx(2 - 2 * np.exp(-0.5))
    points = np.random.default_rng(0).normal(size=(30, 3))
    same = squared_mmd(points[::-1], points, 1, np.arange(30))
    assert same.value == pytest.approx(0, abs=1e-12) and same.interval[0] >= 0


def test_mmd_of_shifted_gaussians_and_its_interval():
    random, rows = np.random.default_rng(0), np.arange(200)
    scores = [
        squared_mmd(random.normal(1, size=(200, 1)), random.normal(size=(200, 1)), 1, rows) for _ in range(40)
    ]
    values, widths = [score.value for score in scores], [np.ptp(score.interval) for score in scores]
    exact = 2 / np.sqrt(3) * (1 - np.exp(-1 / 6)) + 2 * (1 - 1 / np.sqrt(3)) / 200
    assert np.mean(values) == pytest.approx(exact, rel=0.1)
    assert np.mean(widths) == pytest.approx(2 * 1.96 * np.std(values), rel=0.25)


def test_nearest_rows_across_passes():
    queries, gallery = np.split(np.random.default_rng(0).normal(size=(1150, 3)), [1100])
    expected = cdist(queries, gallery).argsort()[:, :3]
    assert (np.sort(nearest_rows(queries, gallery, 3)) == np.sort(expected)).all()


def test_knn_hits_skip_unlabelled_cells_and_honour_overlapping_clones():
    late = cells([0, 10, 20, 9], [[1, 0], [1, 1], [0, 1], [1, 0]], labels=[0, 1, -1, 0])
    # The last cell is in no pair, so it is nobody's neighbour.
    pairs = SimpleNamespace(late=np.array([0, 1, 2]), clones=np.array([0, 1, 1]), labels=np.array([0, 1, -1]))
    generated = np.array([[9.0], [19], [1]])
    np.testing.assert_equal(lineage.fate_hits(generated, pairs, late), [0, 1, np.nan])
    np.testing.assert_equal(lineage.clone_hits(generated, pairs, late), [1, 1, 0])


def test_brier_scores_against_a_clones_shares():
    early = cells([0, 0], [[1, 0], [0, 1]])
    late = cells([0] * 6, [[1, 0]] * 5 + [[0, 1]], labels=[0, 0, 0, 1, -1, -1])
    shares = lineage.observed_shares(early, late)
    np.testing.assert_equal(shares, [[0.75, 0.25], [np.nan, np.nan]])
    np.testing.assert_equal(lineage.brier_scores(np.ones((2, 1)), shares), [0.125, np.nan])


def test_nearest_kin_come_from_training_clones_alone():
    early = cells([0, 5, 9], np.eye(3, dtype=int), splits=["test", "train", "train"])
    late = cells([100, 150, 151, 190], np.eye(3, dtype=int)[[0, 1, 1, 2]])
    drawn = lineage.relatives_of_neighbours(np.zeros((40, 1)), early, late, np.random.default_rng(0))
    assert set(drawn.ravel()) == {150, 151}


def test_r_squared_and_pearson():
    true = np.array([[1.0, 7], [2, 7], [3, 7]])
    assert r_squared(true + np.array([0.5, 0]), true).value == pytest.approx(1 - 0.25 / (2 / 3))
    random = np.random.default_rng(0)
    true = np.c_[random.normal(size=(50, 2)), np.ones(50)]
    predicted = true + random.normal(size=true.shape)
    expected = stats.pearsonr(predicted[:, :2], true[:, :2]).statistic.mean()
    score = mean_correlation(predicted, true)
    assert score.value == pytest.approx(expected) and score.interval[0] < expected < score.interval[1]
    assert mean_correlation(np.full_like(true, 0.1), true).interval == (0, 0)


@pytest.mark.parametrize("validation", [0, 100])
def test_ridge_shrinks_as_its_formula_says_and_only_where_that_helps(validation):
    (ridge,) = fit_ridges((np.array([[0.0], [2]]), np.array([[1.0], [5]])), np.array([2.0]))
    assert ridge.predict(np.array([[1.0], [2]])).ravel() == pytest.approx([3, 4])
    x, noise = np.random.default_rng(0).normal(size=(2, 200, 20))

    def penalty(y):
        return tuned_ridge((x[100:], y[100:]), (x[:validation], y[:validation])).penalty

    assert penalty(2 * x) < 0.01 and penalty(noise) > 100
