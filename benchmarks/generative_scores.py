"""Score what a model of the emoji makes of free prompts, and its variations of pictures and of names.

A picture is clean if its pixel MSE to the nearest original is at most 0.006, at 32x32. A prompt is right if that
original's name matches the prompt's `accepted` pattern. The default prompts are model-labelled, and are for tuning.
"""

import argparse
import csv
import random
import re
from pathlib import Path

import numpy as np
from emoji_data import Emoji, as_array, same_caption
from PIL import Image

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

_CLEAN = 0.006
_SOURCES, _VARIATIONS = 40, 4


def nearest_and_clean(emoji: Emoji, images: list[Image.Image]) -> tuple[np.ndarray, np.ndarray]:
    nearest = emoji.nearest(images)
    return nearest, np.square(as_array(images) - emoji.originals[nearest]).mean(1) <= _CLEAN


def prompt_scores(
    pipe: bibridge.Pipeline, emoji: Emoji, file: Path, picture: Path | None
) -> dict[str, float]:
    with file.open(encoding="utf-8", newline="") as table:
        rows = [row for row in csv.DictReader(table) for _ in range(_VARIATIONS)]
    images = pipe.imagine([row["prompt"] for row in rows])
    nearest, clean = nearest_and_clean(emoji, images)
    names = [emoji.pairs[row].text for row in nearest]
    right = np.array(
        [bool(re.search(row["accepted"], name, re.I)) for row, name in zip(rows, names, strict=True)]
    )
    if picture:
        prompts = [row["prompt"] for row in rows]
        captioned_sheet(images[::_VARIATIONS], prompts[::_VARIATIONS], 12).save(picture)
    return {"right": right.mean(), "clean": clean.mean(), "right and clean": (right & clean).mean()}


def variation_scores(pipe: bibridge.Pipeline, emoji: Emoji, strength: float, seed: int) -> dict[str, float]:
    plain = [row for row, pair in enumerate(emoji.pairs) if ":" not in pair.text]
    rows = random.Random(seed).sample(plain, _SOURCES)
    images, texts = [], []
    for row in rows:
        choices = {"strength": strength, "count": _VARIATIONS, "seed": row}
        images += pipe.vary(emoji.pairs[row].image, **choices)
        texts += pipe.vary(emoji.pairs[row].text, as_text=True, **choices)
    sources, (nearest, clean) = np.repeat(rows, _VARIATIONS), nearest_and_clean(emoji, images)
    names = {"".join(pair.text.casefold().split()) for pair in emoji.pairs}
    same = [same_caption(text, emoji.pairs[row].text) for text, row in zip(texts, sources, strict=True)]
    return {
        "clean": clean.mean(),
        "changed": (nearest != sources).mean(),
        "distinct": len(set(nearest)) / len(nearest),
        "pixel MSE to the source": np.square(as_array(images) - emoji.originals[sources]).mean(),
        "text real": np.mean(["".join(text.casefold().split()) in names for text in texts]),
        "text changed": 1 - np.mean(same),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the emoji at 64x64, from scripts/build_emoji.py")
    parser.add_argument("--model", default="emoji")
    parser.add_argument("--prompts", type=Path, default=Path(__file__).with_name("validation_prompts.csv"))
    parser.add_argument("--strength", type=float, nargs="*", default=[0.5])
    parser.add_argument("--seed", type=int, default=0, help="picks the emoji that are varied")
    parser.add_argument("--picture", type=Path, help="a file for the first picture of each prompt")
    options = parser.parse_args()

    emoji, pipe = Emoji.read(options.data), bibridge.Pipeline.from_pretrained(options.model)
    found = {"Prompts": prompt_scores(pipe, emoji, options.prompts, options.picture)}
    for strength in options.strength:
        found[f"Variations at {strength}"] = variation_scores(pipe, emoji, strength, options.seed)
    for title, scores in found.items():
        print(f"{title}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))


if __name__ == "__main__":
    main()
