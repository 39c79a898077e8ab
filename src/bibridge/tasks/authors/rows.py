"""Which rows of an encoded folder are trained on and which validate, and reading them."""

import hashlib
from dataclasses import dataclass

import numpy as np

from bibridge.data.shards import feature_columns
from bibridge.data.shuffling import RowReader
from bibridge.modalities.text.packing import PADDING
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.authors.layout import AuthorsFolder, DinoFolder

# Their rule shuffles every row's number, at 4 bytes each.
_MOST_ROWS_FOR_THEIR_RULE = 2**28
_ROWS_IN_FINGERPRINT = 8


@dataclass(frozen=True)
class Census:
    pairs: dict[str, int]
    """By shard, for those that have any."""
    without_tokens: dict[str, int]
    fingerprint: str


def take_census(folder: AuthorsFolder) -> Census:
    """Reads the masks and a few rows of each shard, so a file of the wrong size is found now."""
    pairs, without_tokens, digest = {}, {}, hashlib.sha256()
    for shard in folder.ids:
        rows = np.flatnonzero(folder.has_pair(shard))
        if lost := int(folder.has_image(shard).sum()) - len(rows):
            without_tokens[shard] = lost
        if len(rows):
            pairs[shard] = len(rows)
            sample = rows[:: -(-len(rows) // _ROWS_IN_FINGERPRINT)]
            digest.update(rows.tobytes())
            for array in (folder.latents(shard), folder.token_ids(shard), folder.token_mask(shard)):
                digest.update(array[sample].tobytes())
    return Census(pairs, without_tokens, digest.hexdigest())


def hold_out(census: Census, share: float) -> dict[str, np.ndarray]:
    """The validation rows of each shard, as sorted places among its pairs."""
    starts = np.cumsum([0, *census.pairs.values()])
    total, generator = int(starts[-1]), np.random.default_rng(0)
    if total <= _MOST_ROWS_FOR_THEIR_RULE:
        order = np.arange(total, dtype=np.int32)
        generator.shuffle(order)
        held = np.sort(order[: round(share * total)])
    else:
        warn(f"{total:,} rows are too many for the authors' validation rule. Other random rows are held out.")
        held = np.unique(generator.integers(total, size=round(share * total)))
    pieces = np.split(held, np.searchsorted(held, starts[1:-1]))
    return {shard: piece - start for shard, piece, start in zip(census.pairs, pieces, starts, strict=False)}


@dataclass(frozen=True)
class AuthorsRows:
    """One split of one shard, as a `Shard` of the stream."""

    folder: AuthorsFolder
    shard: str
    pairs: int
    held_out: np.ndarray
    validating: bool
    tokens: int
    vocabulary: int
    dino: DinoFolder | None

    def __len__(self) -> int:
        return len(self.held_out) if self.validating else self.pairs - len(self.held_out)

    def open(self) -> RowReader:
        folder, shard = self.folder, self.shard
        filled = np.flatnonzero(folder.has_pair(shard)).astype(np.int32)
        chosen = filled[self.held_out] if self.validating else np.delete(filled, self.held_out)
        latents, ids, mask = folder.latents(shard), folder.token_ids(shard), folder.token_mask(shard)
        dino = self.dino and (self.dino.features(shard), self.dino.has_features(shard))

        def read(places: np.ndarray) -> dict[str, np.ndarray]:
            rows = chosen[places]
            # They pad with 0, which is a real token.
            x0 = np.where(mask[rows, : self.tokens] != 0, ids[rows, : self.tokens], PADDING)
            if x0.max() >= self.vocabulary:
                raise BibridgeError(
                    f"Shard {shard} of {folder.root} has the token {x0.max():,}, and the tokenizer only "
                    f"{self.vocabulary:,}. Name the one that encoded it with --set text.model=NAME."
                )
            columns = {"x0": x0, "x1": latents[rows]}
            return columns | (feature_columns(dino[0], rows, dino[1][rows]) if dino else {})

        return read
