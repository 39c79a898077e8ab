"""The encoded store: pairs encoded once, in memory-mapped shards. docs/formats.md describes it."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bibridge.config.presets import differences
from bibridge.data.batches import TrainingData
from bibridge.data.copies import find_copies, without_copies
from bibridge.data.shards import ShardRows, ShardSummary, read_summary
from bibridge.data.shuffled_shards import ShuffledShards
from bibridge.data.sources import Split
from bibridge.model.codec import Codecs
from bibridge.model.codec_files import is_as_saved, load_codecs
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.stored import read_header

# The header and the codecs share a subfolder, so that they appear together.
CONTENTS = "encoding"
HEADER_FILE = "store.json"
SKIPPED_FILE = "skipped.jsonl"
COPIES_FILE = "copies.npy"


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
                raise BibridgeError(
                    f"The store {self.folder} is unfinished. Run its `bibridge prepare` again."
                )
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

    @cached_property
    def copies(self) -> np.ndarray:
        """The digests of the images that we held out, and that are trained on under another name."""
        if not self.header["validation_share"]:
            return np.empty(0, np.uint64)
        with suppress(OSError, ValueError, EOFError):  # The file only saves a pass over the shards.
            return np.load(self.folder / COPIES_FILE, allow_pickle=False)
        return find_copies(self.shards)

    def stream(self, split: Split, seed: int, with_features: bool = False) -> ShuffledShards:
        left_out = self.copies if split == "validation" else np.empty(0, np.uint64)
        encoded = tuple(side for side, codec in self.header["codecs"].items() if "encoder" in codec)
        shards = [
            ShardRows(folder, without_copies(folder, shard.rows_of(split), left_out), with_features, encoded)
            for folder, shard in self.shards.items()
        ]
        return ShuffledShards(shards, seed)

    def training_data(self, seed: int, with_features: bool = False) -> TrainingData:
        header = self.header
        if with_features and not header["feature_width"]:
            raise BibridgeError(
                f"{self.folder} holds no REPA features. Prepare a new one with repa.weight above 0."
            )
        identity = [
            header["source"]["fingerprint"],
            *(codec["fingerprint"] for codec in header["codecs"].values()),
        ]
        return TrainingData(
            self.codecs,
            self.stream("train", seed, with_features),
            self.stream("validation", 0) or None,
            hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16],
            facts={
                "data": Path(header["source"]["name"]).name,
                "training_pairs": self.pairs["train"],
            },
            network={"repa_width": header["feature_width"] if with_features else 0},
        )
