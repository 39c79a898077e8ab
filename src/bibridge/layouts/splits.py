"""Holding out pairs, by their names in a stream or by an exact draw, and knowing those that were trained on."""

import hashlib
import heapq
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from bibridge.data.holding_out import COPY, HoldOutSettings, draw_splits
from bibridge.data.sources import SPLITS, PairSource, Part, Skip, Split, chunks, in_threads_if_slow
from bibridge.layouts import skips
from bibridge.layouts.sides import Entry
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError

_ENTRIES_PER_PASS = 64
_HASHES_KEPT = 256


def hashed(item: str, purpose: str) -> float:
    """A number in [0, 1) that is fixed for the item, and uniform over items."""
    digest = hashlib.blake2b(f"{purpose}:{item}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def split_of(entry: Entry, validation_share: float) -> Split:
    """The data's own split, with a share of the training entries held out. It needs no pass over the data."""
    if entry.split in ("validation", "test"):
        return entry.split
    return "validation" if hashed(entry.item, "validation") < validation_share else "train"


@dataclass(frozen=True)
class SplitPairs:
    """Pairs whose splits are drawn in exact shares, with copies kept together."""

    pairs: PairSource
    settings: HoldOutSettings
    content: Callable[[Any], Hashable]
    """Equal for copies."""

    @cached_property
    def named(self) -> np.ndarray:
        """The rank of the split that the data itself gives each entry."""
        return np.fromiter((SPLITS.index(entry.split or "train") for entry in self.pairs.entries()), np.int64)

    @cached_property
    def contents(self) -> list[Hashable]:
        passes = chunks(self.pairs.entries(), _ENTRIES_PER_PASS)
        contents = (content for some in passes for content in in_threads_if_slow(self.content, some))
        return list(track(contents, "Looking for copies", len(self.named)))

    @cached_property
    def splits(self) -> np.ndarray:
        return draw_splits(self.named, self.settings, contents=self.contents)

    def source(self, fingerprint: str = "") -> PairSource:
        """In which every entry has its split."""
        return replace(self.pairs, parts=[Part("all", self._read)], fingerprint=lambda: fingerprint)

    def some(self, split: str, count: int) -> Iterator[Any]:
        """Spread evenly over the split, which may be "all"."""
        offered = np.flatnonzero((self.splits == split) | (split == "all"))
        evenly = np.linspace(0, len(offered) - 1, min(count, len(offered))).round().astype(int)
        chosen = set(offered[evenly].tolist())
        return (entry for place, entry in enumerate(self.pairs.entries()) if place in chosen)

    def _read(self) -> Iterator[Entry | Skip]:
        splits = map(str, self.splits)
        for thing in self.pairs.read():
            if isinstance(thing, Skip):
                yield thing
            elif (split := next(splits)) == COPY:
                yield Skip(thing.item, skips.HELD_OUT_COPY)
            else:
                yield replace(thing, split=split)


def training_hashes(contents: Sequence[Hashable], splits: np.ndarray) -> dict[str, Any]:
    """For the model's history: short hashes of a random few, which tell nothing to one who lacks the pairs."""
    hashes = set(map(_hash, compress(contents, splits == "train")))
    return {"hashes": {"training_pairs": heapq.nsmallest(_HASHES_KEPT, hashes)}}


def require_unseen(
    history: Mapping[str, Any], contents: Sequence[Hashable], named: np.ndarray, split: str
) -> None:
    """Refuse to score training pairs as held out. Only a split that the data `named` stands apart from the rest."""
    if split in ("train", "all"):
        return
    is_scored = named == SPLITS.index(split)
    scored = compress(contents, is_scored) if is_scored.any() else contents
    if seen := set(history.get("hashes", {}).get("training_pairs", ())).intersection(map(_hash, scored)):
        raise BibridgeError(
            f"This is not the data that the model was trained with, but at least {len(seen):,} of the pairs to "
            "score were trained on. Give that very data, or only new pairs, or score them anyway with --split all."
        )


def _hash(content: Hashable) -> str:
    return hashlib.blake2b(repr(content).encode(), digest_size=6).hexdigest()
