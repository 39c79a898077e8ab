"""Score models of the Fashion catalogue, and diffusers beside them. docs/results.md defines the scores.

    python benchmarks/fashion_scores.py fashion64.parquet --model runs/fashion --sheet fashion.png
    python benchmarks/fashion_scores.py fashion64.parquet --model runs/fashion --every 8 --diffusers 600

The file has the columns image, text, item, colour, split and unseen, which marks pairings that training lacks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import numpy as np
from quality import table
from realism import Realism, as_colours, as_floats, features, read_split, save_sheet
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import LogisticRegression

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

RUNNER = Path(__file__).resolve().parent / "peers" / "run_diffusers.py"
_STRENGTHS, _VARIED, _JUDGED_ITEMS, _SHOWN = (0.3, 1.0), np.s_[::4], np.s_[::6], 16


def halved(pixels: np.ndarray) -> np.ndarray:
    """(N, pixels / 4, 3)"""
    count, height, width, _ = pixels.shape
    return pixels.reshape(count, height // 2, 2, width // 2, 2, 3).mean((2, 4)).reshape(count, -1, 3)


def palettes(pixels: np.ndarray) -> np.ndarray:
    """The root of each picture's share of 6 x 6 x 6 colours."""
    cells = np.ravel_multi_index((6 * halved(pixels)).astype(int).transpose(2, 0, 1), (6, 6, 6), "clip")
    return np.sqrt(np.stack([np.bincount(row, minlength=6**3) for row in cells]) / cells.shape[1])


class Scores:
    def __init__(self, data: Path, split: str, every: int) -> None:
        self.train = read_split(data, "train", "image")
        rows = {name: column[::every] for name, column in read_split(data, split, "image").items()}
        self.pictures, self.prompts, self.real = rows["image"], rows["text"], as_floats(rows["image"])
        self.item, self.colour, self.unseen = (np.array(rows[name]) for name in ("item", "colour", "unseen"))
        self.trained_on, self.realism, self.lines = as_floats(self.train["image"]), Realism(self.real), []

    @cached_property
    def items(self) -> LogisticRegression:
        seen = features(self.trained_on[_JUDGED_ITEMS])
        return LogisticRegression(C=30, max_iter=500).fit(seen, self.train["item"][_JUDGED_ITEMS])

    @cached_property
    def colours(self) -> LogisticRegression:
        return LogisticRegression(C=30, max_iter=500).fit(palettes(self.trained_on), self.train["colour"])

    def by_pairing(self, name: str, right: np.ndarray, most: np.ndarray | None = None) -> dict[str, float]:
        return {
            f"{name}, {kind}": right[rows].mean() / (1 if most is None else most[rows].mean())
            for kind, rows in {"seen": ~self.unseen, "unseen": self.unseen}.items()
        }

    def of_drawings(self, drawn: np.ndarray, seconds: float) -> dict[str, float]:
        def obeys(pixels: np.ndarray, seen: np.ndarray) -> np.ndarray:
            return (self.items.predict(seen) == self.item) & (
                self.colours.predict(palettes(pixels)) == self.colour
            )

        def spread(rows: np.ndarray) -> float:
            prompts, counts = np.unique(self.prompts, return_counts=True)
            return np.mean(
                [pdist(rows[prompt == np.array(self.prompts)]).mean() for prompt in prompts[counts > 2]]
            )

        ours, real, train = (
            halved(each).reshape(len(each), -1) for each in (drawn, self.real, self.trained_on)
        )
        seen = features(drawn)
        self.lines.append(drawn)
        return {
            "unreal": self.realism.unreal(seen),
            **self.by_pairing("obeys", obeys(drawn, seen), obeys(self.real, self.realism.real)),
            "spread": spread(ours) / spread(real),
            "novelty": np.median(cdist(ours, train).min(1)) / np.median(cdist(real, train).min(1)),
            "CPU seconds a drawing": seconds / len(drawn),
        }

    def of_model(self, folder: str) -> dict[str, float]:
        pipe, began = bibridge.Pipeline.from_pretrained(folder), time.process_time()
        scores = self.of_drawings(as_floats(pipe.imagine(self.prompts, seed=1)), time.process_time() - began)
        written = zip(pipe.caption(self.pictures, seed=1), self.colour, self.item, strict=True)
        right = [
            text.startswith(f"{colour} ") and f" {item} " in f"{text} " for text, colour, item in written
        ]
        scores |= self.by_pairing("captions", np.array(right))
        for strength in _STRENGTHS:
            sources = enumerate(self.pictures[_VARIED])
            varied = as_floats(
                [pipe.vary(each, strength=strength, count=1, seed=n)[0] for n, each in sources]
            )
            seen = features(varied)
            scores[f"item kept at {strength}"] = self.items.score(seen, self.item[_VARIED])
            scores[f"fidelity at {strength}"] = (seen * self.realism.real[_VARIED]).sum(1).mean() / 2
        return scores

    def of_diffusers(self, seconds: int) -> dict[str, float]:
        given = {
            "pictures": as_colours(self.trained_on),
            "texts": self.train["text"],
            "prompts": self.prompts,
        }
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/pairs.npz", **given)
            command = [sys.executable, RUNNER, "pairs.npz", "made.npz", str(seconds)]
            subprocess.run(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
            with np.load(f"{folder}/made.npz") as made:
                return self.of_drawings(made["pictures"].clip(0, 1), float(made["seconds"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--split", default="test")
    parser.add_argument("--every", type=int, default=2, help="scores one row in this many")
    parser.add_argument("--diffusers", type=int, metavar="CPU_SECONDS", help="of training, on one thread")
    parser.add_argument("--sheet", type=Path, help="a PNG of each method's drawings, and the real pictures")
    options = parser.parse_args()

    scores = Scores(options.data, options.split, options.every)
    found = {model: scores.of_model(model) for model in options.model}
    if options.diffusers:
        found["diffusers"] = scores.of_diffusers(options.diffusers)
    print(table(found, f"{len(scores.real)} rows of {options.split}"))
    if options.sheet:
        save_sheet([*scores.lines, scores.real], options.sheet, _SHOWN)


if __name__ == "__main__":
    keep_freed_memory()
    main()
