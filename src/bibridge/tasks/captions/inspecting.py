"""What training would read of captioned images, and what it would skip."""

from collections import Counter

import numpy as np
from PIL import Image

from bibridge.data.shards import map_arrays, read_skips
from bibridge.data.sources import SPLITS, PairSource
from bibridge.data.store import Store
from bibridge.modalities.picture.files import MAX_PIXELS
from bibridge.modalities.picture.sheets import captioned_sheet
from bibridge.runtime.errors import refusal
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import load_squares
from bibridge.tasks.captions.readers.captions import MAX_CAPTION_CHARACTERS
from bibridge.tasks.captions.readers.pairs import require_enough
from bibridge.tasks.captions.readers.samples import MAX_CAPTION_FILE_BYTES
from bibridge.tasks.captions.readers.tars import MAX_IMAGE_BYTES
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.splitting import require_training_rows
from bibridge.tasks.captions.stores import require_enough_stored
from bibridge.tasks.captions.survey import survey
from bibridge.tasks.task import Inspection

_TILE = 128
_STORED_EXAMPLES = 16


def inspect_images(source: PairSource[Entry], smallest_side: int) -> Inspection:
    found = survey(source, smallest_side)
    pairs = found.pairs.total()
    problem = refusal(lambda: require_enough(source, pairs, Counter(skip.reason for skip in found.skips)))
    problem = problem or refusal(lambda: require_training_rows(source.name, found.pairs["train"]))
    facts = {
        "images": found.shorter_sides.total(),
        "splits": {split: found.pairs[split] for split in SPLITS},
        "caption_words": _spread(found.words),
        "caption_characters": _spread(found.characters),
        "shorter_side_in_pixels": _spread(found.shorter_sides),
        "limits": {
            "image_pixels": MAX_PIXELS,
            "caption_characters": MAX_CAPTION_CHARACTERS,
            "tar_member_bytes": MAX_IMAGE_BYTES,
            "caption_file_bytes": MAX_CAPTION_FILE_BYTES,
        },
    }
    return Inspection(
        source.format, pairs, facts, found.skips, problem, lambda: _cropped_sheet(found.examples)
    )


def inspect_store(store: Store) -> Inspection:
    header = store.header
    facts = {
        "images": sum(len(map_arrays(shard, ("x1",))["x1"]) for shard in store.shards),
        "splits": {split: store.pairs[split] for split in SPLITS},
        "encoded_from": f"{header['source']['name']} ({header['source']['format']})",
        "shards": len(store.shards),
        "image_size": header["codecs"]["x1"]["config"]["size"],
        "tokens_a_caption": header["codecs"]["x0"]["config"]["tokens"],
        "captions_cut_short": store.cut_captions,
        "repa_feature_width": header["feature_width"],
    }
    skips = [skip for shard in store.shards for skip in read_skips(shard)]
    problem = refusal(lambda: require_enough_stored(store))
    return Inspection(
        "bibridge store", store.pairs.total(), facts, skips, problem, lambda: _stored_sheet(store)
    )


def _cropped_sheet(examples: list[Entry]) -> Image.Image | None:
    """As training sees them."""
    entries, squares, _ = load_squares(examples, _TILE)
    images = [Image.fromarray(square) for square in squares]
    return captioned_sheet(images, [entry.captions[0] for entry in entries]) if images else None


def _stored_sheet(store: Store) -> Image.Image | None:
    """What is left of a few training pairs after encoding."""
    if not (pairs := store.stream("train", 0)):
        return None
    batch, (text, image) = (
        pairs.take(np.arange(min(_STORED_EXAMPLES, len(pairs)))),
        text_and_image(store.codecs),
    )
    return captioned_sheet(image.decode(image.endpoint(batch.x1)), text.spell(batch.x0))


def _spread(counts: Counter[int]) -> dict[str, int]:
    values = sorted(counts)
    reached = np.cumsum([counts[value] for value in values])
    shares = {"least": 0, "median": 0.5, "p99": 0.99, "most": 1} if values else {}
    return {name: values[np.searchsorted(reached, share * reached[-1])] for name, share in shares.items()}
