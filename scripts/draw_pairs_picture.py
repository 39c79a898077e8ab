"""Draw docs/images/pictures.png, with a model that is trained between emoji and their outlines.

python scripts/build_emoji.py --size 64 --folder emoji64
python scripts/draw_pairs_picture.py emoji64
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

SHOWN = ["winking face", "fox", "woman scientist", "tulip", "delivery truck", "pineapple", "tropical fish"]
# How steep a change of colour starts a line, and makes it black.
_FAINT, _STEEP = 5, 28


def outline(image: Image.Image) -> Image.Image:
    slopes = ndimage.gaussian_gradient_magnitude(np.asarray(image, float), 0.5, axes=(0, 1)).max(2)
    return Image.fromarray(np.interp(slopes, (_FAINT, _STEEP), (255, 0)).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("emoji", type=Path)
    parser.add_argument("--out", default="runs/outlines")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()

    with (options.emoji / "metadata.csv").open(encoding="utf-8") as file:
        # Without the variants, a picture that is shown has no copy in another skin tone to be trained on.
        files = {row["text"]: row["file_name"] for row in csv.DictReader(file) if ":" not in row["text"]}
    emoji = {name: Image.open(options.emoji / file).convert("RGB") for name, file in files.items()}
    shown, training = [emoji.pop(name) for name in SHOWN], list(emoji.values())
    pipe = bibridge.train(
        source=list(map(outline, training)), target=training, out=options.out, steps=options.steps
    )

    lines, real = list(map(outline, shown[:-2])), shown[-2:]
    drawn, traced = pipe.translate(lines, count=2), pipe.translate(real, reverse=True)
    tiles = [*lines, *real, *drawn[::2], *traced, *drawn[1::2], *pipe.translate(traced)]
    captions = ["given"] * len(shown) + ["drawn from it"] * len(shown)
    sheet = captioned_sheet(
        tiles, captions + ["drawn again"] * len(lines) + ["and back"] * len(real), len(shown)
    )
    sheet.save(Path(__file__).parents[1] / "docs" / "images" / "pictures.png", optimize=True)


if __name__ == "__main__":
    main()
