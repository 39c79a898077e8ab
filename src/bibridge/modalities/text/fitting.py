"""Fitting the parts of a text codec to a sample of the training texts."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.modalities.text.packing import Packing
from bibridge.modalities.text.pretrained_table import build_table, load_tokenizer, vocabulary_size
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import (
    random_table,
    tokenize,
    train_tokenizer,
)
from bibridge.runtime.devices import seeded

MOST_CAPTIONS = 100_000
_PAPER_DECODER_WIDTH = 128
_FREE_TOKEN_WIDTH = 32


def fit_vocabulary(
    captions: list[str],
    shape: tuple[int, ...] | None,
    recipe: Recipe,
    device: torch.device,
    kind: type[Packing],
) -> tuple[Tokenizer, Packing, Tensor]:
    """With the table of vectors. Texts are packed like an image latent of that `shape`, or else token after token."""
    settings = recipe[TextSettings]
    tokenizer = (
        load_tokenizer(settings.model) if settings.model else train_tokenizer(captions, settings.vocabulary)
    )
    token_lists = tokenize(tokenizer, captions)
    if shape is None:
        length = settings.tokens or max(1, math.ceil(_usual_length(token_lists)))
        packing = Packing((length * _FREE_TOKEN_WIDTH, 1, 1), 1, length)
    else:
        packing = kind.for_texts(shape, recipe.network.patch, settings.tokens, _usual_length(token_lists))
    vocabulary = vocabulary_size(tokenizer)
    if settings.model:
        table = build_table(settings.model, vocabulary, packing.width, device)
        table = whitened(table) if settings.whiten else table
    else:
        table = random_table(vocabulary, packing.width)
    return tokenizer, packing, table


def new_decoder(table: Tensor, settings: TextSettings) -> TokenDecoder:
    with seeded(0):
        if settings.decoder == "trained":
            return TokenDecoder(table.shape[1], _PAPER_DECODER_WIDTH, len(table))
        return TokenDecoder.nearest(table)


def _usual_length(token_lists: Sequence[Sequence[int]]) -> float:
    return float(np.quantile([len(tokens) for tokens in token_lists], 0.99))


def whitened(table: Tensor) -> Tensor:
    """Hidden states crowd into a narrow cone, where a little noise turns one token into another."""
    centred = table.double() - table.double().mean(0)
    variances, directions = torch.linalg.eigh(torch.cov(centred.T))
    return (centred @ directions / variances.clamp(min=1e-6 * variances.max()).sqrt()).float()
