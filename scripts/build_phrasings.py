"""List other ways to ask for each training emoji: python scripts/build_phrasings.py emoji64

They are its keywords in Unicode CLDR and emojilib, alone and in pairs. Needs `npm` on the PATH.
The result, phrasings.json in that folder, is for the setting compact.phrasings.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import torch.nn.functional as F
from build_emoji import emoji_keywords
from torch import Tensor

import bibridge
from bibridge.catalogue.lexicon import WORD, english

_MARGIN = 0.08
"""A phrase goes only to the emoji whose names are about as near to it as any is: "dog" is not a hot dog."""
_OPENINGS = ("a", "the", "some", "a picture of a", "draw me a", "a big", "a little", "a cute", "my")
# Words that describe a thing, and must not outweigh it.
_QUALITIES = (
    *("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white", "golden"),
    *("old", "new", "small", "large", "tall", "long", "round", "fast", "slow", "hot", "cold", "sweet"),
    *("fresh", "shiny", "wild", "nice", "pretty", "funny"),
    *(f"{vessel} of" for vessel in ("cup", "glass", "bowl", "piece", "slice", "pair", "bunch", "lots")),
)


def meaning(phrase: str) -> Tensor:
    rows = [english().rows[word] for word in WORD.findall(phrase.lower()) if word in english().rows]
    return F.normalize(english().vectors[rows].sum(0), dim=0)


def candidates(name: str, keywords: list[str], chance: random.Random) -> list[str]:
    own = [
        word for word in WORD.findall(name.lower()) if english().vectors[english().rows[word]].norm() > 0.2
    ]
    single = list(dict.fromkeys([*(keyword for keyword in keywords if WORD.search(keyword)), *own]))
    with_own = [f"{word} {chance.choice(own)}" for word in chance.sample(single, min(len(single), 6)) if own]
    pairs = [" ".join(chance.sample(single, 2)) for _ in range(3) if single[1:]]
    phrases = dict.fromkeys([*single, *with_own, *pairs])
    return [phrase for phrase in phrases if len(set(phrase.split())) == len(phrase.split())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the emoji, from scripts/build_emoji.py")
    data = parser.parse_args().data

    keywords, chance = emoji_keywords()[1], random.Random(0)
    names = [pair.text for pair in bibridge.read_pairs(data) if pair.split == "train"]
    nearness: dict[str, dict[str, float]] = defaultdict(dict)
    for name in (name for name in names if "skin tone" not in name):
        for phrase in candidates(name, keywords[name], chance):
            nearness[phrase][name] = float(meaning(phrase) @ meaning(name))
    phrasings = defaultdict(list)
    for phrase, of_names in nearness.items():
        for name in (name for name, near in of_names.items() if near >= max(of_names.values()) - _MARGIN):
            opening = f"{chance.choice(_OPENINGS)} " if chance.random() < 0.3 else ""
            phrasings[name].append(opening + phrase)
    for name, phrases in phrasings.items():
        phrases += [f"{opening} {name}" for opening in chance.sample(_OPENINGS, 2)]
        plain = [name, *(phrase for phrase in phrases if " " not in phrase)]
        described = (
            f"{quality} {chance.choice([name, chance.choice(plain)])}"
            for quality in chance.sample(_QUALITIES, 4)
        )
        phrases += [phrase for phrase in described if phrase not in keywords]
    (data / "phrasings.json").write_text(json.dumps(phrasings, ensure_ascii=False), encoding="utf-8")
    print(f"Wrote {sum(map(len, phrasings.values())):,} phrasings of {len(phrasings):,} names")


if __name__ == "__main__":
    main()
