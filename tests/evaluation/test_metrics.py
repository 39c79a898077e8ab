import math

import numpy as np
import pytest
import scipy.linalg

from bibridge.evaluation import frechet, similarity
from bibridge.evaluation.bootstrap import bootstrap, paired_difference
from bibridge.modalities.text import scores as captions


def distance(first, second):
    return frechet.frechet_distance(frechet.FittedGaussian(first), frechet.FittedGaussian(second))


def test_frechet_distance_matches_the_matrix_square_root(monkeypatch):
    monkeypatch.setattr(frechet, "_ROWS_PER_PASS", 64)
    random = np.random.default_rng(0)
    first, second = (random.normal(size=(200, 6)) @ random.normal(size=(6, 6)) + shift for shift in (0, 1))
    one, other = np.cov(first.T), np.cov(second.T)
    spread = np.trace(one + other - 2 * scipy.linalg.sqrtm(one @ other).real)
    assert distance(first, second).value == pytest.approx(
        np.square(first.mean(0) - second.mean(0)).sum() + spread
    )


def test_frechet_distance_with_fewer_rows_than_features():
    rows = np.random.default_rng(0).normal(size=(12, 50))
    rows -= rows.mean(0)
    spread = rows.var(0, ddof=1).sum()
    assert distance(rows, rows).interval == pytest.approx((0, 0), abs=1e-9)
    assert distance(3 * rows + 2, rows).value == pytest.approx(50 * 2**2 + (3 - 1) ** 2 * spread)
    assert distance(np.zeros_like(rows), rows).value == pytest.approx(spread)


def test_frechet_interval_is_centred_and_as_wide_as_repeats_vary():
    random = np.random.default_rng(0)

    def experiment():
        reference = random.normal(size=(200, 16))
        return distance(reference + random.normal(0.2, 1.2, size=(200, 16)), reference)

    scores = [experiment() for _ in range(60)]
    widths = [np.std(score.replicates) for score in scores]
    assert np.mean(widths) == pytest.approx(np.std([score.value for score in scores]), rel=0.25)
    assert np.mean(scores[0].replicates) == pytest.approx(scores[0].value, abs=0.2 * widths[0])


def test_interval_of_a_mean_is_the_normal_one():
    rows = np.random.default_rng(0).normal(size=400)
    half = 1.96 * rows.std() / 20
    assert bootstrap(rows).interval == pytest.approx(
        (rows.mean() - half, rows.mean() + half), abs=0.15 * half
    )
    assert bootstrap(rows[:3]).interval is None


def test_pairing_finds_a_shift_far_smaller_than_the_spread():
    random = np.random.default_rng(0)
    rows, jitter = random.normal(size=100), random.normal(0, 0.01, size=100)
    jitter -= jitter.mean()
    shifted = paired_difference(bootstrap(rows + jitter + 0.01), bootstrap(rows))
    assert shifted.p_value < 0.002 and 0 < shifted.interval[0] < 0.01 < shifted.interval[1]
    assert paired_difference(bootstrap(rows + jitter), bootstrap(rows)).p_value > 0.9
    assert paired_difference(bootstrap(rows + 1e-7), bootstrap(rows)).p_value == 1
    assert paired_difference(bootstrap(rows[:50]), bootstrap(rows)) is None


def test_retrieval_counts_nearer_rows_but_not_duplicates(monkeypatch):
    monkeypatch.setattr(similarity, "_ROWS_PER_PASS", 2)
    gallery = np.array([[0], [100], [250], [0], [240]], np.uint8)
    assert similarity.retrieval_ranks(np.array([[10], [255], [241]], np.uint8), gallery).tolist() == [0, 2, 1]


def test_cosines_and_pixel_errors():
    variations = np.array([[[1.0, 0], [0, 2], [3, 0]]])
    assert similarity.mutual_cosine(variations) == pytest.approx([1 / 3])
    assert similarity.cosine(variations[0], np.array([-1.0, 0])) == pytest.approx([-1, 0, -1])
    assert similarity.pixel_errors(np.uint8([[0, 51]]), np.uint8([[255, 51]])) == pytest.approx([0.5])


def test_exact_match_ignores_case_and_spaces_only():
    references = [["a cat", "man: dark skin"]] * 3
    assert captions.exact_matches(["Man : dark  skin", "man dark skin", ""], references).tolist() == [1, 0, 0]


def test_bleu_clips_counts_and_punishes_brevity():
    references = [["The cat sat on the red mat.", "a cat is on a mat in the big sunny hall"]]
    counts = captions.bleu_counts(["the cat sat on the the"], references)
    assert counts.tolist() == [[5, 4, 3, 2, 6, 5, 4, 3, 6, 7]]
    assert captions.bleu(counts[0]) == pytest.approx(math.exp(1 - 7 / 6) * (2 / 6) ** 0.25)
    assert captions.bleu(captions.bleu_counts([""], references)[0]) == 0


def test_cider_weighs_rare_words_and_averages_references():
    references = [["a dog runs far"], ["a cat", "a bird"], ["a fish"]]
    # "a" is in every row, so it weighs nothing. Two words have no 3-grams or 4-grams.
    assert captions.cider(["a dog runs far", "a cat", ""], references) == pytest.approx([10, 2.5, 0])
    expected = 10 / 4 * math.exp(-(3**2) / 72) / math.sqrt(3)
    assert captions.cider(["dog", "a", "a"], references) == pytest.approx([expected, 0, 0])


def test_perplexity_pools_tokens_over_the_corpus():
    losses = np.array([[math.log(2), 1], [3 * math.log(32), 3], [0, 0]])
    assert bootstrap(losses, captions.perplexity).value == pytest.approx(16)
