"""One pass over captioned images that decodes every one, and keeps only counts and a few examples."""

from collections import Counter
from dataclasses import dataclass, field

from bibridge.data.counter import item_counter
from bibridge.data.sources import PairSource, Skip
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.loading import IMAGES_PER_PASS, chunks, load_each
from bibridge.tasks.captions.splitting import lot

_EXAMPLES = 32


@dataclass
class Survey:
    pairs: Counter[str] = field(default_factory=Counter)
    """By the data's own split."""
    shorter_sides: Counter[int] = field(default_factory=Counter)
    words: Counter[int] = field(default_factory=Counter)
    characters: Counter[int] = field(default_factory=Counter)
    skips: list[Skip] = field(default_factory=list)
    examples: list[Entry] = field(default_factory=list)
    """A fixed random few, from all over the data."""


def survey(source: PairSource, smallest_side: int) -> Survey:
    found = Survey()
    with item_counter("Reading", "images", len(source.parts)) as counter:
        for part in source.parts:
            for chunk in chunks(counter.count(part.read()), IMAGES_PER_PASS):
                _add(found, chunk, smallest_side)
            counter.finish_part()
    return found


def _add(found: Survey, chunk: list[Entry | Skip], smallest_side: int) -> None:
    entries, sides, unreadable = load_each(
        [item for item in chunk if isinstance(item, Entry)], lambda image: min(image.size), smallest_side
    )
    found.skips += [item for item in chunk if isinstance(item, Skip)] + unreadable
    found.shorter_sides.update(sides)
    for entry in entries:
        found.pairs[entry.split or "train"] += len(entry.captions)
        found.words.update(len(caption.split()) for caption in entry.captions)
        found.characters.update(map(len, entry.captions))
    found.examples = sorted(found.examples + entries, key=lambda entry: lot(entry.item, "sheet"))[:_EXAMPLES]
