"""The whole job of inspecting: what training would read from the data, and what it would skip."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from bibridge.config.presets import Overrides
from bibridge.config.recipe import Recipe
from bibridge.data.shards import map_arrays, read_skips
from bibridge.data.sources import SPLITS, Skip
from bibridge.data.store import Store, is_store
from bibridge.modalities.image.files import MAX_PIXELS
from bibridge.modalities.image.sheets import captioned_sheet, save_image
from bibridge.modalities.text.codec import TextCodec
from bibridge.runtime.console import say
from bibridge.runtime.errors import refusal
from bibridge.runtime.files import atomic, read_versioned, require_empty, write_json
from bibridge.tasks.authors.layout import NO_TOKENS, AuthorsFolder, is_authors_folder
from bibridge.tasks.authors.rows import take_census
from bibridge.tasks.authors.training_data import lack_of_pairs
from bibridge.tasks.captions.dataset import open_pairs
from bibridge.tasks.captions.loading import load_squares
from bibridge.tasks.captions.readers import require_enough
from bibridge.tasks.captions.readers.captions import MAX_CAPTION_CHARACTERS
from bibridge.tasks.captions.readers.samples import MAX_CAPTION_FILE_BYTES
from bibridge.tasks.captions.readers.tars import MAX_IMAGE_BYTES
from bibridge.tasks.captions.splitting import require_training_rows
from bibridge.tasks.captions.survey import survey
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.tables.table_data import prepare_tables
from bibridge.workflows.data_kinds import default_preset, kind_of, recipe_for
from bibridge.workflows.flags import cell_flags, with_flags, with_tables

Inspection = dict[str, Any]

FORMAT_VERSION = 1
"""Of the report, and not of the data's `format`."""
_REPORT_FILE, _SKIPPED_FILE, _SHEET_FILE = "inspection.json", "skipped.jsonl", "contact-sheet.png"
_TILE = 128
_STORED_EXAMPLES = 16


def inspect(
    data: Any = None,
    *,
    out: str | Path | None = None,
    recipe: str | Path | None = None,
    set: Overrides = (),
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
    time_key: str | None = None,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    clone_key: str | None = None,
    label_key: str | None = None,
    rep: str | None = None,
    source: Any = None,
    target: Any = None,
) -> Inspection:
    """Read `data` as `train` would, decoding every image, and return what was found. Nothing is trained.

    The result has at least `format`, `pairs`, `skipped` (each with `item`, `reason` and `detail`) and
    `problem`, which is why training would refuse the data, or None. The folder `out` gets it as JSON, with the
    list of skips and a contact sheet.
    """
    data, tables = with_tables(data, source, target)
    overrides = with_flags(
        set,
        data={"image_column": image_column, "text_column": text_column, "image_root": image_root},
        cells=cell_flags(time_key, from_time, to_time, clone_key, label_key, rep),
        tables=tables,
    )
    kind = kind_of(data, recipe, overrides)
    settings = recipe_for(kind, recipe or default_preset(kind, torch.device("cpu")), overrides)
    folder = None if out is None else Path(out).expanduser()
    if folder and (folder / _REPORT_FILE).is_file():
        read_versioned(folder / _REPORT_FILE, "report", FORMAT_VERSION)
    elif folder:
        require_empty(folder, "a bibridge inspection")

    sheet = None
    if kind != "images":
        report = (_of_cells if kind == "cells" else _of_tables)(data, settings)
    elif is_authors_folder(data):
        report = _of_authors_folder(AuthorsFolder(Path(data)))
    elif is_store(data):
        store = Store(Path(data))
        report, sheet = _of_store(store), _stored_sheet(store) if folder else None
    else:
        report, sheet = _of_images(data, settings)
    if folder:
        _write(folder, report, sheet)
    return report


def _report(format: str, pairs: int, skips: list[Skip], problem: str | None, **facts: Any) -> Inspection:
    return {
        "format": format,
        "pairs": pairs,
        **facts,
        "skipped_by_reason": dict(Counter(skip.reason for skip in skips).most_common()),
        "skipped": [asdict(skip) for skip in skips],
        "problem": problem,
        "format_version": FORMAT_VERSION,
    }


