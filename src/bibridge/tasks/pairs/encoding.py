"""From `Pairs` to a store, whose items are the numbers of their rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.data.shards import Encoded
from bibridge.data.sources import PairSource
from bibridge.data.store import Store
from bibridge.data.store_writer import Encoding
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.devices import seeded
from bibridge.runtime.registry import CODECS
from bibridge.tasks.pairs.pairs import Pairs, stored_rows, take


class PairEncoding(Encoding[int]):
    noun = "pairs"

    def __init__(self, pairs: Pairs, splits: np.ndarray, recipe: Recipe, trained: Codecs | None) -> None:
        self.pairs, self.splits, self.recipe, self.trained = pairs, splits, recipe, trained
        sections = {"pairs", "tables", *pairs.codecs}
        self.settings = flatten(recipe.model_dump(mode="json", include=sections))

    def fit(self, source: PairSource[int]) -> tuple[Codecs, dict[str, Any]]:
        """On the training rows alone."""
        if self.trained and not self.recipe.train.grow_codecs:
            return self.trained, {}
        train, codecs = np.flatnonzero(self.splits == "train"), []
        say(f"{'Reading' if self.trained else 'Fitting the codecs to'} {source.name}.")
        for side, (name, items) in enumerate(
            zip(self.pairs.codecs, (self.pairs.source, self.pairs.target), strict=True)
        ):
            with seeded(0):
                make = self.trained[side].grown if self.trained else CODECS[name].fitted
                codecs.append(make(take(items, train), self.recipe))
        return Codecs(*codecs), {}

    def encoder(self, store: Store) -> Callable[[list[int]], Encoded]:
        def encode(rows: list[int]) -> Encoded:
            x0, x1 = map(stored_rows, store.codecs, (self.pairs.source, self.pairs.target), (rows, rows))
            return Encoded(self.splits[rows].tolist(), {"x0": x0, "x1": x1})

        return encode

    def describe(self, store: Store) -> None:
        sides = (f"{codec.modality}, as {math.prod(codec.shape):,} numbers" for codec in store.codecs)
        say("Source: {}. Target: {}.".format(*sides))
