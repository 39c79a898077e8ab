"""A distilled model beside its teacher, on held-out rows.

    python benchmarks/distilling.py cells cite_hspc_50pc.h5ad --teacher runs/cite
    python benchmarks/distilling.py pictures camvid128.parquet --teacher runs/camvid
    python benchmarks/distilling.py captions emoji --teacher runs/emoji
    python benchmarks/distilling.py digits --teacher runs/digits

A teacher that does not exist is trained with the defaults, and the student for as long unless --steps says otherwise.
The bars at 2 evaluations: a distance at most 1.1 times that of the teacher's 20 steps, and a spread within 10% of it.
Spread is the root mean square distance between two samples of one source.
"""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import anndata
import numpy as np
import pyarrow.parquet as pq
import torch
from many_pictures import NAMES, digit_pairs, rows_of
from PIL import Image
from quality import HeldOut, table
from scipy.spatial.distance import cdist, pdist
from sklearn.svm import SVC

import bibridge
from bibridge.modalities.text import scores as caption_scores
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.tasks.captions.scoring.judges import DinoJudge

_SHOWN = 12


def energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    return 2 * cdist(made, real).mean() - pdist(made).mean() - pdist(real).mean()


def spread(twice: np.ndarray) -> float:
    """Of (sources x 2, ...), in which two samples of a source follow one another."""
    return float(np.sqrt(np.square(twice[::2].astype(float) - twice[1::2]).mean()))


def pixels(images: list[Image.Image], size: int) -> np.ndarray:
    return np.stack(
        [np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BOX)) for image in images]
    )


class Cells:
    def __init__(self, data: str) -> None:
        cells = anndata.read_h5ad(data)
        held, day = np.arange(len(cells)) % 6 == 0, cells.obs["day"].astype(int).to_numpy()
        self.data, self.reading = (
            {"data": cells[~held].copy()},
            {"time_key": "day", "rep": "X_pca", "from_time": 2, "to_time": 4},
        )
        self.early, self.late = cells[held & (day == 2)].copy(), cells[held & (day == 4)].copy()

    def draw(self, pipe: bibridge.Pipeline, **choices: object) -> list[np.ndarray]:
        sides = ((self.early, False), (self.late, True))
        return [pipe.translate(cells, count=2, reverse=reverse, **choices) for cells, reverse in sides]

    def scores(self, made: list[np.ndarray]) -> dict[str, float]:
        found = {}
        for name, cells, real in zip(("forward", "reverse"), made, (self.late, self.early), strict=True):
            distances = [energy_distance(cells[:, draw], real.obsm["X_pca"]) for draw in (0, 1)]
            found |= {f"{name} energy": np.mean(distances), f"{name} spread": spread(np.concatenate(cells))}
        return found


class Pictures:
    def __init__(self, data: str) -> None:
        self.data, self.reading = {"data": data, "source": "a", "target": "b"}, {}
        rows = [row for row in pq.read_table(data).to_pylist() if row["split"] == "validation"]
        self.maps, self.photos = ([Image.open(io.BytesIO(row[side])) for row in rows] for side in "ab")
        self.dino = DinoJudge("facebook/dinov2-small", torch.device("cpu"), 112)
        self.real = self.dino.images(pixels(self.photos, 64))

    def draw(self, pipe: bibridge.Pipeline, **choices: object) -> list[list[Image.Image]]:
        return [
            pipe.translate(self.maps, count=2, **choices),
            pipe.translate(self.photos, reverse=True, **choices),
        ]

    def scores(self, made: list[list[Image.Image]]) -> dict[str, float]:
        photos = pixels(made[0], 64)
        return {
            "Frechet": HeldOut.frechet(self.dino.images(photos[::2]), self.real),
            "spread": spread(photos),
            "pixel accuracy": np.mean(np.stack(made[1]) == np.stack(self.maps)),
        }


