"""Train the default recipe on data with many pictures to a caption: scikit-learn's 1,797 handwritten digits.

A classifier that is fitted to the real digits says whether a drawing is of the right class. Spread is the mean
distance between drawings of a class, and novelty their distance to the nearest training digit, each over that of
held-out digits: a model that repeats one digit has no spread, and one that copies has no novelty.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_EACH = 30


def rows_of(images: list[Image.Image]) -> np.ndarray:
    return np.stack([np.asarray(image.convert("L"), float).ravel() for image in images]) / 255


def digit_pairs() -> tuple[list[tuple[Image.Image, str]], list[tuple[Image.Image, str]]]:
    """Those to train on, and the sixth that is held out."""
    digits = load_digits()
    small = (Image.fromarray((255 - 255 / 16 * digit).astype(np.uint8)) for digit in digits.images)
    images = (digit.resize((32, 32), Image.Resampling.BICUBIC).convert("RGB") for digit in small)
    pairs = [(image, f"the digit {NAMES[label]}") for image, label in zip(images, digits.target, strict=True)]
    return [pair for row, pair in enumerate(pairs) if row % 6], pairs[::6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="runs/digits", help="trained here, unless it has finished already")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--recipe")
    parser.add_argument("--picture", type=Path, help="a file for the first drawings of each class")
    options = parser.parse_args()

    pairs, held = digit_pairs()
    pipe = bibridge.train(pairs, options.model, recipe=options.recipe, steps=options.steps)

    prompts = [f"the digit {name}" for name in NAMES]
    drawings = pipe.imagine(prompts, count=_EACH)
    (known, names), (pictures, captions) = (zip(*part, strict=True) for part in (pairs, held))
    real, drawn, asked = rows_of(known), rows_of(drawings), np.repeat(prompts, _EACH)
    judge = SVC().fit(real, names)

    def spread_and_novelty(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        spread = np.mean([pdist(rows[labels == prompt]).mean() for prompt in prompts])
        return np.array([spread, cdist(rows, real).min(1).mean()])

    spread, novelty = spread_and_novelty(drawn, asked) / spread_and_novelty(
        rows_of(pictures), np.array(captions)
    )
    print(
        f"drawn in the right class {judge.score(drawn, asked):.3f}, spread {spread:.2f}, novelty {novelty:.2f}"
    )
    print(
        f"held-out digits captioned right {np.mean(np.array(pipe.caption(pictures)) == np.array(captions)):.3f}"
    )
    if options.picture:
        first = [drawings[label * _EACH + index] for index in range(4) for label in range(len(NAMES))]
        captioned_sheet(first, NAMES * 4, len(NAMES)).save(options.picture)


if __name__ == "__main__":
    main()
