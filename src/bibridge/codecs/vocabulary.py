"""What is learned from the user's captions: a tokenizer, its vectors, and the words that were seen."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor

# A word with its inner hyphens and apostrophes, or one other sign; each takes the space before it.
_PIECE = r" ?[\p{L}\p{M}\p{N}]+(?:[-'\x{2019}][\p{L}\p{M}\p{N}]+)*| ?\S"
_WORD = re.compile(r"\w+(?:[-'\u2019]\w+)*")
_MOST_WORDS = 100_000


def train_tokenizer(captions: Iterable[str], size: int) -> Tokenizer:
    """Byte-level BPE: frequent words are one token, and any other text can still be spelled."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.NFC(),
            normalizers.Replace(Regex(r"\s+"), " "),
            normalizers.Strip(),
            normalizers.Prepend(" "),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PIECE), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(captions, trainer)
    return tokenizer


def random_table(vocabulary: int, width: int) -> Tensor:
    """(vocabulary, width). Random directions are nearly orthogonal, and so easy to tell apart."""
    return torch.randn(vocabulary, width, generator=torch.Generator().manual_seed(0))


class KnownWords:
    """The words of the training captions, commonest first."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._exact = set(words)
        self._by_folded = {word.casefold(): word for word in reversed(words)}

    @classmethod
    def count(cls, captions: Iterable[str]) -> "KnownWords":
        counts = Counter(word for caption in captions for word in _WORD.findall(_composed(caption)))
        return cls([word for word, _ in counts.most_common(_MOST_WORDS)])

    def recase(self, text: str) -> str:
        """Words that were seen only in another letter case, in that case."""
        return _WORD.sub(
            lambda match: (
                match[0] if match[0] in self._exact else self._by_folded.get(match[0].casefold(), match[0])
            ),
            _composed(text),
        )

    def unknown(self, text: str) -> list[str]:
        return [word for word in _WORD.findall(_composed(text)) if word.casefold() not in self._by_folded]

    def nearest(self, word: str) -> list[str]:
        near = difflib.get_close_matches(word.casefold(), self._by_folded, n=3, cutoff=0.7)
        return [self._by_folded[folded] for folded in near]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
