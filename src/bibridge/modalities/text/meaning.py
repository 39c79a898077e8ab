"""Captions as a vector of what their words mean, followed by their tokens."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe
from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.core.replay import slerp
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.head import TokenHead
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import KnownWords
from bibridge.model.codec import CodecState
from bibridge.model.heads import Head, Reading
from bibridge.networks.base import Outline
from bibridge.runtime.devices import full_precision

MEANING_WIDTH, TOKEN_WIDTH = 128, 24
PAIR_BASE = 2**24
_MEANING_NORM = 1.25 * MEANING_WIDTH**0.5
_SHARE_REPHRASED = 0.65
_MEANING_NOISE = 1.2
_TOKEN_WEIGHT, _MEANING_WEIGHT = 0.7, 0.07


@dataclass(frozen=True)
class AfterMeaning(Packing):
    """Tokens one after another, behind the meaning."""

    def __post_init__(self) -> None:
        assert self.shape == (MEANING_WIDTH + self.length * TOKEN_WIDTH, 1, 1)

    @property
    def width(self) -> int:
        return TOKEN_WIDTH

    def pack(self, tokens: Tensor) -> Tensor:
        return F.pad(tokens.flatten(1), (MEANING_WIDTH, 0))[..., None, None]

    def unpack(self, grid: Tensor) -> Tensor:
        return grid[:, MEANING_WIDTH:].reshape(len(grid), self.length, TOKEN_WIDTH)


class MeaningCodec(TextCodec):
    """A word that no training caption has counts only toward the meaning, where it lies near words that one has."""

    kind = "text-with-meaning"
    table: Tensor
    token_counts: Tensor
    words: KnownWords
    meanings: Tensor
    """(V, MEANING_WIDTH)"""
    keyword_of_token: Tensor
    """(V,): each token's class, where it is the rarest of its caption."""
    keyword_pairs: Tensor
    """(P,), rising: those `rarest_pairs` that have the last P classes, so that "dog face" is not half a "dog"."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        words: KnownWords,
        tensors: Mapping[str, Tensor],
        phrasings: Mapping[str, Sequence[str]],
        symbols: Mapping[str, str],
        tokens: int,
        keywords: int,
    ) -> None:
        """`phrasings` has the training captions, each with any other ways to ask for its picture.

        `symbols` has the names of emoji, and is empty unless the codec has the English lexicon.
        """
        packing = AfterMeaning((MEANING_WIDTH + tokens * TOKEN_WIDTH, 1, 1), 1, tokens)
        table, counts = tensors["table"], tensors["token_counts"]
        super().__init__(tokenizer, packing, table * (counts > 0)[:, None], None, words, counts)
        self.decoder = TokenDecoder.nearest(self.table)
        self.phrasings, self.symbols, self.keyword_count = phrasings, symbols, keywords
        self.register_buffer("meanings", tensors["meanings"].half())
        self.register_buffer("keyword_of_token", tensors["keyword_of_token"])
        self.register_buffer("keyword_pairs", tensors["keyword_pairs"])

    @property
    def outline(self) -> Outline:
        return Outline(
            slice(0, MEANING_WIDTH), self.table.new_ones(self.shape[0]).float(), self.keyword_count
        )

    def meaning(self, ids: Tensor) -> Tensor:
        """(B, length) -> (B, MEANING_WIDTH) of norm one, or zero where no word has a meaning."""
        vectors = self.meanings[ids.long().clamp(min=0)].float() * (ids != PADDING)[..., None]
        return F.normalize(vectors.sum(1), dim=1)

    def endpoint(self, stored: Tensor) -> Tensor:
        return self.joined(self.meaning(stored), self.vectors(stored))

    def between(self, ids: Tensor, share: float) -> Tensor:
        meanings, tokens = self.meaning(ids), self.vectors(ids)
        return self.joined(slerp(meanings[:1], meanings[1:], share), slerp(tokens[:1], tokens[1:], share))

    def joined(self, meanings: Tensor, tokens: Tensor) -> Tensor:
        return torch.cat([_MEANING_NORM * meanings, tokens.flatten(1)], dim=1)[..., None, None]

    def keywords(self, stored: Tensor) -> Tensor:
        pairs = rarest_pairs(stored, self.token_counts)
        own, listed = self.keyword_of_token[pairs // PAIR_BASE], F.pad(self.keyword_pairs, (0, 1), value=-1)
        places = torch.searchsorted(self.keyword_pairs, pairs)
        return torch.where(
            listed[places] == pairs, self.keyword_count - len(self.keyword_pairs) + places, own
        )

    def as_source(self, stored: Tensor, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        """Some captions give way to one of their phrasings, whose meaning is blurred to cover its synonyms."""
        if self._rephrasing is None:
            return endpoints
        digests, starts, counts, phrases = self._rephrasing
        own, (chance, which) = _digests(stored), (noise.uniform().to(endpoints) for _ in range(2))
        rows = torch.searchsorted(digests, own).clamp(max=len(digests) - 1)
        ids = phrases[starts[rows] + (which * counts[rows]).long()]
        meanings = self.meaning(ids)
        blur = (
            _MEANING_NOISE / MEANING_WIDTH**0.5 * per_row(noise.uniform(), meanings) * noise.normal(meanings)
        )
        rephrased = self.joined(F.normalize(meanings + blur, dim=1), self.vectors(ids))
        chosen = (digests[rows] == own) & (chance < _SHARE_REPHRASED)
        return torch.lerp(endpoints, rephrased, per_row(chosen, endpoints))

    @cached_property
    def _rephrasing(self) -> tuple[Tensor, ...] | None:
        """The captions' digests in order, where each one's phrasings start, how many they are, and all of those."""
        listed = {caption: phrases for caption, phrases in self.phrasings.items() if phrases}
        if not listed:
            return None
        digests, order = _digests(torch.from_numpy(self.store(list(listed)))).sort()
        counts = torch.tensor([len(phrases) for phrases in listed.values()])
        phrases = self.store([self.words.recase(phrase) for each in listed.values() for phrase in each])
        parts = digests, (counts.cumsum(0) - counts)[order], counts[order], torch.from_numpy(phrases)
        return tuple(part.to(self.device) for part in parts)

    @cached_property
    def known_meanings(self) -> tuple[list[str], Tensor]:
        """The meaning (N, MEANING_WIDTH) of every caption and phrasing, and the caption that each stands for."""
        pairs = [(caption, text) for caption, each in self.phrasings.items() for text in (caption, *each)]
        ids = torch.from_numpy(self.store([self.words.recase(text) for _, text in pairs])).long()
        table = F.pad(self.meanings.cpu().float(), (0, 0, 1, 0))
        return [caption for caption, _ in pairs], F.normalize(
            F.embedding_bag(ids + 1, table, mode="sum"), dim=1
        )

    def head(self, network: NetworkSettings) -> Head:
        return (
            MeaningHead(self.packing, self.token_counts, self.vectors) if network.classify_tokens else Head()
        )

    def grown(self, items: Any, recipe: Recipe) -> "MeaningCodec":
        from bibridge.modalities.text.meaning_fitting import grown_with_meanings  # It builds on this module.

        return grown_with_meanings(self, list(items))

    def auxiliary_loss(self, recipe: Recipe) -> None:
        return None

    def state(self) -> CodecState:
        plain, names = (
            super().state(),
            ("table", "token_counts", "meanings", "keyword_of_token", "keyword_pairs"),
        )
        known = json.dumps({"phrasings": self.phrasings, "symbols": self.symbols})
        return CodecState(
            {"tokens": self.packing.length, "keywords": self.keyword_count},
            {name: plain.tensors[name] for name in names},
            plain.documents | {"captions.json": known},
        )

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        documents = state.documents
        tokenizer, words = (
            Tokenizer.from_str(documents["tokenizer.json"]),
            json.loads(documents["words.json"]),
        )
        known = json.loads(documents["captions.json"])
        return cls(tokenizer, KnownWords(words), state.tensors, **known, **state.config)


class MeaningHead(TokenHead):
    """The meaning is Gaussian. A position's probabilities hold if the caption has not ended before it.

    So the padding behind the end needs no logits, and it is most of the positions.
    """

    def expected(self, reading: Reading) -> Tensor:
        with full_precision(reading.guess.device):
            shares = (self._queries_of(reading) @ self.keys.T).softmax(-1)
            goes_on = F.pad((1 - shares[:, :-1, :1]).cumprod(1), (0, 0, 1, 0), value=1.0)
            tokens = goes_on * (shares @ self.vectors)
        return torch.cat([self._meaning(reading), tokens.flatten(1)[..., None, None]], dim=1)

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        queries, ids = self._queries_of(reading), stored_target
        asked = F.pad(ids[:, :-1] != PADDING, (1, 0), value=True)
        # A GPU would have to stop and count them, which costs more than their logits.
        rows, places = asked.nonzero().T if ids.device.type == "cpu" else _every_place(ids)
        losses = (
            self.cross_entropy(queries[rows, places, None], ids[rows, places, None]) * asked[rows, places]
        )
        tokens = losses.new_zeros(len(ids)).index_add(0, rows, losses) / ids.shape[1]
        meaning = reading.seen.losses(self._meaning(reading), target[:, :MEANING_WIDTH])
        return _TOKEN_WEIGHT * tokens + _MEANING_WEIGHT * meaning

    def _meaning(self, reading: Reading) -> Tensor:
        return Head.expected(self, reading)[:, :MEANING_WIDTH]


def rarest_tokens(ids: Tensor, counts: Tensor) -> Tensor:
    """(B,) of (B, length). Of equally rare ones it is the lowest, and tokens that never occurred come last."""
    ids = ids.long()
    known = (ids != PADDING) & (counts[ids] > 0)
    ranks = torch.where(known, counts[ids] * len(counts) + ids, torch.iinfo(torch.long).max)
    return ids.gather(1, ranks.argmin(1, keepdim=True))[:, 0]


def rarest_pairs(ids: Tensor, counts: Tensor) -> Tensor:
    """(B,): PAIR_BASE times the rarest token, plus the next rarest, or the same again if there is no other."""
    first = rarest_tokens(ids, counts)
    second = rarest_tokens(ids.masked_fill(ids == first[:, None], PADDING), counts)
    return first.clamp(min=0) * PAIR_BASE + torch.where(second == PADDING, first.clamp(min=0), second)


def _digests(ids: Tensor) -> Tensor:
    """(B,) of (B, length): a polynomial hash, on int64 that wraps around."""
    return ((ids.long() + 1) * ids.new_full(ids.shape[1:], 1_000_003, dtype=torch.long).cumprod(0)).sum(1)


def _every_place(ids: Tensor) -> Tensor:
    return torch.cartesian_prod(*(torch.arange(size, device=ids.device) for size in ids.shape)).T
