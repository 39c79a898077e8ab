"""What a model of text and pictures knows: examples to try, and the known captions nearest to a prompt."""

import math
import re
import warnings
from collections import Counter
from difflib import get_close_matches
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from PIL import Image

from bibridge.config.recipe import default_recipe
from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import UnreadableImage
from bibridge.modalities.text.phrases import PART
from bibridge.runtime.files import file_stem
from bibridge.sampling.sampling import Sampling
from bibridge.studio.forms import Shown
from bibridge.studio.pictures import EXAMPLES, Pictures
from bibridge.tasks.captions.abilities import missing_abilities
from bibridge.tasks.captions.dataset import open_pairs
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.examples import example_prompts
from bibridge.tasks.captions.reading import BUILT_IN_EMOJI
from bibridge.tasks.captions.verbs import caption_verbs

_MOST_ENTRIES, _NEAREST = 10_000, 6
_LEAST_SHARE, _TYPO_LIKENESS = 0.5, 0.8


class KnownCaptions:
    def __init__(self, pictures: Pictures) -> None:
        self.pictures, self.bench, self.model = pictures, pictures.bench, pictures.bench.model
        self.verbs, self.missing = caption_verbs(self.model), missing_abilities(self.model)
        self.entries = self._read(self.bench.data) if self.bench.data is not None else {}
        self.prompts = [] if self.entries else example_prompts(self.model)

    @cached_property
    def captions(self) -> list[str]:
        """Those of --data, or else the model's examples or training captions, if it or the package has them."""
        if known := list(self.entries) or self.prompts or self.verbs.known_captions():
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

    def nearest(self, _: object, prompt: str) -> Shown:
        """The title says how they were found, since shared words do not make a shared meaning."""
        if near := self.verbs.nearest_captions(prompt):
            return {"title": "Captions near in meaning", "captions": near[:_NEAREST]}
        return {"title": "Captions with these words", "captions": self._by_words(prompt)[:_NEAREST]}

    def _by_words(self, prompt: str) -> list[str]:
        """Those that have most of the prompt's words, each weighed by how rare it is. The shortest come first."""
        words, shares, total = _words(prompt), Counter[str](), 0.0
        for word in dict.fromkeys(words):
            having = {each for meant in self._meant(word, word == words[-1]) for each in self._having[meant]}
            total += (weight := math.log((len(self.captions) + 2) / (len(having) + 1)))
            shares.update(dict.fromkeys(having, weight))
        ranked = sorted(shares, key=lambda each: (-round(shares[each], 6), len(each), each))
        return [each for each in ranked if shares[each] > _LEAST_SHARE * total]

    def _meant(self, word: str, is_last: bool) -> list[str]:
        """The known words that it may stand for: itself, or else what it is the start or a misspelling of."""
        if word in self._having:
            return [word]
        begun = [each for each in self._having if is_last and each.startswith(word)]
        return begun or get_close_matches(word, self._having, 1, _TYPO_LIKENESS)

    @cached_property
    def _having(self) -> dict[str, list[str]]:
        having: dict[str, list[str]] = {}
        for caption in self.captions:
            for word in _words(caption):
                having.setdefault(word, []).append(caption)
        return having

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


def _words(text: str) -> list[str]:
    return [part for word in re.findall(r"\w+", text.casefold()) for part in PART.findall(word)]
