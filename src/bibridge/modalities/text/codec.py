"""Captions as fixed token vectors, packed like an image latent (section 4, appendix F)."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.recipe import NetworkSettings, Recipe, TimeSettings
from bibridge.core.broadcast import per_row
from bibridge.core.noise import SeededNoise
from bibridge.core.replay import slerp
from bibridge.core.times import TrainingTimes
from bibridge.core.transport import BrownianBridge, Transport
from bibridge.modalities.text.fitting import fit_vocabulary, new_decoder
from bibridge.modalities.text.head import TokenHead
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.modalities.text.pairings import count_pairings
from bibridge.modalities.text.phrases import is_unspaced
from bibridge.modalities.text.prompts import as_prompts, warn_of_symbols, warn_of_words
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import (
    KnownWords,
    count_tokens,
    merged_counts,
    random_table,
    tokenize,
    with_new_words,
)
from bibridge.modalities.text.writer import Writer
from bibridge.model.codec import AuxiliaryLoss, Codec, CodecState
from bibridge.model.heads import Head
from bibridge.runtime.errors import BibridgeError, warn

_STOP_NORM = 0.1
_DECODER_NOISE = 0.01


class TextCodec(Codec):
    """Token ids are stored, with PADDING after the last."""

    kind = modality = "text"
    packing_type: ClassVar[type[Packing]] = Packing
    table: Tensor | None
    token_counts: Tensor | None
    pairings: Tensor | None

    def __init__(
        self,
        tokenizer: Tokenizer,
        packing: Packing,
        table: Tensor | None,
        decoder: TokenDecoder | None,
        words: KnownWords | None = None,
        token_counts: Tensor | None = None,
        pairings: Tensor | None = None,
    ) -> None:
        """`table` is (V, width), of any norm. `words`, `token_counts` (V,) and `pairings` are of the training captions.

        The authors' checkpoints lack the table, and some lack the decoder.
        """
        super().__init__()
        self.tokenizer, self.packing, self.decoder, self.words = tokenizer, packing, decoder, words
        self.shape = packing.shape
        self.register_buffer("table", None if table is None else table.half().contiguous())
        self.register_buffer("token_counts", token_counts)
        self.register_buffer("pairings", pairings)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, not yet cut to length."""
        return tokenize(self.tokenizer, texts)

    def pad(self, token_lists: Sequence[Sequence[int]]) -> np.ndarray:
        stored = np.full((len(token_lists), self.packing.length), PADDING, dtype=np.int32)
        for row, tokens in zip(stored, token_lists, strict=True):
            row[: len(tokens)] = tokens[: self.packing.length]
        return stored

    def store(self, raw: Sequence[str]) -> np.ndarray:
        return self.pad(self.tokenize(_texts(raw)))

    def vectors(self, ids: Tensor) -> Tensor:
        """Eq. 41: (...) ids -> (..., width), of norm sqrt(width), or zero for padding."""
        if self.table is None:
            raise BibridgeError(
                "This model was imported without its vocabulary table, so it can caption but not read text. "
                "Import it again with --table FILE or --rebuild-table."
            )
        unit = F.normalize(self.table[ids.long().clamp(min=0)].float(), dim=-1)
        return unit * self.packing.width**0.5 * (ids != PADDING)[..., None]

    def endpoint(self, stored: Tensor) -> Tensor:
        return self.packing.pack(self.vectors(stored))

    def between(self, ids: Tensor, share: float) -> Tensor:
        """The endpoint (1, ...) that lies `share` of the way from the first of two stored rows to the second."""
        old, new = self.vectors(ids)
        return self.packing.pack(slerp(old, new, share)[None])

    def lengths(self, endpoints: Tensor) -> Tensor:
        """(B,): text ends at the first vector that is nearly zero (Algorithm 4), if there is one."""
        norms = self.packing.unpack(endpoints).norm(dim=-1) / self.packing.width**0.5
        return (norms >= _STOP_NORM).long().cumprod(1).sum(1)

    def read_tokens(self, endpoints: Tensor) -> Tensor:
        """(B, length) ids, with PADDING after the end."""
        if self.decoder is None:
            raise BibridgeError(
                "This model has no token decoder, so it cannot write text. "
                "Import a checkpoint that has one, such as a reverse one."
            )
        real = torch.arange(self.packing.length, device=endpoints.device) < self.lengths(endpoints)[:, None]
        ids = torch.full(real.shape, PADDING, device=endpoints.device)
        ids[real] = self.decoder.read(self.packing.unpack(endpoints)[real])
        return ids

    def spell(self, ids: Tensor) -> list[str]:
        token_lists = [[token for token in row if token != PADDING] for row in ids.tolist()]
        return [text.strip() for text in self.tokenizer.decode_batch(token_lists, skip_special_tokens=True)]

    def decode(self, endpoints: Tensor) -> list[str]:
        return self.spell(self.read_tokens(endpoints))

    @classmethod
    def fitted(cls, items: Any, recipe: Recipe) -> "TextCodec":
        return cls.fit(_texts(items), None, recipe, torch.device("cpu"))

    @classmethod
    def fit(
        cls, captions: list[str], shape: tuple[int, ...] | None, recipe: Recipe, device: torch.device
    ) -> "TextCodec":
        """Packed like an image latent of that `shape`, or else as one token after another."""
        tokenizer, packing, table = fit_vocabulary(captions, shape, recipe, device, cls.packing_type)
        decoder = new_decoder(table, recipe[TextSettings])
        return cls(tokenizer, packing, table, decoder, *_usage(captions, tokenizer, len(table), recipe))

    def grown(self, items: Any, recipe: Recipe) -> "TextCodec":
        """An offline vocabulary gains a token, a vector and a logit for each new word."""
        captions, tokenizer, table, decoder = _texts(items), self.tokenizer, self.table, self.decoder
        assert table is not None
        if self.words is not None:
            tokenizer = with_new_words(tokenizer, self.words, captions)
        if added := tokenizer.get_vocab_size() - self.tokenizer.get_vocab_size():
            # The first seed would repeat the first rows.
            rows = random_table(added, self.packing.width, seed=len(table))
            table = torch.cat([table, rows.to(table)])
            decoder = decoder and decoder.extended(rows, trained=recipe[TextSettings].decoder == "trained")
        grown = type(self)(tokenizer, self.packing, table, decoder, self.words, self.token_counts)
        return grown.with_usage(*_usage(captions, tokenizer, len(table), recipe))

    def with_usage(self, words: KnownWords, counts: Tensor, pairings: Tensor | None) -> "TextCodec":
        """Also knowing the words and token `counts` of other captions, which are the next to be trained on.

        An imported model has no record of either, and a record of the new captions alone would be false.
        """
        known = self.words and self.words.followed_by(words)
        merged = None if self.token_counts is None else merged_counts(self.token_counts, counts)
        return type(self)(self.tokenizer, self.packing, self.table, self.decoder, known, merged, pairings)

    def checked(self, items: Any) -> list[str]:
        """Prompts as the model reads them, with a warning for what it cannot follow."""
        texts, length = self.understood(as_prompts(items)), self.packing.length
        if cut := sum(len(tokens) > length for tokens in self.tokenize(texts)):
            warn(f"{cut} of {len(texts)} prompts were cut short: this model reads {length} tokens.")
        return texts

    def understood(self, texts: list[str]) -> list[str]:
        """In the letter case of training."""
        if (known := self.words) is None:
            return texts
        texts = [known.recase(text) for text in texts]
        warn_of_words("Training never saw", (word for text in texts for word in known.unknown(text)), known)
        if self.token_counts is not None:
            warn_of_symbols(texts, self.tokenizer, self.token_counts)
        return texts

    def head(self, network: NetworkSettings) -> Head:
        if network.writer_depth:
            assert self.token_counts is not None
            return Writer(self.packing, self.token_counts, self.vectors, network, self.pairings)
        if not network.classify_tokens:
            return Head()
        assert self.token_counts is not None
        return TokenHead(self.packing, self.token_counts, self.vectors)

    def training_times(self, times: TimeSettings) -> TrainingTimes:
        usual = super().training_times(times)
        return (
            replace(usual, mean=times.text_mean, std=times.text_std) if times.kind == "noise-level" else usual
        )

    def auxiliary_loss(self, recipe: Recipe) -> AuxiliaryLoss | None:
        if self.decoder is None or recipe[TextSettings].decoder != "trained":
            return None
        rate = recipe.train.decoder_learning_rate
        return AuxiliaryLoss(
            "decoder", self.decoder, rate, lambda ids: float((ids != PADDING).sum()), self._decoder_loss
        )

    def _decoder_loss(self, ids: Tensor, transport: Transport, noise: SeededNoise) -> Tensor:
        """Appendix H.2, with the noise of the authors' code: that of the bridge's first hundredth."""
        assert self.decoder is not None
        vectors, times = self.vectors(ids), _DECODER_NOISE * noise.uniform()
        if isinstance(transport, BrownianBridge):
            std = transport.schedule.variance(0.0, times).sqrt()
        else:
            std = torch.full_like(times, _DECODER_NOISE)
        noisy = (vectors + per_row(std, vectors) * noise.normal(vectors)).flatten(0, 1)
        ids = ids.flatten().long()
        if ids.device.type == "cpu":
            # A GPU would have to stop and count them, which costs more than their logits.
            noisy, ids = noisy[ids != PADDING], ids[ids != PADDING]
        return F.cross_entropy(self.decoder(noisy).float(), ids, ignore_index=PADDING, reduction="sum")

    def shareable(self) -> "TextCodec":
        if self.words is None:
            return self
        unspaced = [word for word in self.words.words if is_unspaced(word)]
        if kept := sum(len(tokens) == 1 for tokens in self.tokenize(unspaced)):
            warn(
                f"An earlier release made {kept:,} phrases without spaces into tokens of this model, which cannot "
                "write without them. Train a new model if its captions must stay private."
            )
        shared, counts = copy.copy(self), [] if self.token_counts is None else self.token_counts.tolist()
        # Pairings would give captions away, and only training reads them. The copy shares its original's buffers.
        shared._buffers = self._buffers | {"pairings": None}
        shared.words = self.words.shareable(
            lambda word: min((counts[token] for token in self.tokenize([word])[0] if counts), default=0)
        )
        return shared

    def state(self) -> CodecState:
        config = {"shape": list(self.shape), "patch": self.packing.patch, "tokens": self.packing.length}
        documents = {"tokenizer.json": self.tokenizer.to_str()}
        if self.words is not None:
            documents["words.json"] = json.dumps(self.words.words)
        return CodecState(config, self.state_dict(), documents)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config, tensors, documents = state.config, state.tensors, state.documents
        decoder = {
            name.removeprefix("decoder."): value
            for name, value in tensors.items()
            if name.startswith("decoder.")
        }
        return cls(
            Tokenizer.from_str(documents["tokenizer.json"]),
            cls.packing_type(tuple(config["shape"]), config["patch"], config["tokens"]),
            tensors.get("table"),
            TokenDecoder.from_tensors(decoder) if decoder else None,
            KnownWords(json.loads(documents["words.json"])) if "words.json" in documents else None,
            tensors.get("token_counts"),
            tensors.get("pairings"),
        )


def _usage(
    captions: list[str], tokenizer: Tokenizer, vocabulary: int, recipe: Recipe
) -> tuple[KnownWords, Tensor, Tensor | None]:
    token_lists = tokenize(tokenizer, captions)
    pairings = count_pairings(token_lists) if recipe.network.writer_depth else None
    return KnownWords.count(captions), count_tokens(token_lists, vocabulary), pairings


def _texts(items: Any) -> list[str]:
    texts = list(items)
    for text in texts:
        if not isinstance(text, str):
            raise BibridgeError(
                f"The text codec was given an item of type {type(text).__name__}. Give it strings."
            )
    return [str(text) for text in texts]
