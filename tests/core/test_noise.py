import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bibridge.core.noise import SeededNoise


def draw(seed, rows, purpose="sample", width=6):
    noise, like = SeededNoise(seed, torch.tensor(rows), purpose), torch.empty(len(rows), width)
    return torch.cat([noise.normal(like), noise.normal(like)], dim=1)


@given(st.integers(-(2**70), 2**70), st.lists(st.integers(0, 2**40), min_size=1, max_size=8))
def test_a_row_draws_the_same_in_any_batch(seed, rows):
    assert torch.equal(draw(seed, rows), torch.cat([draw(seed, [row]) for row in rows]))


def test_draws_are_standard_normal():
    assert stats.kstest(draw(0, list(range(2000)), width=50).flatten(), "norm").pvalue > 0.01


def test_rows_coordinates_seeds_and_purposes_are_uncorrelated():
    rows, following = list(range(20_000)), list(range(1, 20_001))
    columns = torch.cat([draw(0, rows), draw(0, following), draw(1, rows), draw(0, rows, "train")], dim=1)
    assert (columns.T.corrcoef() - torch.eye(columns.shape[1])).abs().max() < 0.035


def test_uniform_draws_are_inside_the_interval():
    values = SeededNoise(3, torch.arange(100_000)).uniform()
    assert 0 < values.min() < values.max() < 1
    assert stats.kstest(values, "uniform").pvalue > 0.01
