"""Score a model of picture pairs, and the peers beside it, on a Parquet file with the columns a, b and split.

    python benchmarks/picture_scores.py facades128.parquet --model runs/facades --sheet facades.png
    python -m venv care-env && care-env/bin/pip install careamics
    python benchmarks/picture_scores.py fmd_denoise.parquet --peer-seconds 600 --care care-env/bin/python --pix2pix

The peers train from a to b alone, on one thread, for that much CPU time after their imports.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from quality import table
from realism import Realism, as_floats, features, read_split, save_sheet

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

RUNNERS = Path(__file__).resolve().parent / "peers"
_SHOWN = 8


def psnr(made: np.ndarray, real: np.ndarray) -> float:
    return float(np.mean(-10 * np.log10(np.square(made - real).mean((1, 2, 3)))))


class Scores:
    def __init__(self, data: Path, split: str) -> None:
        self.data, rows = data, read_split(data, split, "a", "b")
        self.a, self.b = rows["a"], rows["b"]
        self.sources, self.real = as_floats(self.a), as_floats(self.b)
        self.realism, self.lines = Realism(self.real), [self.sources]

    def of_pictures(self, sample: np.ndarray, expected: np.ndarray) -> dict[str, float]:
        pairs = zip(expected, self.real, strict=True)
        return {
            "unreal": self.realism.unreal(features(sample)),
            "expected PSNR": psnr(expected, self.real),
            "expected r": np.mean([np.corrcoef(ours.ravel(), true.ravel())[0, 1] for ours, true in pairs]),
        }

    def of_model(self, folder: str) -> dict[str, float]:
        pipe = bibridge.Pipeline.from_pretrained(folder)
        one, other = (as_floats(pipe.translate(self.a, seed=seed)) for seed in (1, 2))
        expected = as_floats(pipe.translate(self.a, steps=1))
        found = zip(pipe.estimate(self.a, level=0.9), map(np.asarray, self.b), strict=True)
        scores = self.of_pictures(one, expected) | {
            "spread": 10 ** ((psnr(one, self.real) - psnr(one, other)) / 20),
            "coverage": np.mean([(each.low <= true) & (true <= each.high) for each, true in found]),
        }
        self.lines += [one, other, expected]
        if self.a[0].mode == "P":
            self.lines.append(labels := as_floats(pipe.translate(self.b, reverse=True)))
            scores["pixel accuracy of a"] = (labels == self.sources).all(3).mean()
        return scores

    def of_peer(self, python: str, runner: str, seconds: int) -> dict[str, float]:
        train = read_split(self.data, "train", "a", "b")
        with tempfile.TemporaryDirectory() as folder:
            np.savez(
                f"{folder}/pairs.npz", a=as_floats(train["a"]), b=as_floats(train["b"]), new=self.sources
            )
            command = [Path(python).absolute(), RUNNERS / runner, "pairs.npz", "made.npy", str(seconds)]
            subprocess.run(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
            made = np.load(f"{folder}/made.npy").clip(0, 1)
        self.lines.append(made)
        return self.of_pictures(made, made)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", action="append", default=[])
    parser.add_argument("--split", default="test")
    parser.add_argument("--care", metavar="PYTHON", help="of an environment with CAREamics")
    parser.add_argument("--pix2pix", action="store_true")
    parser.add_argument("--peer-seconds", type=int, default=600)
    parser.add_argument(
        "--sheet", type=Path, help="a PNG of the sources, each method's pictures and the truth"
    )
    options = parser.parse_args()

    scores = Scores(options.data, options.split)
    found = {model: scores.of_model(model) for model in options.model}
    if options.care:
        found["CARE"] = scores.of_peer(options.care, "run_care.py", options.peer_seconds)
    if options.pix2pix:
        found["pix2pix"] = scores.of_peer(sys.executable, "run_pix2pix.py", options.peer_seconds)
    print(table(found, f"{len(scores.real)} rows of {options.split}"))
    if options.sheet:
        save_sheet([*scores.lines, scores.real], options.sheet, _SHOWN)


if __name__ == "__main__":
    keep_freed_memory()
    main()
