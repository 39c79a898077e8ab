"""Bringing new captioned images to a model that is being fine-tuned."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bibridge.config.recipe import SamplingSettings
from bibridge.data.batches import TrainingData
from bibridge.data.sources import PairSource, Part, Skip
from bibridge.modalities.picture.pixels import SquarePixelsCodec
from bibridge.modalities.picture.vae import VAECodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.vocabulary import KnownWords
from bibridge.model.codec import Codecs
from bibridge.model.origin import Origin
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.task import Inheritance


def as_it_reads(origin: Origin, source: PairSource) -> PairSource:
    """With known words in the letter case that the model learned, as its prompts are.

    The fingerprint takes in the model's, so that a store is never reused for another.
    """
    text, parts = origin.model.x0, source.parts
    assert isinstance(text, TextCodec)
    if text.words is not None:
        parts = [replace(part, read=partial(_recased, part, text.words)) for part in parts]
    return replace(
        source, parts=parts, fingerprint=lambda: f"{source.fingerprint()}-{origin.identity['fingerprint']}"
    )


def adopting(origin: Origin, data: TrainingData, name: str) -> TrainingData:
    """Captioned images that were encoded already, under the model's codecs if those encode alike."""
    mine, theirs = origin.model.x0, data.codecs.x0
    assert isinstance(mine, TextCodec) and isinstance(theirs, TextCodec)
    alike = {
        "tokenizer": mine.tokenizer.to_str() == theirs.tokenizer.to_str(),
        "caption length": mine.packing == theirs.packing,
        "image codec": origin.model.x1.fingerprint() == data.codecs.x1.fingerprint(),
        "encoder": _encoders_of(origin.model.codecs) == _encoders_of(data.codecs),
    }
    if unlike := [part for part, same in alike.items() if not same]:
        raise BibridgeError(
            f"{name} was encoded with another {' and '.join(unlike)} than {origin.name} has. "
            "Give the captioned images themselves as DATA."
        )
    if mine.decoder is not None:
        mine.decoder.requires_grad_(True)  # A model opens frozen, and its decoder may go on learning.
    assert theirs.words is not None and theirs.token_counts is not None
    text = mine.with_usage(theirs.words, theirs.token_counts, theirs.pairings)
    text.encoder = mine.encoder
    return replace(data, codecs=Codecs(text, origin.model.x1))


def _encoders_of(codecs: Codecs) -> list[dict[str, Any] | None]:
    return [codec.encoder.state.config if codec.encoder else None for codec in codecs]


def announce_new_words(origin: Origin, data: TrainingData) -> None:
    old, new = (text_and_image(codecs)[0].words for codecs in (origin.model.codecs, data.codecs))
    if old and new and (added := new.words[len(old.words) :]):
        say(f"Words that are new to {origin.name}: {some_of(added, 12)}.")


def inheritance_of(origin: Origin) -> Inheritance:
    model, (text, image) = origin.model, text_and_image(origin.model.codecs)
    if text.table is None:
        raise BibridgeError(
            f"{origin.name} was imported without its vocabulary table, so it cannot read captions to train on. "
            "Import it again with --table FILE or --rebuild-table."
        )
    channels, grid, _ = image.shape
    shown: dict[str, Any] = {"text.tokens": text.packing.length, "image.size": image.size}
    if not isinstance(image, VAECodec | SquarePixelsCodec):
        shown |= {"image.grid": grid, "image.channels": channels}
    if "recipe" not in model.history:
        # Which tokenizer and VAE an imported model was given is not recorded.
        shown |= {"text.model": None, "image.vae": None}
    if not isinstance(image, SquarePixelsCodec):
        least = min(model.config.sampling.smallest_noise, SamplingSettings().smallest_noise)
        shown["sampling.smallest_noise"] = least
    return Inheritance("paper-l", shown, largest_batch=(32, 128))


def _recased(part: Part, words: KnownWords) -> Iterator[Entry | Skip]:
    for item in part.read():
        yield (
            item if isinstance(item, Skip) else replace(item, inline=tuple(map(words.recase, item.captions)))
        )
