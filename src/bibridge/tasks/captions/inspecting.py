"""What training would read of captioned images, and what it would skip."""

from collections import Counter
from heapq import nsmallest

import numpy as np
from PIL import Image

from bibridge.data.counter import item_counter
from bibridge.data.shards import StoredArray
from bibridge.data.sources import SPLITS, PairSource, Skip, chunks
from bibridge.data.store import Store
from bibridge.layouts.splits import hashed
from bibridge.modalities.picture.sheets import captioned_sheet
from bibridge.runtime.errors import refusal
from bibridge.runtime.limits import Limit
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import IMAGES_PER_PASS, load_each, load_squares
from bibridge.tasks.captions.reading import require_enough, require_training_rows
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.stores import require_enough_stored
from bibridge.tasks.task import Inspection

_TILE = 128
_EXAMPLES, _STORED_EXAMPLES = 32, 16
_LIMITS = {
    "image_pixels": Limit.PIXELS,
    "caption_characters": Limit.CAPTION,
    "tar_member_bytes": Limit.TAR_IMAGE,
    "caption_file_bytes": Limit.CAPTION_FILE,
}


def inspect_images(source: PairSource[Entry], smallest_side: int) -> Inspection:
    """One pass that decodes every image, and keeps only counts and a fixed random few."""
    pairs, skips, examples = Counter[str](), list[Skip](), list[Entry]()
    words, characters, shorter_sides = Counter[int](), Counter[int](), Counter[int]()
    with item_counter("Reading", "images", len(source.parts)) as counter:
        for part in source.parts:
            for some in chunks(counter.count(part.read()), IMAGES_PER_PASS):
                entries = [thing for thing in some if isinstance(thing, Entry)]
                entries, sides, unreadable = load_each(entries, lambda image: min(image.size), smallest_side)
                skips += [thing for thing in some if isinstance(thing, Skip)] + unreadable
                shorter_sides.update(sides)
                for entry in entries:
                    pairs[entry.split or "train"] += entry.pairs
                    words.update(len(caption.split()) for caption in entry.captions)
                    characters.update(map(len, entry.captions))
                examples = nsmallest(_EXAMPLES, examples + entries, lambda each: hashed(each.item, "sheet"))
            counter.finish_part()
    problem = refusal(lambda: require_enough(source, pairs.total(), Counter(skip.reason for skip in skips)))
    problem = problem or refusal(lambda: require_training_rows(source.name, pairs["train"]))
    facts = {
        "images": shorter_sides.total(),
        "splits": {split: pairs[split] for split in SPLITS},
        "caption_words": _spread(words),
        "caption_characters": _spread(characters),
        "shorter_side_in_pixels": _spread(shorter_sides),
        "limits": {name: limit.most for name, limit in _LIMITS.items()},
    }
    return Inspection(source.format, pairs.total(), facts, skips, problem, lambda: _cropped_sheet(examples))


def inspect_store(store: Store) -> Inspection:
    header = store.header
    facts = {
        "images": sum(
            StoredArray(folder, "x1").shape[0]
            for folder, shard in store.shards.items()
            if any(shard.pairs.values())
        ),
        "splits": {split: store.pairs[split] for split in SPLITS},
        "encoded_from": f"{header['source']['name']} ({header['source']['format']})",
        "shards": len(store.shards),
        "image_size": header["codecs"]["x1"]["config"]["size"],
        "tokens_a_caption": header["codecs"]["x0"]["config"]["tokens"],
        "captions_cut_short": store.cut_captions,
        "repa_feature_width": header["feature_width"],
    }
    problem = refusal(lambda: require_enough_stored(store))
    skips = list(store.skips())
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
    text, image = text_and_image(store.codecs)
    batch = pairs.take(np.arange(min(_STORED_EXAMPLES, len(pairs))))
    return captioned_sheet(image.decode(image.endpoint(batch.x1)), text.spell(batch.x0))


def _spread(counts: Counter[int]) -> dict[str, int]:
    values = sorted(counts)
    reached = np.cumsum([counts[value] for value in values])
    shares = {"least": 0, "median": 0.5, "p99": 0.99, "most": 1} if values else {}
    return {name: values[np.searchsorted(reached, share * reached[-1])] for name, share in shares.items()}
