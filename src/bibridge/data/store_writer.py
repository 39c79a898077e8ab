"""Writing a store. Every shard is written whole, so a killed job goes on where it stopped."""

import shutil
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, Generic

import numpy as np

from bibridge.data.counter import item_counter
from bibridge.data.shards import SKIPPED_FILE, Encoded, write_shard
from bibridge.data.sources import SPLITS, Item, PairSource, Skip, Split, chunks, in_words
from bibridge.data.store import CONTENTS, COPIES_FILES, HEADER_FILE, Store, is_store, shard_folder
from bibridge.model.codec import Codecs
from bibridge.model.codec_files import save_codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import atomic, discard, remove_partials, write_json
from bibridge.runtime.processes import Processes
from bibridge.runtime.stored import FORMAT_VERSION

_ITEMS_PER_SHARD = 8192
# Encoders are slow, and a stop loses the shard that is being written.
_ITEMS_PER_ENCODED_SHARD = 1024
_SKIPS_SHOWN = 1000
_COPIES_OF: dict[Split, str] = {"validation": "training", "train": "held-out"}


class Encoding(ABC, Generic[Item]):
    """How a task turns its items into a store."""

    noun: str
    """Its items, in the plural."""
    settings: dict[str, Any]
    """All that decide what the store holds, by their dotted keys."""
    with_features = False
    items_per_pass = 256

    @abstractmethod
    def fit(self, source: PairSource[Item]) -> tuple[Codecs, dict[str, Any]]:
        """The codecs, and further facts for the store's header."""

    @abstractmethod
    def encoder(self, store: Store) -> Callable[[list[Item]], Encoded]:
        """It gets one pass of items at a time."""

    @abstractmethod
    def describe(self, store: Store) -> None:
        """Say how the finished store holds its two sides."""

    def require_enough(self, store: Store) -> None:
        require_training_pairs(store.header["source"]["name"], store.pairs["train"], store.skips())

    def mismatch(self, store: Store, source_fingerprint: str) -> str:
        return store.mismatch(source_fingerprint, self.settings, self.with_features)


def require_training_pairs(name: str, training: int, skips: Iterable[Skip]) -> None:
    if not training:
        lost = in_words(islice(skips, _SKIPS_SHOWN))
        why = f"Skipped: {lost}." if lost else "Every pair is held out. Change the splits."
        raise BibridgeError(f"There is no pair to train on in {name}. {why}")


def prepare_store(
    source: PairSource[Item],
    folder: Path,
    encoding: Encoding[Item],
    processes: Processes,
    replaceable: bool = False,
) -> Store:
    """Create, finish or reuse the store in `folder`. The caller must be the only job that writes there.

    A store is `replaceable` until something has been learned from it: mended data or settings then start it afresh.
    """
    processes.on_main(lambda: _begin(source, folder, encoding, replaceable))
    store = Store(folder)
    processes.on_each(lambda: _write_shards(source, store, encoding, processes))
    processes.on_main(lambda: _finish(store, encoding))
    return store


def _begin(source: PairSource[Item], folder: Path, encoding: Encoding[Item], replaceable: bool) -> None:
    origin = {"name": source.name, "format": source.format, "fingerprint": source.fingerprint()}
    remove_partials(folder)
    if is_store(folder):
        remove_partials(folder / "shards")
        if not (mismatch := encoding.mismatch(Store(folder), origin["fingerprint"])):
            return
        if not replaceable:
            raise BibridgeError(f"{folder} cannot be reused: {mismatch}. Undo that, or choose another --out.")
        discard(folder)
    codecs, facts = encoding.fit(source)
    has_encoder = any(codec.encoder for codec in codecs)
    header = {
        "format_version": FORMAT_VERSION,
        "source": origin,
        "parts": len(source.parts),
        "images_per_shard": _ITEMS_PER_ENCODED_SHARD if has_encoder else _ITEMS_PER_SHARD,
        "settings": encoding.settings,
        "validation_share": 0.0,
        "feature_width": 0,
        "leaves_out_copies": True,
    }
    with atomic(folder / CONTENTS) as scratch:
        write_json(scratch / HEADER_FILE, header | facts | {"codecs": save_codecs(codecs, scratch)})


def _write_shards(source: PairSource, store: Store, encoding: Encoding, processes: Processes) -> None:
    encoder = encoding.encoder(store)

    def encode(items: Iterable[Any]) -> Iterator[Encoded]:
        for some in chunks(items, encoding.items_per_pass):
            yield Encoded([], {}, [item for item in some if isinstance(item, Skip)])
            if usable := [item for item in some if not isinstance(item, Skip)]:
                yield encoder(usable)

    def write_part(number: int, items: Iterator[Any]) -> None:
        ahead = list(islice(items, 1))

        def is_last() -> bool:
            ahead[:] = islice(items, 1)
            return not ahead

        for index in count():
            folder = shard_folder(store.folder, number, index)
            shard_items = islice(chain(ahead.copy(), items), store.header["images_per_shard"])
            if (by_part or index % processes.count == processes.rank) and not folder.is_dir():
                write_shard(folder, encode(shard_items), is_last)
            else:
                deque(shard_items, maxlen=0)
                is_last()
            if not ahead:
                return

    # With too few parts to go round, every process reads every part and they share out its shards.
    by_part = len(source.parts) >= processes.count
    numbers = [n for n in range(len(source.parts)) if not by_part or n % processes.count == processes.rank]
    with item_counter("Encoding", encoding.noun, len(numbers)) as counter:
        for number in numbers:
            if store.finished_shards(number) is None:
                write_part(number, counter.count(source.parts[number].read()))
            counter.finish_part()


def _finish(store: Store, encoding: Encoding) -> None:
    if store.skipped:
        with atomic(store.folder / SKIPPED_FILE) as scratch, scratch.open("wb") as listing:
            for shard in store.shards:
                with (shard / SKIPPED_FILE).open("rb") as lines:
                    shutil.copyfileobj(lines, listing)
    encoding.require_enough(store)
    if skipped := store.skipped.total():
        some = in_words(islice(store.skips(), _SKIPS_SHOWN))
        reasons = ", ".join(f"{reason}: {number:,}" for reason, number in store.skipped.most_common())
        warn(f"Skipped {skipped:,} ({reasons}), all listed in {store.folder / SKIPPED_FILE}. {some}.")
    say(f"Pairs: {', '.join(f'{store.pairs[split]:,} {split}' for split in SPLITS)}.")
    for split, other in _COPIES_OF.items():
        copies = store.copies(split)
        if store.leaves_out_copies(split):
            with atomic(store.folder / COPIES_FILES[split]) as scratch:
                np.save(scratch, copies, allow_pickle=False)
        if len(copies):
            say(f"Left out of the {split} split as copies of {other} {encoding.noun}: {len(copies):,}.")
    if not any(map(len, store.rows("train"))):
        raise BibridgeError(
            f"Every training pair of {store.header['source']['name']} is a copy of a held-out one, so none is left. "
            "Hold out other pairs than those to train on."
        )
    encoding.describe(store)
