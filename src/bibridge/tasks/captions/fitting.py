"""Fitting the text and image codecs to a sample of the training pairs."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.sources import PairSource, Skip
from bibridge.layouts.splits import hashed, split_of
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.square import MOST_IMAGES_FITTED
from bibridge.modalities.picture.vae import VAECodec
from bibridge.modalities.text.fitting import MOST_CAPTIONS
from bibridge.modalities.text.settings import TextSettings
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.family import family_of
from bibridge.tasks.captions.loading import load_each, load_squares
from bibridge.tasks.captions.reading import require_enough, require_training_rows
from bibridge.tasks.captions.settings import CaptionSettings, EncoderSettings
from bibridge.tasks.captions.sides import text_and_image

_IMAGES_FOR_ERROR = 256
_FEWEST_FOR_VALIDATION = 1_000
_FLAT_SHARE_OF_PHOTOGRAPHS, _SENTENCE_WORDS = 0.2, 6


@dataclass(frozen=True)
class Sample:
    captions: list[str]
    entries: list[Entry]
    validation_share: float
    """What to hold out: nothing where the data has its own validation rows, or too few images to spare."""


def fit_codecs(
    source: PairSource, recipe: Recipe, device: torch.device, trained: Codecs | None = None
) -> tuple[Codecs, dict[str, Any]]:
    """With facts for the store's header. A model's `trained` codecs are kept, and only gain the new words."""
    sample = sample_training_pairs(source, recipe[CaptionSettings].validation_share)
    settings = recipe[ImageSettings]
    size = text_and_image(trained)[1].size if trained else _size(sample.entries, recipe)
    _, squares, skips = load_squares(sample.entries, size, settings.smallest_side)
    if not len(squares):
        require_enough(source, 0, Counter(skip.reason for skip in skips))
    if trained:
        text, image = text_and_image(trained)
        image.to(device)
        text = text.grown(sample.captions, recipe) if recipe.train.grow_codecs else text
        text.encoder = trained.x0.encoder
    else:
        _suggest_photos(sample.captions, squares, recipe)
        text, image = family_of(recipe).fit_codecs(sample.captions, squares, recipe, device)
    # A VAE is slow, and its error varies little from image to image.
    measured = squares[: _IMAGES_FOR_ERROR // (16 if isinstance(image, VAECodec) else 1)]
    error = image.reconstruction_error(measured)
    return Codecs(text, image), {"validation_share": sample.validation_share, "reconstruction_error": error}


def _size(entries: list[Entry], recipe: Recipe) -> int:
    """Pixels gain nothing from being enlarged, so a few large pictures among small ones do not set their size."""
    settings = recipe[ImageSettings]
    if not (settings.keeps_pixels and recipe[TextSettings].spread):
        return settings.size
    sides = load_each(entries[:_IMAGES_FOR_ERROR], lambda image: min(image.size), settings.smallest_side)[1]
    return min(settings.size, int(np.quantile(sides, 0.9, method="higher"))) if sides else settings.size


def _suggest_photos(captions: list[str], squares: np.ndarray, recipe: Recipe) -> None:
    """Icons and drawings have flat areas, and labels are short. A recipe with pretrained parts needs no advice."""
    encoders = recipe[EncoderSettings]
    if encoders.text or encoders.image or recipe[ImageSettings].vae:
        return
    some = squares[:_IMAGES_FOR_ERROR]
    flat = (some[:, :, 1:] == some[:, :, :-1]).all(-1).sum() / some[..., 0].size
    if (
        flat < _FLAT_SHARE_OF_PHOTOGRAPHS
        and np.median([len(text.split()) for text in captions]) >= _SENTENCE_WORDS
    ):
        say(
            "These look like photographs with free captions, which this recipe learns slowly. "
            "--recipe photos reads them with pretrained encoders, and needs the pretrained extra."
        )


def sample_training_pairs(source: PairSource, validation_share: float) -> Sample:
    """Captions from parts in random order, and a random few of their images. Held-out rows never enter."""
    captions: dict[bool, list[str]] = {True: [], False: []}
    entries: list[Entry] = []
    images, skipped = Counter[str | None](), Counter[str]()
    parts = sorted(source.parts, key=lambda part: hashed(part.name, "sample"))
    for entry in chain.from_iterable(part.read() for part in parts):
        if isinstance(entry, Skip):
            skipped[entry.reason] += 1
            continue
        images[entry.split] += 1
        if split_of(entry, 0) == "train":
            captions[split_of(entry, validation_share) == "train"] += entry.captions
            entries.append(entry)
            if len(entries) >= 2 * MOST_IMAGES_FITTED:
                entries = _subsample(entries)
            if len(captions[True]) >= MOST_CAPTIONS:
                break
    if not images:
        require_enough(source, 0, skipped)
    require_training_rows(source.name, len(entries))
    if images["validation"] or images["train"] + images[None] < _FEWEST_FOR_VALIDATION:
        return Sample(captions[True] + captions[False], _subsample(entries), 0.0)
    kept = [entry for entry in _subsample(entries) if split_of(entry, validation_share) == "train"]
    return Sample(captions[True], kept, validation_share)


def _subsample(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: hashed(entry.item, "sample"))[:MOST_IMAGES_FITTED]
