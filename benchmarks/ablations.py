"""Change one thing in the laptop recipe at a time, and score equal numbers of steps on validation rows.

Runs that have finished are kept in --out, so the same command goes on after a stop.
"""

import argparse
import json
import multiprocessing
import shutil
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from filelock import FileLock
from quality import HeldOut, table

import bibridge
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.sampling.sampling import Sampling

SETTINGS = {
    "default": {},
    "raw score": {"network.output": "raw"},
    "text by squared error": {"network.classify_tokens": False},
    "unfiltered state": {"network.filter_state": False},
    "one network": {"network.shared": True},
    "uniform times": {"times.kind": "uniform"},
    "volatility 0.95": {"transport.volatility": 0.95},
    "source by cross-attention": {
        "network": {"cross_attention": True, "source_as_input": False, "source_mlp": 0}
    },
    "AdamW": {"train.optimizer": "adamw"},
}


@cache
def held_out(name: str, data: str, device: str) -> HeldOut:
    if name == "emoji":
        return HeldOut.of_emoji(data, "validation", device)
    return HeldOut.of_photos(data, "validation", device, count=600)


def run(options: argparse.Namespace, name: str, seed: int, design: str) -> dict[str, float]:
    folder = options.out / f"{name} {design} {options.steps} {seed}"
    if (kept := folder / "scores.json").exists():
        return json.loads(kept.read_text())
    rows = held_out(name, getattr(options, name), options.device)
    rows.judges["dino"] = options.dino
    store = options.out / f"{name} store"
    # Ten sample sheets and loss plots would take longer than a GPU takes to train.
    with patch("bibridge.training.trainer._REPORTS", 1):
        with FileLock(f"{store}.lock"):
            if not Path(f"{store}.done").exists():
                data = rows.emoji.pairs if rows.emoji else getattr(options, name)
                began = time.process_time()
                bibridge.prepare(data, store, recipe="laptop", device=options.device)
                print(f"Preparing the {store.name} took {time.process_time() - began:.0f} CPU seconds.")
                Path(f"{store}.done").touch()
        # The time of a run that was stopped halfway is lost, so it starts again.
        shutil.rmtree(folder, ignore_errors=True)
        settings = SETTINGS[design] | {"train.validate_every": options.steps}
        began = time.process_time()
        pipe = bibridge.train(
            store,
            folder,
            recipe="laptop",
            steps=options.steps,
            seed=seed,
            set=settings,
            device=options.device,
        )
        seconds = time.process_time() - began
        sampling = Sampling.of(pipe._model)
        scores = rows.scores(sampling) | rows.denoising_errors(sampling) | {"CPU seconds": seconds}
    kept.write_text(json.dumps(scores))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--emoji", default="emoji")
    parser.add_argument("--flickr", help="a folder with Flickr8k's train.parquet and validation.parquet")
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    parser.add_argument("--design", action="append", choices=SETTINGS)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--dino", default="facebook/dinov2-small")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    names = [name for name in ("emoji", "flickr") if getattr(options, name)]
    jobs = list(product(names, range(options.seeds), options.design or SETTINGS))
    found: dict = defaultdict(lambda: defaultdict(list))
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        for (name, _, design), future in [(job, pool.submit(run, options, *job)) for job in jobs]:
            for score, value in future.result().items():
                found[design][f"{name} {score}"].append(value)
    print(f"{options.steps} steps. The mean of {options.seeds} seeds, and half their range.")
    cells = {
        design: {
            score: f"{np.mean(values):.3g} ± {np.ptp(values) / 2:.1g}" for score, values in scores.items()
        }
        for design, scores in found.items()
    }
    print(table(cells, "Design"))


if __name__ == "__main__":
    keep_freed_memory()
    main()
