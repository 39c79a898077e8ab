"""Writing a store. Every shard is written whole, so a killed job goes on where it stopped."""

import shutil
from collections import deque
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import torch

from bibridge.config.recipe import Recipe
from bibridge.data.counter import ImageCounter, image_counter
from bibridge.data.shards import write_shard
from bibridge.data.sources import PairSource, Part
from bibridge.data.store import (
    CONTENTS,
    COPIES_FILE,
    FORMAT_VERSION,
    HEADER_FILE,
    SKIPPED_FILE,
    Store,
    encoding_settings,
    is_store,
    shard_folder,
)
from bibridge.model.codec_files import Codecs, save_codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import atomic, remove_partials, write_json
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions.encoding import ShardEncoder
from bibridge.tasks.captions.fitting import fit_codecs

_IMAGES_PER_SHARD = 8192


def prepare_store(
    source: PairSource, folder: Path, recipe: Recipe, processes: Processes, trained: Codecs | None = None
) -> Store:
    """Create, finish or reuse the store in `folder`. The caller must be the only job that writes there.

    A new store takes a model's `trained` codecs, if they are given, in place of fitting its own.
    """
    processes.on_main(lambda: _begin(source, folder, recipe, processes.device, trained))
    store = Store(folder)
    processes.on_each(lambda: _write_shards(source, store, recipe, processes))
    processes.on_main(lambda: _finish(store))
    return store


def _begin(
    source: PairSource, folder: Path, recipe: Recipe, device: torch.device, trained: Codecs | None
) -> None:
    origin = {"name": source.name, "format": source.format, "fingerprint": source.fingerprint()}
    remove_partials(folder)
    if is_store(folder):
        remove_partials(folder / "shards")
        if mismatch := Store(folder).mismatch(origin["fingerprint"], recipe):
            raise BibridgeError(f"{folder} cannot be reused: {mismatch}. Undo that, or choose another --out.")
        return
    say(f"{'Reading' if trained else 'Fitting the codecs to'} {source.name} ({source.format}).")
    fitted = fit_codecs(source, recipe, device, trained)
    encoder = ShardEncoder(fitted.codecs, recipe, fitted.validation_share, device)
    header = {
        "format_version": FORMAT_VERSION,
        "source": origin,
        "parts": len(source.parts),
        "images_per_shard": _IMAGES_PER_SHARD,
        "settings": encoding_settings(recipe),
        "validation_share": fitted.validation_share,
        "reconstruction_error": fitted.reconstruction_error,
        "feature_width": encoder.feature_width,
    }
    with atomic(folder / CONTENTS) as scratch:
        write_json(scratch / HEADER_FILE, header | {"codecs": save_codecs(fitted.codecs, scratch)})


def _write_shards(source: PairSource, store: Store, recipe: Recipe, processes: Processes) -> None:
    encoder = ShardEncoder(store.codecs, recipe, store.header["validation_share"], processes.device)
    # With too few parts to go round, every process reads every part and they share out its shards.
    by_part = len(source.parts) >= processes.count
    turns = (0, 1) if by_part else (processes.rank, processes.count)
    numbers = (
        range(len(source.parts))[processes.rank :: processes.count] if by_part else range(len(source.parts))
    )
    with image_counter("Encoding", len(numbers)) as counter:
        for number in numbers:
            if store.finished_shards(number) is None:
                _write_part(source.parts[number], number, store, encoder, counter, *turns)
            counter.finish_part()


def _write_part(
    part: Part, number: int, store: Store, encoder: ShardEncoder, counter: ImageCounter, turn: int, turns: int
) -> None:
    items = counter.count(part.read())
    ahead = list(islice(items, 1))
    for index in count():
        folder = shard_folder(store.folder, number, index)
        shard_items = islice(chain(ahead, items), store.header["images_per_shard"])
        mine = index % turns == turn and not folder.is_dir()
        encoded = encoder.encode(shard_items) if mine else None
        deque(shard_items, maxlen=0)
        ahead = list(islice(items, 1))
        if encoded is not None:
            arrays, summary, skips = encoded
            write_shard(folder, arrays, replace(summary, last=not ahead), skips)
        if not ahead:
            return


def _finish(store: Store) -> None:
    if store.skipped:
        with atomic(store.folder / SKIPPED_FILE) as scratch, scratch.open("wb") as listing:
            for shard in store.shards:
                with (shard / SKIPPED_FILE).open("rb") as lines:
                    shutil.copyfileobj(lines, listing)
    store.require_enough()
    if store.header["validation_share"]:
        with atomic(store.folder / COPIES_FILE) as scratch:
            np.save(scratch, store.copies, allow_pickle=False)
    _report(store)


def _report(store: Store) -> None:
    pairs, skipped = store.pairs, store.skipped
    if skipped:
        reasons = ", ".join(f"{reason}: {number:,}" for reason, number in skipped.most_common())
        warn(f"Skipped {skipped.total():,} ({reasons}). They are listed in {store.folder / SKIPPED_FILE}.")
    codecs = store.header["codecs"]
    say(f"Pairs: {pairs['train']:,} train, {pairs['validation']:,} validation, {pairs['test']:,} test.")
    if len(store.copies):
        say(
            f"{len(store.copies):,} validation images are copies of training images, and are not validated on."
        )
    say(
        f"Text: {codecs['x0']['config']['tokens']} tokens a caption; {store.cut_captions:,} captions were cut short."
    )
    size, error = codecs["x1"]["config"]["size"], store.header["reconstruction_error"]
    say(f"Images: {size}x{size}; the codec's reconstruction error (pixel MSE) is {error:.4f}.")
