"""What is learned from the user's captions: a tokenizer, its vectors, and the words that were seen."""

import difflib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor

from bibridge.modalities.text.phrases import PART, broken_up, is_phrase, unspaced_letters

# A word with its inner hyphens and apostrophes, or one other sign; each takes the space before it.
_PIECE = r" ?[\p{L}\p{M}\p{N}]+(?:[-'\x{2019}][\p{L}\p{M}\p{N}]+)*| ?\S"
_WORD = re.compile(r"\w+(?:[-'\u2019]\w+)*")
_SPACE = "\u0120"  # As a byte-level tokenizer writes it.
_MOST_WORDS = 100_000
_MOST_NEW_TOKENS = 4096


def train_tokenizer(captions: Iterable[str], size: int) -> Tokenizer:
    """Byte-level BPE: frequent words are one token, and any other text can still be spelled."""
    tokenizer, alphabet = _untrained_tokenizer(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(map(broken_up, captions), trainer)
    return tokenizer


def with_new_words(
    tokenizer: Tokenizer,
    known: "KnownWords",
    captions: Iterable[str],
    most: int = _MOST_NEW_TOKENS,
    public: bool = False,
) -> Tokenizer:
    """With a token for each word that is not `known`. Old ids stay, and so do the tokens of known words.

    `public` words keep their order. A pretrained tokenizer has a row for every piece, and comes back as it is.
    """
    state = json.loads(tokenizer.to_str())
    if state["pre_tokenizer"] != json.loads(_untrained_tokenizer().to_str())["pre_tokenizer"]:
        return tokenizer

    def pieces(texts: Iterable[str]) -> Counter[str]:
        split, normalise = tokenizer.pre_tokenizer.pre_tokenize_str, tokenizer.normalizer.normalize_str
        return Counter(piece for text in texts for piece, _ in split(normalise(text)))

    captions = list(captions)
    ids, spell = state["model"]["vocab"], tokenizer.decoder.decode
    broken = list(map(broken_up, captions))
    whole = pieces(captions)
    # The tokenizer cuts some known words, such as snake_case, into several pieces.
    of_known = {spell([piece]).strip() for piece in pieces(known.words)}
    order: Callable[[Counter[str]], list[str]] = list if public else _commonest
    new = [
        piece
        for piece in order(pieces(broken))
        if piece not in ids
        and (word := spell([piece]).strip()) not in of_known
        and known.unknown(word)
        and piece in whole
    ][:most]
    size = len(ids)
    ids |= {piece: number for number, piece in enumerate(new, start=max(ids.values()) + 1)}
    of_phrases = "".join(caption for caption, cut in zip(captions, broken, strict=True) if cut != caption)
    letters = _commonest(Counter(unspaced_letters(of_phrases)))[: most - len(new)]
    _merge_letters(state["model"], tokenizer, letters, " ".join(pieces(known.words)))
    if len(ids) == size:
        return tokenizer
    # A whole piece is then looked up first. New merges would also act inside known words.
    state["model"]["ignore_merges"] = True
    return Tokenizer.from_str(json.dumps(state))


def _commonest(counts: Counter[str]) -> list[str]:
    """Ties are in alphabetical order, since the order in which they came spells out captions."""
    return sorted(counts, key=lambda piece: (-counts[piece], piece.lstrip(_SPACE).casefold(), piece))


def _merge_letters(model: dict[str, Any], tokenizer: Tokenizer, letters: list[str], known: str) -> None:
    """Give each letter a token in place of its bytes, unless that would change the tokens of the `known` pieces."""
    ids = model["vocab"]
    for letter in letters:
        ((spelled, _),) = tokenizer.pre_tokenizer.pre_tokenize_str(letter)
        left, *others = (token.value for token in tokenizer.model.tokenize(spelled))
        for right in others:
            if left + right in known:
                break
            if left + right not in ids:
                ids[left + right] = len(ids)
                model["merges"].append([left, right])
            left += right


def _untrained_tokenizer() -> Tokenizer:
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
    return tokenizer


def random_table(vocabulary: int, width: int, seed: int = 0) -> Tensor:
    """(vocabulary, width). Random directions are nearly orthogonal, and so easy to tell apart."""
    return torch.randn(vocabulary, width, generator=torch.Generator().manual_seed(seed))


def tokenize(tokenizer: Tokenizer, texts: Iterable[str]) -> list[list[int]]:
    return [encoded.ids for encoded in tokenizer.encode_batch(list(texts), add_special_tokens=False)]


def count_tokens(token_lists: Iterable[Sequence[int]], vocabulary: int) -> Tensor:
    ids = torch.tensor([token for tokens in token_lists for token in tokens], dtype=torch.long)
    return ids.bincount(minlength=vocabulary)


def merged_counts(old: Tensor, new: Tensor) -> Tensor:
    """The network learned against the old counts, so they stay, and the new ones never outweigh them."""
    old = F.pad(old, (0, len(new) - len(old)))
    scale = min(1.0, int(old.sum()) / max(1, int(new.sum())))
    return torch.where(old > 0, old, (new * scale).ceil().long())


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

    def followed_by(self, other: "KnownWords") -> "KnownWords":
        return KnownWords(list(dict.fromkeys([*self.words, *other.words])))

    def shareable(self, frequency: Callable[[str], int]) -> "KnownWords":
        """With the parts of each phrase in its place, and equally common words in alphabetical order.

        A phrase may be a whole caption, and so may rare words in the order in which they first came.
        """
        parts = (PART.findall(word) if is_phrase(word) else [word] for word in self.words)
        split = KnownWords(list(dict.fromkeys(chain.from_iterable(parts))))
        # The letter cases of one word keep their order, which `recase` goes by.
        ranks = {folded: (-frequency(word), folded) for folded, word in split._by_folded.items()}
        return KnownWords(sorted(split.words, key=lambda word: ranks[word.casefold()]))

    def __contains__(self, word: str) -> bool:
        return word.casefold() in self._by_folded

    def recase(self, text: str) -> str:
        """Words that were seen only in another letter case, in that case."""

        def recased(match: re.Match[str]) -> str:
            if (word := match[0]) not in self and is_phrase(word):
                return PART.sub(recased, word)
            return word if word in self._exact else self._by_folded.get(word.casefold(), word)

        return _WORD.sub(recased, _composed(text))

    def unknown(self, text: str) -> list[str]:
        return [
            word
            for word in _WORD.findall(_composed(text))
            if word not in self and not (is_phrase(word) and all(part in self for part in PART.findall(word)))
        ]

    def any_in(self, text: str) -> bool:
        return len(self.unknown(text)) < len(_WORD.findall(_composed(text)))

    def nearest(self, word: str) -> list[str]:
        near = difflib.get_close_matches(word.casefold(), self._by_folded, n=3, cutoff=0.7)
        return [self._by_folded[folded] for folded in near]


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
