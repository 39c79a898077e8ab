"""Score the starter on the test rows, on its training rows, and on pictures as people bring them.

The bars: on the test rows, top-1 >= 0.90, pixel MSE <= 0.008 and exact >= 0.85; on training rows, top-1 >= 0.90.
"""

import argparse
import io
import random
import sys

import numpy as np
from emoji_data import Emoji, same_caption
from emoji_scores import score
from PIL import Image
from quality import table

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

_SHOWN = 300


def small(image: Image.Image, _: random.Random) -> Image.Image:
    return image.resize((32, 32), Image.Resampling.BOX)


def upscaled_jpeg(image: Image.Image, chance: random.Random) -> Image.Image:
    side = chance.randint(100, 500)
    image.resize((side, side), Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def screenshot(image: Image.Image, chance: random.Random) -> Image.Image:
    side, page = chance.randint(48, 200), Image.new("RGB", (420, 260), "white")
    place = [chance.randint(4, room - side - 4) for room in page.size]
    page.paste(image.resize((side, side), Image.Resampling.BICUBIC), place)
    return page


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the emoji at 64x64, from scripts/build_emoji.py")
    parser.add_argument("--model", default="emoji")
    options = parser.parse_args()

    emoji, pipe = Emoji.read(options.data), bibridge.Pipeline.from_pretrained(options.model)
    found = {
        split: {name: values.mean() for name, values in score(pipe, emoji, emoji.rows(split)).items()}
        for split in ("test", "train")
    }
    chance = random.Random(0)
    pairs = [emoji.pairs[row] for row in chance.sample(emoji.rows("train"), _SHOWN)]
    for change in (small, upscaled_jpeg, screenshot):
        captions = pipe.caption([change(pair.image, chance) for pair in pairs])
        exact = np.mean(
            [same_caption(caption, pair.text) for caption, pair in zip(captions, pairs, strict=True)]
        )
        found[f"{_SHOWN} of train, {change.__name__}"] = {"caption exact": exact}
    print(table(found, "Rows"))
    test = found["test"]
    met = test["image top-1"] >= 0.9 and test["pixel MSE"] <= 0.008 and test["caption exact"] >= 0.85
    return int(not (met and found["train"]["image top-1"] >= 0.9))


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())
