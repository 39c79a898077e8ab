"""A model of CamVid, scored at 128 pixels from one draw each way.

The bar on the validation rows is a pixel accuracy of at least 0.87.
"""

import argparse
import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image
from quality import table

import bibridge
from bibridge.modalities.picture.scores import psnr

SIZE, _SHOWN = 128, 8

Translate = Callable[[np.ndarray, bool], np.ndarray]
"""From (N, SIZE, SIZE, 3) uint8 and whether to go in reverse, to one draw for each."""


def read(path: Path, split: str) -> list[np.ndarray]:
    """The label maps, in their colours, and the photographs."""
    rows = pq.read_table(path, filters=[("split", "==", split)]).to_pylist()

    def small(cell: bytes, method: Image.Resampling) -> Image.Image:
        return Image.open(io.BytesIO(cell)).convert("RGB").resize((SIZE, SIZE), method)

    methods = {"a": Image.Resampling.NEAREST, "b": Image.Resampling.BOX}
    return [np.stack([small(row[side], method) for row in rows]) for side, method in methods.items()]


def scores(
    translate: Translate, maps: np.ndarray, photos: np.ndarray, palette: np.ndarray
) -> dict[str, float]:
    def classes(picture: np.ndarray) -> np.ndarray:
        return np.square(picture[..., None, :].astype(np.int32) - palette).sum(-1).argmin(-1)

    labelled, drawn, real = translate(photos, True), translate(maps, False) / 255, photos / 255
    return {
        "pixel accuracy": np.mean([classes(a) == classes(b) for a, b in zip(labelled, maps, strict=True)]),
        "PSNR": np.mean(list(map(psnr, drawn, real))),
    }


def by_bibridge(pipe: bibridge.Pipeline, pictures: np.ndarray, reverse: bool) -> np.ndarray:
    made = pipe.translate(list(map(Image.fromarray, pictures)), reverse=reverse)
    return np.stack([picture.convert("RGB") for picture in made])


def palette_of(maps: np.ndarray) -> np.ndarray:
    return np.array([colour for _, colour in Image.fromarray(np.concatenate(maps)).getcolors()])


def sheet(translate: Translate, maps: np.ndarray, photos: np.ndarray) -> Image.Image:
    """Lines of label maps, two draws from each, the photographs, and the labels drawn from those."""
    maps, photos = (side[:: len(side) // _SHOWN][:_SHOWN] for side in (maps, photos))
    twice = translate(maps.repeat(2, 0), False)
    lines = maps, twice[::2], twice[1::2], photos, translate(photos, True)
    return Image.fromarray(np.vstack([np.hstack(list(line)) for line in lines]).repeat(3, 0).repeat(3, 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/pairs/camvid128.parquet"))
    parser.add_argument("--test", action="store_true", help="score the test rows too")
    parser.add_argument("--sheet", type=Path, help="a PNG of some validation rows")
    options = parser.parse_args()

    translate = partial(by_bibridge, bibridge.Pipeline.from_pretrained(options.model))
    palette = palette_of(read(options.data, "train")[0])
    splits = {split: read(options.data, split) for split in ["validation", *["test"] * options.test]}
    found = {split: scores(translate, *sides, palette) for split, sides in splits.items()}
    print(table(found, "Rows"))
    if options.sheet:
        sheet(translate, *splits["validation"]).save(options.sheet)
    return int(found["validation"]["pixel accuracy"] < 0.87)


if __name__ == "__main__":
    sys.exit(main())