def _of_images(data: Any, recipe: Recipe) -> tuple[Inspection, Image.Image | None]:
    source = open_pairs(data, recipe)
    found = survey(source, recipe.image.smallest_side)
    pairs = found.pairs.total()
    problem = refusal(lambda: require_enough(source, pairs, Counter(skip.reason for skip in found.skips)))
    problem = problem or refusal(lambda: require_training_rows(source.name, found.pairs["train"]))
    report = _report(
        source.format,
        pairs,
        found.skips,
        problem,
        images=found.shorter_sides.total(),
        splits={split: found.pairs[split] for split in SPLITS},
        caption_words=_spread(found.words),
        caption_characters=_spread(found.characters),
        shorter_side_in_pixels=_spread(found.shorter_sides),
        limits={
            "image_pixels": MAX_PIXELS,
            "caption_characters": MAX_CAPTION_CHARACTERS,
            "tar_member_bytes": MAX_IMAGE_BYTES,
            "caption_file_bytes": MAX_CAPTION_FILE_BYTES,
        },
    )
    # Cropped, as training sees them.
    entries, squares, _ = load_squares(found.examples, _TILE)
    images, captions = [Image.fromarray(square) for square in squares], [each.captions[0] for each in entries]
    return report, captioned_sheet(images, captions) if images else None


def _of_store(store: Store) -> Inspection:
    header = store.header
    return _report(
        "bibridge store",
        store.pairs.total(),
        [skip for shard in store.shards for skip in read_skips(shard)],
        refusal(store.require_enough),
        images=sum(len(map_arrays(shard, ("x1",))["x1"]) for shard in store.shards),
        splits={split: store.pairs[split] for split in SPLITS},
        encoded_from=f"{header['source']['name']} ({header['source']['format']})",
        shards=len(store.shards),
        image_size=header["codecs"]["x1"]["config"]["size"],
        tokens_a_caption=header["codecs"]["x0"]["config"]["tokens"],
        captions_cut_short=store.cut_captions,
        repa_feature_width=header["feature_width"],
    )


def _stored_sheet(store: Store) -> Image.Image | None:
    """What is left of a few training pairs after encoding."""
    if not (pairs := store.stream("train", 0)):
        return None
    batch, (text, image) = pairs.take(np.arange(min(_STORED_EXAMPLES, len(pairs)))), store.codecs
    assert isinstance(text, TextCodec)
    return captioned_sheet(image.decode(image.endpoint(batch.x1)), text.spell(batch.x0))


def _of_authors_folder(folder: AuthorsFolder) -> Inspection:
    census = take_census(folder)
    skips = [
        Skip(f"shard {shard} row {row}", NO_TOKENS)
        for shard in census.without_tokens
        for row in np.flatnonzero(folder.has_image(shard) & ~folder.has_pair(shard)).tolist()
    ]
    return _report(
        "the authors' encoded folder",
        sum(census.pairs.values()),
        skips,
        lack_of_pairs(folder, census),
        shards=len(folder.ids),
        latent_shape=list(folder.images.latent_shape),
        tokens_a_caption=folder.tokens.token_seq_len,
        vae=folder.images.vae_model,
        text_model=folder.tokens.text_model or folder.images.text_model,
    )


def _of_cells(data: Any, recipe: Recipe) -> Inspection:
    facts = dict(prepare_cells(data, recipe).training_data().facts)
    return _report("cells", facts.pop("train_pairs"), [], None, **facts)


def _of_tables(data: Any, recipe: Recipe) -> Inspection:
    facts = dict(prepare_tables(data, recipe).training_data().facts)
    splits = {split: facts.pop(f"{split}_pairs") for split in SPLITS}
    return _report("two tables", sum(splits.values()), [], None, splits=splits, **facts)


def _spread(counts: Counter[int]) -> dict[str, int]:
    values = sorted(counts)
    reached = np.cumsum([counts[value] for value in values])
    shares = {"least": 0, "median": 0.5, "p99": 0.99, "most": 1} if values else {}
    return {name: values[np.searchsorted(reached, share * reached[-1])] for name, share in shares.items()}


def _write(folder: Path, report: Inspection, sheet: Image.Image | None) -> None:
    # The report goes first, since it is what marks the folder as ours.
    write_json(folder / _REPORT_FILE, report)
    with atomic(folder / _SKIPPED_FILE) as scratch, scratch.open("w") as listing:
        listing.writelines(json.dumps(skip) + "\n" for skip in report["skipped"])
    if sheet:
        save_image(sheet, folder / _SHEET_FILE)
    else:
        (folder / _SHEET_FILE).unlink(missing_ok=True)
    say(f"Wrote {_REPORT_FILE}, {_SKIPPED_FILE}{f' and {_SHEET_FILE}' if sheet else ''} in {folder}.")
