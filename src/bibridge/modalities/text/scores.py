"""Scores of captions. Each caption has one or more references."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

References = Sequence[Sequence[str]]
Gram = tuple[str, ...]

_ORDERS = (1, 2, 3, 4)
_CIDER_LENGTH_SIGMA = 6.0


def words(text: str) -> list[str]:
    """In lower case, without punctuation."""
    return re.findall(r"\w+(?:'\w+)*", text.casefold())


def exact_matches(captions: Sequence[str], references: References) -> np.ndarray:
    """(N,): whether a caption equals one of its references, but for letter case and spaces."""

    def plain(text: str) -> str:
        return "".join(text.casefold().split())

    return np.array([plain(text) in map(plain, own) for text, own in zip(captions, references, strict=True)])


def bleu_counts(captions: Sequence[str], references: References) -> np.ndarray:
    """(N, 10): clipped matches and n-grams for n = 1 to 4, the length, and the nearest reference length."""
    rows = []
    for caption, own in zip(captions, references, strict=True):
        said, known = words(caption), [words(reference) for reference in own]
        matches = []
        for order in _ORDERS:
            allowed: Counter[Gram] = Counter()
            for reference in known:
                allowed |= _grams(reference, order)
            matches.append((_grams(said, order) & allowed).total())
        _, nearest = min((abs(len(reference) - len(said)), len(reference)) for reference in known)
        rows.append([*matches, *(max(0, len(said) - order + 1) for order in _ORDERS), len(said), nearest])
    return np.array(rows, np.float64)


def bleu(counts: np.ndarray) -> np.ndarray:
    """Corpus BLEU-4 (Papineni et al. 2002), unsmoothed, from the sum or the mean of `bleu_counts`."""
    counts = np.moveaxis(counts, -1, 0)
    precisions = counts[:4] / np.maximum(counts[4:8], 1e-12)
    brevity = np.exp(np.minimum(0, 1 - counts[9] / np.maximum(counts[8], 1e-12)))
    return brevity * precisions.prod(0) ** (1 / 4)


def cider(captions: Sequence[str], references: References) -> np.ndarray:
    """(N,): CIDEr-D (Vedantam et al. 2015), from 0 to 10, with the rarity of n-grams taken from these rows."""
    known = [[words(reference) for reference in own] for own in references]
    scores = np.zeros(len(captions))
    for order in _ORDERS:
        rows_with = Counter(gram for own in known for gram in {g for one in own for g in _grams(one, order)})
        for row, (said, own) in enumerate(zip(map(words, captions), known, strict=True)):
            mine = _tf_idf(said, order, rows_with, len(known))
            for reference in own:
                theirs = _tf_idf(reference, order, rows_with, len(known))
                if shared := sum(min(mine[g], theirs[g]) * theirs[g] for g in mine if g in theirs):
                    norms = math.hypot(*mine.values()) * math.hypot(*theirs.values())
                    penalty = math.exp(-((len(said) - len(reference)) ** 2) / (2 * _CIDER_LENGTH_SIGMA**2))
                    scores[row] += penalty * shared / norms / len(own)
    return 10 * scores / len(_ORDERS)


def perplexity(losses: np.ndarray) -> np.ndarray:
    """Over the corpus (appendix J.1), from the sum or mean of rows of (negative log-likelihood, tokens)."""
    return np.exp(losses[..., 0] / losses[..., 1])


def _grams(text: Sequence[str], order: int) -> Counter[Gram]:
    return Counter(tuple(text[start : start + order]) for start in range(len(text) - order + 1))


def _tf_idf(text: Sequence[str], order: int, rows_with: Counter[Gram], rows: int) -> dict[Gram, float]:
    return {gram: n * math.log(rows / max(1, rows_with[gram])) for gram, n in _grams(text, order).items()}
