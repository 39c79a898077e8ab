"""Captions as a vector of what their words mean, followed by their tokens."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.catalogue.keywords import PAIR_BASE, keywords_by_use, rarest_pairs
from bibridge.catalogue.known_captions import Phrasings, public_part, some_captions
from bibridge.catalogue.meaning_head import MEANING_WIDTH, TOKEN_WIDTH, AfterMeaning, MeaningHead
from bibridge.catalogue.token_tables import token_tables
from bibridge.catalogue.understanding import plain_forms
from bibridge.config.recipe import NetworkSettings, Recipe
from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.core.replay import slerp
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import PADDING
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import (
    KnownWords,
    count_tokens,
    merged_counts,
    tokenize,
    with_new_words,
)
from bibridge.model.codec import CodecState
from bibridge.model.heads import Head
from bibridge.runtime.errors import warn

_MEANING_NORM = 1.25 * MEANING_WIDTH**0.5
_SHARE_REPHRASED = 0.65
_MEANING_NOISE = 1.2
_LEAST_COSINE = 0.6
_SUGGESTIONS, _SPELLED = 3, 40
_CANDIDATES, _LEAST_LIKENESS = 40, 0.6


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
        phrasings: Phrasings,
        symbols: Mapping[str, str],
        tokens: int,
        keywords: int,
        withheld: Sequence[int] = (),
        withheld_words: Sequence[str] = (),
    ) -> None:
        """`phrasings` has the training captions. Of private ones a saved model keeps only the keyword tokens, as
        `withheld`, and the words of their phrasings, as `withheld_words`.

        `symbols` has the names of emoji, and is empty unless the codec has the English lexicon.
        """
        packing = AfterMeaning((MEANING_WIDTH + tokens * TOKEN_WIDTH, 1, 1), 1, tokens)
        table, counts = tensors["table"], tensors["token_counts"]
        super().__init__(tokenizer, packing, table * (counts > 0)[:, None], None, words, counts)
        self.decoder = TokenDecoder.nearest(self.table)
        self.phrasings, self.symbols, self.keyword_count = phrasings, symbols, keywords
        self.withheld, self.withheld_words = list(withheld), list(withheld_words)
        self.register_buffer("meanings", tensors["meanings"].half())
        self.register_buffer("keyword_of_token", tensors["keyword_of_token"])
        self.register_buffer("keyword_pairs", tensors["keyword_pairs"])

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
        """The meaning (N, MEANING_WIDTH) of every caption and phrasing, and the caption that each stands for.

        Where captions are withheld, single words stand in for them.
        """
        pairs = [(caption, text) for caption, each in self.phrasings.items() for text in (caption, *each)]
        pairs += [(word, word) for word in (*self.words.words, *self.withheld_words)] if self.withheld else []
        ids = torch.from_numpy(self.store([self.words.recase(text) for _, text in pairs])).long()
        table = F.pad(self.meanings.cpu().float(), (0, 0, 1, 0))
        return [caption for caption, _ in pairs], F.normalize(
            F.embedding_bag(ids + 1, table, mode="sum"), dim=1
        )

    def nearest(self, text: str) -> tuple[list[str], float]:
        """The known captions that mean most nearly the same, and the cosine of the first. None if it has no meaning."""
        meaning = self.meaning(torch.from_numpy(self.store([text])).to(self.device))[0].cpu()
        if not meaning.any():
            return [], 0.0
        captions, meanings = self.known_meanings
        cosines, rows = (meanings @ meaning).sort(descending=True)
        return list(dict.fromkeys(captions[row] for row in rows.tolist())), float(cosines[0])

    def suggestions(self, prompt: str) -> list[str]:
        """The known captions that are near in meaning, which may be none.

        A phrasing such as "cute" belongs to many unrelated captions, so a caption's own meaning counts too.
        """
        # The pieces of an unknown or half-typed word have meanings, but not that word's.
        plain = (
            plain_forms([prompt], self.words, self.symbols, self._may_be_caption)[0]
            if self.symbols
            else prompt
        )
        words = [
            word for word in plain.split() if len(word) > 2 or not word.isascii() or word in self.phrasings
        ]
        if not (candidates := self.nearest(" ".join(words))[0][:_CANDIDATES] if words else []):
            return []
        asked, *own = self.meaning(
            torch.from_numpy(self.store([" ".join(words), *candidates])).to(self.device)
        ).cpu()
        captions, meanings = self.known_meanings
        # Sorted upward, so that each caption is left with its best phrasing.
        best = {
            caption: cosine
            for cosine, caption in sorted(zip((meanings @ asked).tolist(), captions, strict=True))
        }
        likeness = {
            each: (2 * best[each] + float(its @ asked)) / 3 for each, its in zip(candidates, own, strict=True)
        }
        return [each for each, like in Counter(likeness).most_common() if like >= _LEAST_LIKENESS]

    def understood(self, texts: list[str]) -> list[str]:
        """With the lexicon, everyday English is brought to forms that have a meaning."""
        if not self.symbols:
            return super().understood(texts)
        plain = plain_forms(texts, self.words, self.symbols, self._may_be_caption)
        for text, its in dict(zip(texts, plain, strict=True)).items():
            if not self._may_be_caption(its):
                self._warn_if_far(text, its)
        return [its or text for text, its in zip(texts, plain, strict=True)]

    def _may_be_caption(self, text: str) -> bool:
        """A withheld one is known only by having no token that training lacked."""
        if text in self.phrasings or not (self.withheld and text):
            return text in self.phrasings
        (tokens,) = self.tokenize([text])
        is_made_of_known = bool(self.token_counts[tokens].all()) and not self.words.unknown(text)
        return is_made_of_known and (not self.phrasings or not set(self.withheld).isdisjoint(tokens))

    def _warn_if_far(self, prompt: str, plain: str) -> None:
        nearest, cosine = self.nearest(plain)
        # Beside single words, only a single word can be near: the one that says most.
        if self.withheld and plain:
            ids = torch.from_numpy(self.store(words := plain.split())).long()
            weights = (self.meanings.cpu()[ids].float().norm(dim=2) * (ids != PADDING)).amax(1)
            cosine = max(cosine, self.nearest(words[int(weights.argmax())])[1])
        if cosine < _LEAST_COSINE:
            nearest = nearest or get_close_matches(
                prompt[:_SPELLED].lower(), sorted(set(self.known_meanings[0])), cutoff=0
            )
            listed = ", ".join(map(repr, nearest[:_SUGGESTIONS]))
            warn(f"{prompt!r} is far from all that the model knows how to draw. The nearest: {listed}.")

    def head(self, network: NetworkSettings) -> Head:
        return (
            MeaningHead(self.packing, self.token_counts, self.vectors) if network.classify_tokens else Head()
        )

    def grown(self, items: Any, recipe: Recipe) -> "MeaningCodec":
        """New words gain tokens, and new keywords take the classes that were kept spare."""
        captions, before = list(items), self.state().tensors
        tokenizer = with_new_words(self.tokenizer, self.words, captions)
        new_counts = count_tokens(tokenize(tokenizer, captions), tokenizer.get_vocab_size())
        counts = merged_counts(before["token_counts"].cpu(), new_counts)
        tensors = token_tables(tokenizer, counts, bool(self.symbols))
        known = before["token_counts"].nonzero()[:, 0].cpu()
        for name in ("table", "meanings", "keyword_of_token"):
            tensors[name][known] = before[name].cpu()[known].to(tensors[name])
        tensors["keyword_pairs"] = before["keyword_pairs"].cpu()
        words = self.words.followed_by(KnownWords.count(captions))
        phrasings = some_captions(captions) | dict(self.phrasings)
        sizes = self.packing.length, self.keyword_count
        grown = MeaningCodec(
            tokenizer, words, tensors, phrasings, self.symbols, *sizes, self.withheld, self.withheld_words
        )
        old_keys, keys = (
            keywords_by_use(torch.from_numpy(grown.store(list(texts))), counts)
            for texts in (self.phrasings, captions)
        )
        old_keys = torch.cat([old_keys, old_keys.new_tensor(self.withheld)]).unique()
        new_keys = keys[~torch.isin(keys, old_keys)]
        grown.keyword_of_token[new_keys] = len(old_keys) + torch.arange(len(new_keys))
        grown.keyword_of_token %= grown.keyword_count - len(grown.keyword_pairs)
        return grown

    def auxiliary_loss(self, recipe: Recipe) -> None:
        return None

    def shareable(self) -> "MeaningCodec":
        """The two rarest words of a caption may be all of it, so the pairs of private ones go too."""
        public = public_part(self.phrasings)
        if self.phrasings == public:
            return self
        tensors = {name: tensor.cpu() for name, tensor in self.state().tensors.items()}
        counts, pairs = tensors["token_counts"], tensors["keyword_pairs"]
        private = torch.from_numpy(
            self.store([caption for caption in self.phrasings if caption not in public])
        )
        withheld = sorted({*self.withheld, *keywords_by_use(private, counts).tolist()})
        if len(private):
            is_public = torch.isin(pairs, rarest_pairs(torch.from_numpy(self.store(list(public))), counts))
            # A repeat, or a number below all pairs, is never found, and the others keep their places.
            tensors["keyword_pairs"] = torch.where(is_public, pairs, -2).cummax(0).values
        words, sizes = super().shareable().words, (self.packing.length, self.keyword_count)
        assert words is not None
        phrases = (
            phrase for caption, each in self.phrasings.items() if caption not in public for phrase in each
        )
        asked = sorted({*self.withheld_words, *KnownWords.count(phrases).shareable(len).words})
        return MeaningCodec(self.tokenizer, words, tensors, public, self.symbols, *sizes, withheld, asked)

    def state(self) -> CodecState:
        plain = super().state()
        names = "table", "token_counts", "meanings", "keyword_of_token", "keyword_pairs"
        withheld = {"withheld": self.withheld, "withheld_words": self.withheld_words} if self.withheld else {}
        known = json.dumps({"phrasings": self.phrasings, "symbols": self.symbols} | withheld)
        return CodecState(
            {"tokens": self.packing.length, "keywords": self.keyword_count},
            {name: plain.tensors[name] for name in names},
            plain.documents | {"captions.json": known},
        )

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        tokenizer = Tokenizer.from_str(state.documents["tokenizer.json"])
        words, known = (json.loads(state.documents[name]) for name in ("words.json", "captions.json"))
        return cls(tokenizer, KnownWords(words), state.tensors, **known, **state.config)


def _digests(ids: Tensor) -> Tensor:
    """(B,) of (B, length): a polynomial hash, on int64 that wraps around."""
    return ((ids.long() + 1) * ids.new_full(ids.shape[1:], 1_000_003, dtype=torch.long).cumprod(0)).sum(1)
