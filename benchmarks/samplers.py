"""Few-step sampling beside the paper's 500 guided Euler steps, on a trained emoji or Flickr8k model.

The bars for the default sampler: at most 20 evaluations, 25 times the speed, emoji scores no more than 0.03
lower, and Frechet distance, diversity and perplexity no more than 5% worse.
--tune tries other settings on validation rows; train an emoji model for it with `emoji_scores.py --tune`.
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
from bibridge.pipeline.sampling import Sampling
from bibridge.process import steppers

GUIDANCE, BASELINE, DEFAULT = 0.5, "paper: euler 500", "default"
LADDER = [{"sampler": "multistep", "steps": steps} for steps in (3, 5, 10, 20, 50)] + [
    {"sampler": sampler, "steps": steps}
    for sampler, counts in (("euler", (10, 20, 50, 100, 200)), ("bridge", (5, 10, 20, 50)))
    for steps in counts
]
TUNING = [
    *({"fresh_noise": fresh, "order": order} for fresh in (0.0, 0.3, 0.6, 1.0) for order in (1, 2)),
    *({"fresh_noise": fresh, "guided_share": share} for fresh in (0.0, 0.6) for share in (0.4, 0.7)),
    *(
        {"fresh_noise": fresh, "largest_noise": largest, "smallest_noise": smallest}
        for fresh in (0.0, 0.6)
        for largest, smallest in ((20, 0.02), (60, 0.1), (60, 0.3), (150, 0.1))
    ),
    {"guidance": 0.0},
]
PATHS = [("euler", 500), ("euler", 50), ("euler", 20), ("bridge", 50), ("bridge", 20)]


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


def measure_quality(rows: HeldOut, model, tune: bool, out: Path | None) -> bool:
    found = {BASELINE: rows.scores(PlainSampling(model, 0, "euler", 500, GUIDANCE), everything=True)}
    found["euler 500, another seed"] = rows.scores(
        Sampling.of(model, 1, "euler", 500, GUIDANCE), everything=True
    )
    found[DEFAULT] = scores_with(rows, model)
    for settings in TUNING if tune else LADDER:
        name = (
            ", ".join(f"{key} {value}" for key, value in settings.items())
            if tune
            else "{sampler} {steps}".format(**settings)
        )
        found[name] = scores_with(rows, model, **settings)
        print(name, found[name], file=sys.stderr)
    shown = {
        name: row | {"short on": ", ".join(shortfalls(row, found[BASELINE]))} for name, row in found.items()
    }
    print(table(shown, f"Guidance {GUIDANCE}"))
    if out:
        out.write_text(json.dumps(found, indent=1))
    return not shortfalls(found[DEFAULT], found[BASELINE])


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
    parser.add_argument("measure", choices=("speed", "quality", "variations"))
    parser.add_argument("--model", required=True)
    parser.add_argument("--emoji", default="emoji")
    parser.add_argument("--flickr", help="a folder with Flickr8k's Parquet files, for a model of those")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--rows", type=int, default=64, help="how many are timed")
    parser.add_argument("--json", type=Path, help="the scores, for plot_samplers.py")
    parser.add_argument("--dino", default="facebook/dinov2-small")
    parser.add_argument("--language-model", default="openai-community/gpt2")
    options = parser.parse_args()

    device, split = "cuda" if torch.cuda.is_available() else "cpu", "validation" if options.tune else "test"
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
    return int(not measure_quality(rows, model, options.tune, options.json))


if __name__ == "__main__":
    sys.exit(main())
