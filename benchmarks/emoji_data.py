"""The emoji as the benchmarks use them: box-filtered to 32x32, with a split for tuning."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

import bibridge

_TONE = re.compile(r"[a-z-]+ skin tone")


def as_array(images: list[Image.Image]) -> np.ndarray:
    """(N, 3072) on a 0 to 1 scale."""
    return (
        np.stack([np.asarray(image.resize((32, 32), Image.Resampling.BOX)).ravel() for image in images]) / 255
    )


def same_caption(a: str, b: str) -> bool:
    return "".join(a.casefold().split()) == "".join(b.casefold().split())


@dataclass(frozen=True)
class Emoji:
    pairs: list
    originals: np.ndarray

    @classmethod
    def read(cls, data: str) -> "Emoji":
        pairs = list(bibridge.read_pairs(data))
        return cls(pairs, as_array([pair.image for pair in pairs]))

    def rows(self, split: str) -> list[int]:
        return [row for row, pair in enumerate(self.pairs) if pair.split == split]

    def nearest(self, images: list[Image.Image]) -> np.ndarray:
        """The row of each image's nearest original, by pixel distance."""
        return (np.square(self.originals).sum(1) - 2 * as_array(images) @ self.originals.T).argmin(1)

    def with_validation_rows(self) -> "Emoji":
        """Holds out training rows that are like the test rows: one skin tone of an emoji that has others."""
        families = defaultdict(list)
        for row in self.rows("train"):
            if len(_TONE.findall(self.pairs[row].text)) == 1:
                families[_TONE.sub("", self.pairs[row].text)].append(row)
        chance = random.Random(0)
        held = {chance.choice(rows) for rows in families.values() if len(rows) >= 3 and chance.random() < 0.6}
        pairs = [
            replace(pair, split="validation") if row in held else pair for row, pair in enumerate(self.pairs)
        ]
        return Emoji(pairs, self.originals)
