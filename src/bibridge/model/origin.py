"""The model that a fine-tuning run starts from, and what the run takes over from it."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.sources import PairSource, Part, Skip
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.growth import with_usage
from bibridge.modalities.text.vocabulary import KnownWords
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.codec_files import Codecs
from bibridge.model.folder import load_model
from bibridge.model.hub import locate_model
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.tables.table_data import prepare_tables
from bibridge.workflows.data_kinds import KIND_OF_MODALITY, kind_of

_DESCRIPTIONS = {"images": "captioned images", "cells": "cells", "tables": "two tables"}
_TOKEN_KINDS = "tokens.kinds"


class Origin:
    def __init__(self, name: str | Path, out: Path) -> None:
        folder = locate_model(name)
        if out.resolve().is_relative_to(folder.resolve()):
            raise BibridgeError(f"Fine-tuning never changes {name}. Choose an --out outside that folder.")
        self.model = load_model(folder)
        self.kind = KIND_OF_MODALITY[self.model.x0.modality]
        if isinstance(self.model.x0, TextCodec) and self.model.x0.table is None:
            raise BibridgeError(
                f"{name} was imported without its vocabulary table, so it cannot read captions to train on. "
                "Import it again with --table FILE or --rebuild-table."
            )
        # The history is shared with the model, so it names a folder without the path to it.
        self.name = folder.resolve().name if folder == Path(name).expanduser() else str(name)
        self.identity = {"name": self.name, "fingerprint": _fingerprint(self.model)}

    def require_suitable(self, data: Any, asked: Mapping[str, Any]) -> None:
        kind = kind_of(data, None, asked)
        # A model of tables knows its slots, so any file may hold them without a flag that says so.
        if kind != self.kind and self.kind != "tables":
            raise BibridgeError(
                f"{self.name} is a model of {_DESCRIPTIONS[self.kind]}, and this data is taken for "
                f"{_DESCRIPTIONS[kind]}. Give it data of its own kind, or leave out --from."
            )

    def as_it_reads(self, source: PairSource) -> PairSource:
        """With known words in the letter case that the model learned, as its prompts are.

        The fingerprint takes in the model's, so that a store is never reused for another.
        """
        text, parts = self.model.x0, source.parts
        assert isinstance(text, TextCodec)
        if text.words is not None:
            parts = [replace(part, read=partial(_recased, part, text.words)) for part in parts]
        return replace(
            source, parts=parts, fingerprint=lambda: f"{source.fingerprint()}-{self.identity['fingerprint']}"
        )

    def adopting(self, data: TrainingData, name: str) -> TrainingData:
        """Captioned images that were encoded already, under the model's codecs if those encode alike."""
        mine, theirs = self.model.x0, data.codecs.x0
        assert isinstance(mine, TextCodec) and isinstance(theirs, TextCodec)
        alike = {
            "tokenizer": mine.tokenizer.to_str() == theirs.tokenizer.to_str(),
            "caption length": mine.packing == theirs.packing,
            "image codec": self.model.x1.fingerprint() == data.codecs.x1.fingerprint(),
        }
        if unlike := [part for part, same in alike.items() if not same]:
            raise BibridgeError(
                f"{name} was encoded with another {' and '.join(unlike)} than {self.name} has. "
                "Give the captioned images themselves as DATA."
            )
        if mine.decoder is not None:
            mine.decoder.requires_grad_(True)  # A model opens frozen, and its decoder may go on learning.
        assert theirs.words is not None and theirs.token_counts is not None
        return replace(
            data, codecs=Codecs(with_usage(mine, theirs.words, theirs.token_counts), self.model.x1)
        )

    def numeric_pairs(self, data: Any, recipe: Recipe) -> TrainingData:
        """Cells or tables, in the model's own space."""
        if self.kind == "tables":
            return prepare_tables(data, recipe, self.model.codecs, fine_tuning=True).training_data()
        cells = prepare_cells(data, recipe, self.model.codecs, fine_tuning=True)
        if new := cells.late.label_names[len(cells.late.codec.label_names) :]:
            warn(
                f"{self.name} names fates by the cells that it first trained on, so it will never name "
                f"{some_of(new)}. For those, train without --from."
            )
        return cells.training_data()

    def continued_on(self, data: TrainingData) -> TrainingData:
        """`data`, with the weights to start from and a record of where they came from."""
        width, own = data.network.get("repa_width"), self.model.config.network.repa_width
        if width and width != own:
            raise BibridgeError(
                f"The REPA features are {width} wide, and {self.name} has "
                f"{f'a head for {own}' if own else 'no head for them'}. Set repa.weight to 0."
            )
        weights = dict(self.model.predictor.state_dict())
        old, new = self.model.x0, data.codecs.x0
        if isinstance(old, TextCodec) and isinstance(new, TextCodec):
            if _TOKEN_KINDS in weights:
                weights[_TOKEN_KINDS] = _grown_kinds(weights[_TOKEN_KINDS], old, new)
            if old.words and new.words and (added := new.words.words[len(old.words.words) :]):
                say(f"Words that are new to {self.name}: {some_of(added, 12)}.")
        facts = {"fine_tuned_from": self.name, "origin": self.identity | {"history": self.model.history}}
        return replace(data, weights=weights, facts=data.facts | facts, network={})


def _recased(part: Part, words: KnownWords) -> Iterator[Entry | Skip]:
    for item in part.read():
        yield (
            item
            if isinstance(item, Skip)
            else replace(item, captions=tuple(map(words.recase, item.captions)))
        )


def _grown_kinds(kinds: Tensor, old: TextCodec, new: TextCodec) -> Tensor:
    """The rows are padding, and then the tokens that have a count. A new one starts as the average token."""
    assert old.token_counts is not None and new.token_counts is not None
    used = (new.token_counts > 0).cpu()
    grown = kinds[1:].mean(0).repeat(1 + int(used.sum()), 1)
    grown[0] = kinds[0]
    grown[used.cumsum(0)[old.token_counts.nonzero()[:, 0]]] = kinds[1:]
    return grown


def _fingerprint(model: BridgeModel) -> str:
    """Of what the model holds, so that a copy of it elsewhere is the same origin."""
    digest = hashlib.sha256("".join(codec.fingerprint() for codec in model.codecs).encode())
    for name, tensor in sorted(model.predictor.state_dict().items()):
        digest.update(name.encode())
        digest.update(tensor.float().contiguous().numpy().data)
    return digest.hexdigest()[:16]
