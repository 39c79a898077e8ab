"""The encoded store: pairs encoded once, in memory-mapped shards. docs/architecture.md describes it."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import differences
from bibridge.data.batches import TrainingData
from bibridge.data.copies import find_copies, places_of
from bibridge.data.shards import ShardRows, ShardSummary, read_skips, read_summary
from bibridge.data.shuffling import ShuffledRows, ShuffledShards
from bibridge.data.sources import Skip, Split
from bibridge.model.codec import Codecs
from bibridge.model.codec_files import is_as_saved, load_codecs
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import MIGRATIONS
from bibridge.runtime.stored import read_header

# The header and the codecs share a subfolder, so that they appear together.
CONTENTS = "encoding"
HEADER_FILE = "store.json"
COPIES_FILES = {"validation": "copies.npy", "train": "training_copies.npy"}
_MOST_SHUFFLED_TOGETHER = 1 << 18
_OPEN_SHARDS = 1024


def is_store(data: Any) -> bool:
    return isinstance(data, str | Path) and Path(data, CONTENTS, HEADER_FILE).expanduser().is_file()


def shard_folder(store: Path, part: int, index: int) -> Path:
    return store / "shards" / f"{part:06d}-{index:05d}"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser()
        self.header = read_header(self.folder / CONTENTS / HEADER_FILE, "store")

    @cached_property
    def codecs(self) -> Codecs:
        codecs = load_codecs(self.header["codecs"], self.folder / CONTENTS)
        for end, codec in codecs._asdict().items():
            if not is_as_saved(end, self.header["codecs"][end], self.folder / CONTENTS):
                raise BibridgeError(
                    f"The {codec.modality} codec in {self.folder} is not the one that encoded its shards. "
                    "Prepare the data again, into a new folder."
                )
        return codecs

    def mismatch(self, source_fingerprint: str, settings: Mapping[str, Any], with_features: bool) -> str:
        """Why this store is not that data under those settings. Empty if it is."""
        if source_fingerprint != self.header["source"]["fingerprint"]:
            return f"the data has changed since it was encoded from {self.header['source']['name']}"
        has_features, parts = bool(self.header["feature_width"]), range(self.header["parts"])
        if with_features and not has_features:
            return "it was encoded without REPA features, and repa.weight is now above 0"
        if has_features and not with_features and not all(map(self.finished_shards, parts)):
            return "it was begun with REPA features, and repa.weight is now 0"
        return differences(self.header["settings"], settings)

    def finished_shards(self, part: int) -> dict[Path, ShardSummary] | None:
        """The shards of one part of the data, or None if some are still to be written."""
        shards: dict[Path, ShardSummary] = {}
        while (folder := shard_folder(self.folder, part, len(shards))).is_dir():
            shards[folder] = read_summary(folder)
            if shards[folder].last:
                return shards
        return None

    @cached_property
    def shards(self) -> dict[Path, ShardSummary]:
        shards: dict[Path, ShardSummary] = {}
        for part in range(self.header["parts"]):
            if (finished := self.finished_shards(part)) is None:
                raise BibridgeError(f"{self.folder} is unfinished. Run its `bibridge prepare` again.")
            shards |= finished
        return shards

    @property
    def pairs(self) -> Counter[str]:
        return sum((Counter(shard.pairs) for shard in self.shards.values()), Counter())

    @property
    def skipped(self) -> Counter[str]:
        return sum((Counter(shard.skipped) for shard in self.shards.values()), Counter())

    @property
    def cut_captions(self) -> int:
        return sum(shard.cut_captions for shard in self.shards.values())

    def skips(self) -> Iterator[Skip]:
        return (skip for folder, shard in self.shards.items() if shard.skipped for skip in read_skips(folder))

    def leaves_out_copies(self, split: Split) -> bool:
        """What the data holds out is never trained on. What we drew for validation gives way to training."""
        key = {"train": "leaves_out_copies", "validation": "validation_share"}.get(split)
        return bool(self.header.get(key or ""))

    def copies(self, split: Split) -> np.ndarray:
        """The digests of the items that are left out of that split, being on both sides of the hold-out."""
        if not self.leaves_out_copies(split):
            return np.empty(0, np.uint64)
        with suppress(OSError, ValueError, EOFError):  # The file only saves a pass over the shards.
            return np.load(self.folder / COPIES_FILES[split], allow_pickle=False)
        named: list[Split] = ["test"] if self.header["validation_share"] else ["validation", "test"]
        return find_copies(self.shards, [split] if split == "validation" else named)

    def rows(self, split: Split, with_features: bool = False) -> list[ShardRows]:
        encoded = tuple(side for side, codec in self.header["codecs"].items() if "encoder" in codec)
        copies = self.copies(split)
        return [
            ShardRows(folder, rows, places_of(copies, folder, rows), with_features, encoded)
            for folder, shard in self.shards.items()
            if (rows := shard.rows_of(split))
        ]

    def stream(self, split: Split, seed: int, with_features: bool = False) -> ShuffledShards:
        return ShuffledShards(self.rows(split, with_features), seed)

    def training_data(self, seed: int, with_features: bool = False) -> TrainingData:
        header = self.header
        if with_features and not header["feature_width"]:
            raise BibridgeError(f"{self.folder} holds no REPA features. Prepare it with repa.weight above 0.")
        identity = [part["fingerprint"] for part in (header["source"], *header["codecs"].values())]
        train = self.stream("train", seed, with_features)
        return TrainingData(
            self.codecs,
            train,
            self.stream("validation", 0) or None,
            hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
            facts={"data": Path(header["source"]["name"]).name, "training_pairs": len(train)},
            network={"repa_width": header["feature_width"] if with_features else 0},
        )


class StoredItems:
    """The endless shuffled stream of a split whose items vary in shape."""

    def __init__(self, shards: Sequence[ShardRows], seed: int) -> None:
        for shard in shards:
            if not (shard.folder / "x1_shapes.npy").exists():
                MIGRATIONS["picture shard"](shard.folder)
        self._order: ShuffledRows | ShuffledShards = ShuffledShards(shards, seed)
        if 0 < len(self._order) <= _MOST_SHUFFLED_TOGETHER:
            rows = np.array([(n, place) for n, shard in enumerate(shards) for place in range(len(shard))])
            self._order = ShuffledRows(rows[:, 0], rows[:, 1], seed)
        self._reader = lru_cache(_OPEN_SHARDS)(lambda shard: shards[shard].open_items())
        self.seed = self._order.seed

    def __len__(self) -> int:
        return len(self._order)

    def take(self, positions: np.ndarray) -> Iterator[list[np.ndarray]]:
        places = np.transpose(self._order.locate(positions)).tolist()
        return (self._reader(shard)(place) for shard, place in places)
