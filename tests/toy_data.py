"""Small data that a tiny model learns in seconds."""

import csv
import itertools

import numpy as np
from PIL import Image, ImageDraw

# Changes to the default recipe for captioned images.
TINY = {
    "image": {"size": 16},
    "text": {"tokens": 4},
    "network": {"width": 32, "source_mlp": 64, "writer_width": 32},
    "train": {"batch_size": 16, "learning_rate": 5e-3, "warmup_steps": 10, "ema": 0.9},
    "finish": {"share": 0},
}

COLOURS = {"red": (220, 30, 30), "green": (30, 170, 60), "blue": (40, 60, 220), "black": (10, 10, 10)}
FIGURES = {"disc": "ellipse", "square": "rectangle"}
SIZES = {"small": 9, "large": 2}
TEST_CAPTIONS = ["small red square", "large blue disc"]
CAPTIONS = [" ".join(words) for words in itertools.product(SIZES, COLOURS, FIGURES)]
TRAIN_CAPTIONS = [caption for caption in CAPTIONS if caption not in TEST_CAPTIONS]


def draw_shape(caption):
    size, colour, figure = caption.split()
    image = Image.new("RGB", (32, 32), "white")
    margin = SIZES[size]
    getattr(ImageDraw.Draw(image), FIGURES[figure])(
        (margin, margin, 31 - margin, 31 - margin), COLOURS[colour]
    )
    return image


def write_shapes(folder):
    folder.mkdir(exist_ok=True)
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", "text", "split"])
        for caption in CAPTIONS:
            name = caption.replace(" ", "-") + ".png"
            draw_shape(caption).save(folder / name)
            table.writerow([name, caption, "test" if caption in TEST_CAPTIONS else "train"])
    return folder


def pixels(image, size=16):
    return np.asarray(image.resize((size, size), Image.Resampling.BOX), dtype=np.float64) / 255


def nearest_shape(image):
    return min(CAPTIONS, key=lambda caption: np.square(pixels(draw_shape(caption)) - pixels(image)).sum())
