"""Few-step sampling beside the paper's 500 guided Euler steps, on a trained emoji or Flickr8k model.

The bars for the default sampler: at most 20 evaluations, 25 times the speed, emoji scores no more than 0.03
lower, and Frechet distance, diversity and perplexity no more than 5% worse.
`tune` and `variations` try other settings on validation rows; `emoji_scores.py --tune` trains an emoji model
that has not seen them.
"""

import argparse
import json
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from plain import PlainSampling
from quality import HeldOut, table

import bibridge
from bibridge.core import steppers
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.sampling.sampling import Sampling

GUIDANCE, BASELINE, DEFAULT = 0.5, "paper: euler 500", "default"
LADDER = [
    {"sampler": sampler, "steps": steps}
    for sampler, counts in {
        "multistep": (5, 10, 20),
        "euler": (10, 20, 50, 100),
        "bridge": (5, 10, 20),
    }.items()
    for steps in counts
]
TUNING = [
    {"order": 1},
    {"fresh_noise": 0.5},
    {"fresh_noise": 1.0},
    {"fresh_noise": 1.0, "order": 1},
    {"guided_share": 1.0},
    {"smallest_noise": 0.2},
    {"smallest_noise": 0.2, "fresh_noise": 0.5},
    {"largest_noise": 20},
]
PATHS = [("euler", 200), ("euler", 20), ("bridge", 50), ("bridge", 20)]


def scores_with(rows: HeldOut, model, order: int = 2, **settings: object) -> dict[str, float]:
    config, second_order = model.config, steppers.multistep
    model.config = config.model_copy(
        update={"sampling": config.sampling.model_copy(update={"guidance": GUIDANCE} | settings)}
    )

    def first_order(transport, step, noise, fresh):
        return second_order(transport, replace(step, previous=None), noise, fresh)

    try:
        with patch.object(steppers, "multistep", first_order) if order == 1 else nullcontext():
            return rows.scores(Sampling.of(model), everything=True)
    finally:
        model.config = config


def seconds(rows: HeldOut, sampling: Sampling, count: int) -> float:
    began = time.perf_counter()
    rows.translate(sampling, count)
    return time.perf_counter() - began


def shortfalls(ours: dict[str, float], baseline: dict[str, float]) -> list[str]:
    worse = {name: ours[name] < baseline[name] - 0.03 for name in ("top-1", "exact") if name in ours}
    worse |= {name: ours[name] > 1.05 * baseline[name] for name in ("Frechet", "perplexity")}
    worse["diversity"] = ours["diversity"] < 0.95 * baseline["diversity"]
    return [name for name, is_worse in worse.items() if is_worse]


def measure_speed(rows: HeldOut, model, count: int) -> bool:
    ours = Sampling.of(model, guidance=GUIDANCE)
    fast = min(seconds(rows, ours, count) for _ in range(3))
    slow = seconds(rows, PlainSampling(model, 0, "euler", 500, GUIDANCE), count)
    print(
        f"{count} rows both ways: {slow:.1f} s for the paper's way, {fast:.3f} s for {ours.steps} evaluations."
    )
    print(f"Speed-up: {slow / fast:.1f} (bar 25)")
    return slow / fast >= 25 and ours.steps <= 20


def measure_tuning(rows: HeldOut, model) -> bool:
    found = {DEFAULT: scores_with(rows, model)}
    for settings in TUNING:
        name = ", ".join(f"{key} {value}" for key, value in settings.items())
        found[name] = scores_with(rows, model, **settings)
        print(name, found[name], file=sys.stderr)
    print(table(found, f"Guidance {GUIDANCE}"))
    return True


def measure_quality(rows: HeldOut, model, out: Path | None) -> bool:
    """Scores that `out` holds already are kept."""
    found = json.loads(out.read_text()) if out and out.exists() else {}
    baseline = PlainSampling(model, 0, "euler", 500, GUIDANCE)
    ways = {BASELINE: partial(rows.scores, baseline, everything=True)} | {
        "{sampler} {steps}".format(**settings): partial(scores_with, rows, model, **settings)
        for settings in LADDER
    }
    for name, score in ways.items():
        if name not in found:
            found[name] = score()
        if out:
            out.write_text(json.dumps(found, indent=1))
    short = {name: shortfalls(row, found[BASELINE]) for name, row in found.items()}
    print(table({name: found[name] | {"short on": ", ".join(short[name])} for name in ways}, "Sampler"))
    return not short[f"{model.config.sampling.sampler} {model.config.sampling.steps}"]


def measure_variations(rows: HeldOut, model) -> bool:
    along = partial(Sampling.along_path, model, 0)
    found = {
        f"{strength}, {sampler} {steps}": rows.variation_scores(along(sampler, steps), strength)
        for strength in (0.4, 0.8)
        for sampler, steps in PATHS
    }
    print(table(found, "Variations at strength"))
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("speed", "quality", "tune", "variations"))
    parser.add_argument("--model", required=True)
    parser.add_argument("--emoji", default="emoji")
    parser.add_argument("--flickr", help="a folder with Flickr8k's Parquet files, for a model of those")
    parser.add_argument("--rows", type=int, default=64, help="how many are timed")
    parser.add_argument("--json", type=Path, help="the scores, for plot_samplers.py")
    parser.add_argument("--dino", default="facebook/dinov2-small")
    parser.add_argument("--language-model", default="openai-community/gpt2")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    split = "validation" if options.measure in ("tune", "variations") else "test"
    rows = (
        HeldOut.of_photos(options.flickr, split, device)
        if options.flickr
        else HeldOut.of_emoji(options.emoji, split, device)
    )
    rows.judges = {"dino": options.dino, "language": options.language_model}
    model = bibridge.Pipeline.from_pretrained(options.model)._model
    if options.measure == "speed":
        return int(not measure_speed(rows, model, options.rows))
    if options.measure == "variations":
        return int(not measure_variations(rows, model))
    if options.measure == "tune":
        return int(not measure_tuning(rows, model))
    return int(not measure_quality(rows, model, options.json))


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())
