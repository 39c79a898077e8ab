"""From captioned images to what their codecs store, for a shard or for one step of a live run."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import compress

import numpy as np
import torch
from PIL import Image

from bibridge.config.recipe import Recipe
from bibridge.data.batches import Batch, PairStream
from bibridge.data.copies import DIGESTS, item_digests
from bibridge.data.shards import Encoded
from bibridge.data.sources import PairSource, Skip
from bibridge.data.store import Store
from bibridge.layouts.live import LiveStream
from bibridge.layouts.splits import hashed, split_of
from bibridge.modalities.picture.dino import Dino
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.files import to_square
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.model.codec import Codecs
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import load_each, without_copies
from bibridge.tasks.captions.sides import text_and_image

NOT_FINITE = "latent is not finite"

Squares = Sequence[np.ndarray]
"""An image at the codec's size, and at that of its encoder if it has one."""


class ShardEncoder:
    def __init__(self, codecs: Codecs, recipe: Recipe, validation_share: float, device: torch.device) -> None:
        self.text, self.image = text_and_image(codecs)
        self.image.to(device)
        self.recipe, self.validation_share, self.device = recipe, validation_share, device
        encoder = self.image.encoder
        self._sizes = [self.image.size, *([encoder.size] if isinstance(encoder, PictureEncoder) else [])]

    @cached_property
    def dino(self) -> Dino:
        return Dino(self.recipe.repa.model, self.recipe.repa.image_size, self.device)

    @property
    def feature_width(self) -> int:
        return self.dino.model.config.hidden_size if self.recipe.repa.weight else 0

    def encode(self, entries: list[Entry]) -> Encoded:
        entries, images, skips = load_each(
            entries, partial(_squares, self._sizes), self.recipe[ImageSettings].smallest_side
        )
        if not entries:
            return Encoded([], {}, skips)
        arrays = self._of_images(images)
        finite = np.isfinite(arrays["x1"].reshape(len(entries), -1)).all(1)
        skips += [
            Skip(entry.item, NOT_FINITE) for entry in compress(entries, ~finite) for _ in entry.captions
        ]
        if not (entries := list(compress(entries, finite))):
            return Encoded([], {}, skips)
        squares = np.stack([image[0] for image in compress(images, finite)])
        captions = [caption for entry in entries for caption in entry.captions]
        arrays = {name: rows[finite] for name, rows in arrays.items()} | {DIGESTS: item_digests(squares)}
        token_lists = self.text.tokenize(captions)
        arrays |= self._of_captions(captions, token_lists)
        if self.recipe.repa.weight:
            arrays |= self._repa_features(entries, squares, arrays["x1"])
        splits = [split_of(entry, self.validation_share) for entry in entries]
        cut = sum(len(tokens) > self.text.packing.length for tokens in token_lists)
        return Encoded(splits, {**arrays}, skips, [entry.pairs for entry in entries], cut)

    def live(self, source: PairSource[Entry], store: Store) -> PairStream:
        def collate(prepared: list[tuple[str, Squares]]) -> Batch:
            captions = [caption for caption, _ in prepared]
            arrays = self._of_captions(captions, self.text.tokenize(captions))
            arrays |= self._of_images([squares for _, squares in prepared])
            return Batch(**{name: torch.from_numpy(rows) for name, rows in arrays.items()})

        training = (entry for entry in source.entries() if split_of(entry, self.validation_share) == "train")
        training_alone = without_copies(training, self.image.size, store.copies("train"))
        return LiveStream(
            source, training_alone, store, self.recipe.train, partial(_live_pair, self._sizes), collate
        )

    def _of_images(self, images: Sequence[Squares]) -> dict[str, np.ndarray]:
        squares = [np.stack(each) for each in zip(*images, strict=True)]
        arrays = {"x1": self.image.store_squares(squares[0])}
        if isinstance(encoder := self.image.encoder, PictureEncoder):
            arrays["x1_features"] = encoder.of_squares(squares[1], self.device)
        return arrays

    def _of_captions(
        self, captions: list[str], token_lists: Sequence[Sequence[int]]
    ) -> dict[str, np.ndarray]:
        arrays = {"x0": self.text.pad(token_lists)}
        if encoder := self.text.encoder:
            arrays["x0_features"] = encoder.features(captions, self.device)
        return arrays

    def _repa_features(
        self, entries: list[Entry], squares: np.ndarray, stored: np.ndarray
    ) -> dict[str, np.ndarray]:
        """For a share of the training images."""
        repa, side = self.recipe.repa, self.image.shape[1] // self.recipe.network.patch
        wanted = np.array(
            [
                split_of(entry, self.validation_share) == "train" and hashed(entry.item, "repa") < repa.share
                for entry in entries
            ]
        )
        features = np.empty((wanted.sum(), side**2, self.feature_width), np.float16)
        if wanted.any():
            squares = squares[wanted]
            if repa.of_reconstructions:
                squares = self.image.decode_squares(
                    self.image.endpoint(torch.from_numpy(stored[wanted]).to(self.device))
                )
            features[:] = self.dino.patch_tokens(squares, side)
        return {"features": features, "has_features": wanted}


def _squares(sizes: Sequence[int], image: Image.Image) -> Squares:
    return [to_square(image, size) for size in sizes]


def _live_pair(sizes: Sequence[int], entry: Entry, random: np.random.Generator) -> tuple[str, Squares]:
    return entry.captions[random.integers(entry.pairs)], _squares(sizes, entry.load())
