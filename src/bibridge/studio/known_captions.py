"""What a model of text and pictures knows: examples to try, and the known captions nearest to a prompt."""

import re
import warnings
from collections import Counter
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from PIL import Image

from bibridge.config.recipe import default_recipe
from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import UnreadableImage
from bibridge.runtime.files import file_stem
from bibridge.sampling.sampling import Sampling
from bibridge.studio.forms import Shown
from bibridge.studio.pictures import EXAMPLES, Pictures
from bibridge.tasks.captions.abilities import missing_abilities
from bibridge.tasks.captions.dataset import open_pairs
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.reading import BUILT_IN_EMOJI
from bibridge.tasks.captions.verbs import caption_verbs

_MOST_ENTRIES, _NEAREST, _LEAST_LIKENESS = 10_000, 6, 0.25


class KnownCaptions:
    def __init__(self, pictures: Pictures) -> None:
        self.pictures, self.bench, self.model = pictures, pictures.bench, pictures.bench.model
        self.verbs, self.missing = caption_verbs(self.model), missing_abilities(self.model)
        self.entries = self._read(self.bench.data) if self.bench.data is not None else {}

    @cached_property
    def captions(self) -> list[str]:
        """Those of --data, or else those of training, if the model or the package has them."""
        if known := list(self.entries) or self.verbs.known_captions():
            return known
        of_emoji = str(self.model.history.get("data")).split()[:1] == ["emoji"]
        return list(self._read(BUILT_IN_EMOJI)) if of_emoji else []

    def examples(self, _: object, page: int) -> list[Shown]:
        """Each has a "text", a picture or both. The user has not asked for them, so their warnings are dropped."""
        with warnings.catch_warnings(action="ignore"):
            captions = self._some(page) if self.captions else self._invented(page)
            return [
                {"text": caption} | (self.pictures.shown(image, file_stem(caption)) if image else {})
                for caption, image in zip(captions, self._pictures_of(captions), strict=True)
            ]

    def nearest(self, _: object, prompt: str) -> list[str]:
        return (self.verbs.nearest_captions(prompt) or self._by_spelling(prompt))[:_NEAREST]

    def _by_spelling(self, prompt: str) -> list[str]:
        """By the runs of three letters that they share, which forgives a typo or a plural."""
        asked = _runs(prompt)
        likeness = [len(asked & runs) / (len(asked) * len(runs) or 1) ** 0.5 for runs in self._runs]
        ranked = Counter(dict(zip(self.captions, likeness, strict=True))).most_common(_NEAREST)
        return [caption for caption, like in ranked if like >= _LEAST_LIKENESS]

    @cached_property
    def _runs(self) -> list[set[str]]:
        return [*map(_runs, self.captions)]

    def _read(self, data: object) -> dict[str, Entry]:
        entries = (each for each in open_pairs(data, default_recipe()).read() if isinstance(each, Entry))
        return {entry.captions[0]: entry for entry in islice(entries, _MOST_ENTRIES) if entry.split != "test"}

    def _some(self, page: int) -> list[str]:
        """Short captions are the plainest, and long ones often only vary them."""
        short = sorted(self.captions, key=len)[: max(4 * EXAMPLES, len(self.captions) // 4)]
        return [short[place] for place in np.random.default_rng(page).permutation(len(short))[:EXAMPLES]]

    def _invented(self, page: int) -> list[str]:
        """A model that keeps no captions still tells what they were like, when it is asked to read noise."""
        if "caption" in self.missing:
            return []
        sampling = Sampling.of(self.model, page)
        blank = torch.zeros(2 * EXAMPLES, *self.model.x1.shape, device=self.model.device)
        noise = sampling.noise(0, len(blank), "examples").normal(blank)
        captions = self.model.x0.decode(sampling.cross(noise, Direction.REVERSE))
        return [caption for caption in dict.fromkeys(captions) if caption.strip() and caption.isprintable()][
            :EXAMPLES
        ]

    def _pictures_of(self, captions: list[str]) -> list[Image.Image | None]:
        if self.entries:
            return [_loaded(self.entries[caption]) for caption in captions]
        if "imagine" in self.missing or not captions:
            return [None] * len(captions)
        return [*self.bench.pipeline.imagine(captions)]


def _loaded(entry: Entry) -> Image.Image | None:
    try:
        return entry.load()
    except UnreadableImage:
        return None


def _runs(text: str) -> set[str]:
    words = [f" {word} " for word in re.findall(r"\w+", text.casefold())]
    return {word[start : start + 3] for word in words for start in range(len(word) - 2)}
