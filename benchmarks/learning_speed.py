"""The `laptop` recipe for a quarter of the time that the paper's gets, on the emoji's test rows.

Both have the same codecs and about as many parameters. The bar: `laptop`'s scores are no worse.
"""

import argparse
import sys
from pathlib import Path

from quality import HeldOut, table

import bibridge
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.sampling.sampling import Sampling

# The paper's network, objective, times and optimiser. One network serves both directions, as in paper-xl.
PAPER = {
    "transport.volatility": 0.95,
    "network": {
        "depth": 8,
        "mlp_ratio": 4,
        "cross_attention": True,
        "source_as_input": False,
        "source_mlp": 0,
        "shared": True,
    },
    "network.output": "raw",
    "times": {"kind": "uniform", "shared": True},
    "train": {"optimizer": "adamw", "betas": [0.9, 0.999], "cooldown": 0.0, "condition_dropout": 0.3},
    # Its own rate, warm-up and batch suit 200,000 steps, and in a thousand it would learn next to nothing.
    "train.learning_rate": 1e-3,
    "train.batch_size": 32,
    "sampling": {"sampler": "euler", "steps": 500},
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="emoji")
    parser.add_argument("--out", type=Path, default=Path("runs/learning-speed"))
    parser.add_argument("--minutes", type=float, default=30, help="the paper recipe's")
    options = parser.parse_args()

    rows, found = HeldOut.of_emoji(options.data, "test", "cpu"), {}
    for name, settings, minutes in (("default", {}, options.minutes / 4), ("paper", PAPER, options.minutes)):
        model = bibridge.train(
            options.data, options.out / name, recipe="laptop", set=settings, minutes=minutes, device="cpu"
        )._model
        weights = sum(weight.numel() for weight in model.predictor.parameters())
        facts = {"minutes": minutes, "steps": model.history["steps"], "M parameters": weights / 1e6}
        # The paper's recipe gets the best of two samplers on each score.
        ways = [("bridge", 10), ("euler", 50)] if settings else [(None, None)]
        tries = [rows.scores(Sampling.of(model, 0, *way)) for way in ways]
        best = {score: (min if "MSE" in score else max)(each[score] for each in tries) for score in tries[0]}
        found[name] = facts | best
    print(table(found, "Recipe"))
    ours, theirs = found["default"], found["paper"]
    return int(
        ours["top-1"] < theirs["top-1"]
        or ours["exact"] < theirs["exact"]
        or ours["pixel MSE"] > theirs["pixel MSE"]
    )


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())
