"""From entries to the arrays of a shard."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.copies import DIGESTS, pixel_digests
from bibridge.data.shards import X1_OF_PAIR, ShardSummary
from bibridge.data.sources import SPLITS, Skip
from bibridge.modalities.picture.dino import Dino
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.square import ImageCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.codec import Codecs
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import IMAGES_PER_PASS, chunks, load_squares
from bibridge.tasks.captions.splitting import lot, split_of

NOT_FINITE = "latent is not finite"


def picture_features(codec: ImageCodec, entries: list[Entry], device: torch.device) -> np.ndarray:
    """Of entries that have been read once already. The encoder has a size of its own."""
    assert isinstance(codec.encoder, PictureEncoder)
    _, squares, skips = load_squares(entries, codec.encoder.size)
    if skips:
        raise BibridgeError(
            f"{skips[0].item} could be read a moment ago, but not now. Run the command again."
        )
    return codec.encoder.of_squares(squares, device)


class ShardEncoder:
    def __init__(self, codecs: Codecs, recipe: Recipe, validation_share: float, device: torch.device) -> None:
        assert isinstance(codecs.x0, TextCodec) and isinstance(codecs.x1, ImageCodec)
        self.text, self.image = codecs.x0, codecs.x1.to(device)
        self.recipe, self.validation_share, self.device = recipe, validation_share, device

    @cached_property
    def dino(self) -> Dino:
        return Dino(self.recipe.repa.model, self.recipe.repa.image_size, self.device)

    @property
    def feature_width(self) -> int:
        return self.dino.model.config.hidden_size if self.recipe.repa.weight else 0

    def encode(self, items: Iterable[Entry | Skip]) -> tuple[dict[str, np.ndarray], ShardSummary, list[Skip]]:
        """Only a few images are held decoded at a time."""
        pairs: list[tuple[int, int, str]] = []  # The split, the image and the caption.
        skips: list[Skip] = []
        latents: list[np.ndarray] = []
        digests: list[int] = []
        features: dict[int, np.ndarray] = {}
        seen: list[np.ndarray] = []
        for chunk in chunks(items, IMAGES_PER_PASS):
            skips += [item for item in chunk if isinstance(item, Skip)]
            entries, squares, stored = self._encode_images(
                [item for item in chunk if isinstance(item, Entry)], skips
            )
            if self.image.encoder and entries:
                seen += list(picture_features(self.image, entries, self.device))
            digests += pixel_digests(squares)
            if wanted := [index for index, entry in enumerate(entries) if self._has_features(entry)]:
                computed = self._features(squares[wanted], stored[wanted])
                features |= {len(latents) + index: row for index, row in zip(wanted, computed, strict=True)}
            for entry, latent in zip(entries, stored, strict=True):
                split = SPLITS.index(split_of(entry, self.validation_share))
                pairs += [(split, len(latents), caption) for caption in entry.captions]
                latents.append(latent)

        pairs.sort(key=lambda pair: pair[0])
        token_lists = self.text.tokenize([caption for *_, caption in pairs])
        arrays = {
            "x0": self.text.pad(token_lists),
            "x1": np.array(latents, np.float16).reshape(-1, *self.image.stored_shape),
            X1_OF_PAIR: np.array([image for _, image, _ in pairs], np.int32),
            DIGESTS: np.array(digests, np.uint64),
        }
        if encoder := self.image.encoder:
            arrays["x1_features"] = np.array(seen, np.float16).reshape(-1, encoder.width)
        if encoder := self.text.encoder:
            captions = [caption for *_, caption in pairs]
            nothing = np.empty((0, encoder.width), np.float16)
            arrays["x0_features"] = encoder.features(captions, self.device) if captions else nothing
        if self.recipe.repa.weight:
            arrays |= self._feature_arrays(features, len(latents))
        counts = Counter(SPLITS[split] for split, *_ in pairs)
        summary = ShardSummary(
            pairs={split: counts[split] for split in SPLITS},
            cut_captions=sum(len(tokens) > self.text.packing.length for tokens in token_lists),
            skipped=dict(Counter(skip.reason for skip in skips)),
            last=False,
        )
        return arrays, summary, skips

    def _encode_images(
        self, entries: list[Entry], skips: list[Skip]
    ) -> tuple[list[Entry], np.ndarray, np.ndarray]:
        """The usable entries with their pixels and latents. The others join `skips`."""
        entries, squares, unreadable = load_squares(
            entries, self.image.size, self.recipe[ImageSettings].smallest_side
        )
        skips += unreadable
        if not entries:
            return [], squares, squares
        stored = self.image.store_squares(squares)
        finite = np.isfinite(stored).all(axis=(1, 2, 3))
        lost = [entry for entry, usable in zip(entries, finite, strict=True) if not usable]
        skips += [Skip(entry.item, NOT_FINITE) for entry in lost for _ in entry.captions]
        return [entries[index] for index in np.flatnonzero(finite)], squares[finite], stored[finite]

    def _has_features(self, entry: Entry) -> bool:
        repa = self.recipe.repa
        trained_on = split_of(entry, self.validation_share) == "train"
        return repa.weight > 0 and trained_on and lot(entry.item, "repa") < repa.share

    @property
    def _side(self) -> int:
        return self.image.shape[1] // self.recipe.network.patch

    def _features(self, squares: np.ndarray, stored: np.ndarray) -> np.ndarray:
        if self.recipe.repa.of_reconstructions:
            squares = self.image.decode_squares(self.image.endpoint(torch.from_numpy(stored).to(self.device)))
        return self.dino.patch_tokens(squares, self._side)

    def _feature_arrays(self, features: dict[int, np.ndarray], images: int) -> dict[str, np.ndarray]:
        feature_of_image = np.full(images, -1, np.int32)
        feature_of_image[list(features)] = np.arange(len(features))
        stacked = np.array(list(features.values()), np.float16).reshape(-1, self._side**2, self.feature_width)
        return {"features": stacked, "feature_of_image": feature_of_image}
