"""Label maps of boxes, and the pictures that show them."""

import numpy as np
from PIL import Image

PALETTE = [(0, 0, 0), (9, 9, 9), (200, 30, 30), (30, 30, 200)]
"""Index 1 is never used, so that a result with renumbered classes shows."""
TONES = np.array([(230, 230, 210), (0, 0, 0), (40, 150, 60), (120, 60, 10)])
SMALL = {
    "network.width": 24,
    "finish.share": 0,
    "train": {"warmup_steps": 10, "ema": 0.9, "validate_every": 10_000},
}


def classes(seed, size=(16, 16)):
    random, drawn = np.random.default_rng(seed), np.zeros(size[::-1], np.uint8)
    for _ in range(size[0] * size[1] // 256):
        for number in (2, 3):
            left, top = (random.integers(side - 5) for side in size)
            drawn[top : top + 6, left : left + 6] = number
    return drawn


def label_map(seed, size=(16, 16)):
    picture = Image.fromarray(classes(seed, size))
    picture.putpalette(np.ravel(PALETTE).tolist())
    return picture


def photo(seed, size=(16, 16)):
    """Its brightness and its grain cannot be told from its label map."""
    random = np.random.default_rng([seed, 1])
    tones = TONES[classes(seed, size)] + random.normal(0, 12) + random.normal(0, 4, (*size[::-1], 3))
    return Image.fromarray(tones.clip(0, 255).astype(np.uint8))


def classes_in(picture):
    return np.square(np.asarray(picture, float)[:, :, None] - TONES).sum(3).argmin(2)


def write_pairs(folder, count=40):
    for name, draw in (("maps", label_map), ("photos", photo)):
        (folder / name).mkdir(parents=True)
        for seed in range(count):
            draw(seed).save(folder / name / f"{seed:02}.png")
    return {"source": folder / "maps", "target": folder / "photos"}
