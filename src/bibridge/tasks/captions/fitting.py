"""Fitting the text and image codecs to a sample of the training pairs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.recipe import ImageSettings, Recipe, TextSettings
from bibridge.data.sources import PairSource, Skip
from bibridge.modalities.image.codec import ImageCodec
from bibridge.modalities.image.patch_pca import PatchPCACodec
from bibridge.modalities.image.vae import VAECodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.growth import grown_by_captions
from bibridge.modalities.text.packing import Packing
from bibridge.modalities.text.pretrained_table import build_table, load_tokenizer, vocabulary_size
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import KnownWords, count_tokens, random_table, train_tokenizer
from bibridge.model.codec_files import Codecs
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import load_squares
from bibridge.tasks.captions.readers import require_enough
from bibridge.tasks.captions.splitting import lot, require_training_rows, split_of

MOST_CAPTIONS = 100_000
_MOST_IMAGES = 2_000
_IMAGES_FOR_ERROR = 256
_FEWEST_FOR_VALIDATION = 1_000
_PAPER_DECODER_WIDTH = 128


@dataclass(frozen=True)
class Sample:
    captions: list[str]
    entries: list[Entry]
    validation_share: float
    """What to hold out: nothing where the data has its own validation rows, or too few images to spare."""


@dataclass(frozen=True)
class FittedCodecs:
    codecs: Codecs
    reconstruction_error: float
    validation_share: float


def fit_codecs(
    source: PairSource, recipe: Recipe, device: torch.device, trained: Codecs | None = None
) -> FittedCodecs:
    """A model's `trained` codecs are kept, and only gain the new words."""
    sample = sample_training_pairs(source, recipe.data.validation_share)
    _, squares, skips = load_squares(sample.entries, recipe.image.size, recipe.image.smallest_side)
    if not len(squares):
        require_enough(source, 0, Counter(skip.reason for skip in skips))
    if trained:
        assert isinstance(trained.x0, TextCodec) and isinstance(trained.x1, ImageCodec)
        image, text = trained.x1.to(device), grown_by_captions(trained.x0, sample.captions, recipe.text)
    else:
        image = _fit_image_codec(squares, recipe.image).to(device)
        text = _fit_text_codec(sample.captions, image.shape, recipe, device)
    # A VAE is slow, and its error varies little from image to image.
    measured = squares[: _IMAGES_FOR_ERROR // (16 if isinstance(image, VAECodec) else 1)]
    return FittedCodecs(Codecs(text, image), image.reconstruction_error(measured), sample.validation_share)


def sample_training_pairs(source: PairSource, validation_share: float) -> Sample:
    """Captions from parts in random order, and a random few of their images. Held-out rows never enter."""
    captions: dict[bool, list[str]] = {True: [], False: []}
    entries: list[Entry] = []
    images, skipped = Counter[str | None](), Counter[str]()
    parts = sorted(source.parts, key=lambda part: lot(part.name, "sample"))
    for entry in chain.from_iterable(part.read() for part in parts):
        if isinstance(entry, Skip):
            skipped[entry.reason] += 1
            continue
        images[entry.split] += 1
        if split_of(entry, 0) == "train":
            captions[split_of(entry, validation_share) == "train"] += entry.captions
            entries.append(entry)
            if len(entries) >= 2 * _MOST_IMAGES:
                entries = _luckiest(entries)
            if len(captions[True]) >= MOST_CAPTIONS:
                break
    if not images:
        require_enough(source, 0, skipped)
    require_training_rows(source.name, len(entries))
    if images["validation"] or images["train"] + images[None] < _FEWEST_FOR_VALIDATION:
        return Sample(captions[True] + captions[False], _luckiest(entries), 0.0)
    kept = [entry for entry in _luckiest(entries) if split_of(entry, validation_share) == "train"]
    return Sample(captions[True], kept, validation_share)


def _luckiest(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: lot(entry.item, "sample"))[:_MOST_IMAGES]


def _fit_image_codec(squares: np.ndarray, settings: ImageSettings) -> ImageCodec:
    if settings.vae:
        return VAECodec.from_pretrained(settings.vae, settings.size)
    grid = settings.grid or (4 if settings.size < 64 else 8 if settings.size < 256 else 16)
    if settings.size % grid:
        raise BibridgeError(f"image.size = {settings.size} must be a multiple of image.grid = {grid}.")
    if settings.channels > (values := 3 * (settings.size // grid) ** 2):
        raise BibridgeError(
            f"image.channels = {settings.channels} is more than the {values} values of a patch. "
            "Lower it or image.grid, or raise image.size."
        )
    return PatchPCACodec.fit(squares[: max(1, 2**24 // settings.size**2)], grid, settings.channels)


def _fit_text_codec(
    captions: list[str], shape: tuple[int, ...], recipe: Recipe, device: torch.device
) -> TextCodec:
    settings = recipe.text
    tokenizer = (
        load_tokenizer(settings.model) if settings.model else train_tokenizer(captions, settings.vocabulary)
    )
    token_lists = [encoded.ids for encoded in tokenizer.encode_batch(captions, add_special_tokens=False)]
    packing = Packing(shape, recipe.network.patch, settings.tokens or _enough_tokens(token_lists, shape))
    vocabulary = vocabulary_size(tokenizer)
    if settings.model:
        table = build_table(settings.model, vocabulary, packing.width, device)
        table = whitened(table) if settings.whiten else table
    else:
        table = random_table(vocabulary, packing.width)
    return text_codec(tokenizer, packing, table, settings, captions, token_lists)


def text_codec(
    tokenizer: Tokenizer,
    packing: Packing,
    table: Tensor,
    settings: TextSettings,
    captions: Sequence[str],
    token_lists: Sequence[Sequence[int]],
) -> TextCodec:
    """With a new decoder, and the words and tokens of a sample of the training captions."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        trained = settings.decoder == "trained"
        decoder = (
            TokenDecoder(packing.width, _PAPER_DECODER_WIDTH, len(table))
            if trained
            else TokenDecoder.nearest(table)
        )
    counts = count_tokens(token_lists, len(table))
    return TextCodec(tokenizer, packing, table, decoder, KnownWords.count(captions), counts)


def _enough_tokens(token_lists: Sequence[Sequence[int]], shape: tuple[int, ...]) -> int:
    """The shortest length that holds 99% of the captions, among those that leave tokens 16 to 128 wide."""
    size, needed = math.prod(shape), np.quantile([len(tokens) for tokens in token_lists], 0.99)
    lengths = [size // width for width in (128, 64, 32, 16) if size % width == 0 and size // width >= 16]
    return next(
        (length for length in lengths if length >= needed), lengths[-1] if lengths else shape[1] * shape[2]
    )


def whitened(table: Tensor) -> Tensor:
    """Hidden states crowd into a narrow cone, where a little noise turns one token into another."""
    centred = table.double() - table.double().mean(0)
    variances, directions = torch.linalg.eigh(torch.cov(centred.T))
    return (centred @ directions / variances.clamp(min=1e-6 * variances.max()).sqrt()).float()
