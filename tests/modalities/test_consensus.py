from collections import Counter

import numpy as np
import pytest
import torch

from bibridge.modalities.text.consensus import most_typical


def agreements(texts, weight_of):
    totals = np.zeros(len(texts))
    for n in range(1, 5):
        counts = [Counter(tuple(text[i : i + n]) for i in range(len(text) - n + 1)) for text in texts]
        runs = sorted(set().union(*counts))
        vectors = np.array([[own[run] * max(weight_of[list(run)]) for run in runs] for own in counts])
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        totals += (units @ units.T).sum(1)
    return totals


@pytest.mark.parametrize("seed", range(20))
def test_the_kept_draft_has_the_greatest_cosine_of_counted_runs(seed):
    random = np.random.default_rng(seed)
    weight_of = np.r_[0, random.uniform(1, 5, 4)]
    texts = [random.integers(1, 5, random.integers(1, 9)).tolist() for _ in range(7)]
    padded = torch.tensor([text + [0] * (8 - len(text)) for text in texts])
    kept = most_typical(padded, torch.from_numpy(weight_of)[padded])
    scores = agreements(texts, weight_of)
    assert scores[padded.tolist().index(kept.tolist())] == pytest.approx(scores.max())


def test_texts_shorter_than_a_run_are_compared_too():
    drafts = torch.tensor([[1, 2], [3, 4], [3, 4]])
    assert most_typical(drafts, torch.ones(3, 2)).tolist() == [3, 4]