class Captions:
    def __init__(self, data: str) -> None:
        self.data, self.reading = {"data": data}, {}
        photos = Path(data, "validation.parquet").exists()
        self.rows = (
            HeldOut.of_photos(data, "validation", "cpu") if photos else HeldOut.of_emoji(data, "test", "cpu")
        )

    def draw(self, pipe: bibridge.Pipeline, **choices: object) -> list:
        return [
            pipe.imagine(self.rows.prompts, count=2, **choices),
            pipe.caption(self.rows.images, **choices),
        ]

    def scores(self, made: list) -> dict[str, float]:
        drawn, rows = pixels(made[0], 32), self.rows
        return {
            "Frechet": rows.frechet(rows.dino.images(drawn[::2]), rows.features),
            "spread": spread(drawn),
            "CIDEr-D": caption_scores.cider(made[1], rows.captions).mean(),
        }


class Digits:
    """Many pictures to a caption."""

    def __init__(self, _: None) -> None:
        pairs, self.held = digit_pairs()
        self.data, self.reading = {"data": pairs}, {}
        self.judge = SVC().fit(rows_of([image for image, _ in pairs]), [text for _, text in pairs])
        self.prompts = [f"the digit {name}" for _ in range(30) for name in NAMES]

    def draw(self, pipe: bibridge.Pipeline, **choices: object) -> list:
        pictures = [image for image, _ in self.held]
        return [pipe.imagine(self.prompts, count=2, **choices), pipe.caption(pictures, **choices)]

    def scores(self, made: list) -> dict[str, float]:
        drawn, real = rows_of(made[0]), rows_of([image for image, _ in self.held])
        return {
            "Frechet in pixels": HeldOut.frechet(drawn[::2], real),
            "spread": spread(drawn),
            "right class": self.judge.score(drawn, np.repeat(self.prompts, 2)),
            "right caption": np.mean(
                [ours == text for ours, (_, text) in zip(made[1], self.held, strict=True)]
            ),
        }


def timed(job: Callable, *arguments: object, **keywords: object) -> tuple[object, float]:
    began = time.process_time()
    return job(*arguments, **keywords), time.process_time() - began


def main() -> None:
    kinds = {"cells": Cells, "pictures": Pictures, "captions": Captions, "digits": Digits}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--teacher", type=Path, required=True)
    parser.add_argument("--student", type=Path, help="by default beside the teacher")
    parser.add_argument("--store", help="a prepared store of the data, to distil from")
    parser.add_argument("--steps", type=int, help="of distilling")
    parser.add_argument("--set", action="append", default=[], help="a setting of distilling")
    parser.add_argument(
        "--ways", nargs="*", default=["teacher 20", "teacher 2", "student 1", "student 2", "student 4"]
    )
    parser.add_argument("--sheet", type=Path, help="a PNG with a line of the first pictures for each way")
    options = parser.parse_args()

    case = kinds[options.kind](options.data)
    if not options.teacher.exists():
        print(
            f"Training took {timed(bibridge.train, out=options.teacher, **case.data, **case.reading)[1]:.0f} CPU s."
        )
    out = options.student or options.teacher.with_name(f"{options.teacher.name}-distilled")
    data = {"data": options.store} if options.store else case.data
    student, took = timed(
        bibridge.distill, model=options.teacher, out=out, steps=options.steps, set=options.set, **data
    )
    print(f"Distilling took {took:.0f} CPU s.")
    pipes, found, lines = (
        {"teacher": bibridge.Pipeline.from_pretrained(options.teacher), "student": student},
        {},
        [],
    )
    for way in options.ways:
        made, took = timed(case.draw, pipes[way.split()[0]], steps=int(way.split()[1]))
        found[way] = case.scores(made) | {"CPU seconds": took}
        lines += [np.hstack(list(pixels(made[0][:_SHOWN], 128)))] if options.sheet else []
    print(table(found, "Model and steps"))
    if options.sheet:
        Image.fromarray(np.vstack(lines)).save(options.sheet)


if __name__ == "__main__":
    keep_freed_memory()
    main()
