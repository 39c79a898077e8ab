"""The built-in table of English words. scripts/build_lexicon.py makes it, and english/NOTICE credits it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from bibridge.runtime.tensor_files import read_tensors

FOLDER = Path(__file__).with_name("english")
WORD = re.compile(r"[^\W_]+")
_ENDINGS = (
    *(("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ing", ""), ("ing", "e")),
    *(("ed", ""), ("ed", "e"), ("y", ""), ("ie", ""), ("let", "")),
)
_SHORTEST_STEM = 3


@dataclass(frozen=True)
class Lexicon:
    rows: dict[str, int]
    """Of each word, in lower case."""
    vectors: Tensor
    """(words, width). A vector is shorter the less its word says, as "the" does."""
    symbols: dict[str, str]
    """The name of each emoji, without variation selectors."""


@cache
def english() -> Lexicon:
    listed = json.loads((FOLDER / "words.json").read_text(encoding="utf-8"))
    tensors = read_tensors(FOLDER / "vectors.safetensors")
    vectors = F.normalize(tensors["directions"].float(), dim=1) * tensors["weights"].float()[:, None]
    return Lexicon({word: row for row, word in enumerate(listed["words"])}, vectors, listed["symbols"])


def forms_of(word: str) -> Iterator[str]:
    """The word in lower case, and then what may be its stem."""
    yield (word := word.lower())
    for ending, replacement in _ENDINGS:
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) >= _SHORTEST_STEM:
            yield stem + replacement
            if stem[-1] == stem[-2]:
                yield stem[:-1]
