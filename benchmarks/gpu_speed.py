"""What each of CUDA's fast paths gains, in training steps and in sampling, on the built-in emoji."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import torch
from plain import PlainSampling

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.core.direction import Direction
from bibridge.data.store import Store
from bibridge.model.bridge_model import BridgeModel, ModelConfig
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.runtime.cuda_graphs import SWITCH
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.training.learner import Learner

# 256 tokens of 16 numbers, like the paper's 4x32x32 latents in patches of 2.
_PAPER_SIZED = {
    "image": {"vae": None, "size": 64, "grid": 16, "channels": 16, "smallest_side": 1},
    "text": {"model": None},
    "repa.weight": 0,
    "network": {"size": "S", "patch": 1, "repa_width": 0, "shared": True},
    "train.batch_size": 64,
}
SETUPS = {"laptop": ("laptop", {}), "DiTXA-S": ("paper-l", _PAPER_SIZED)}
WAYS = {
    "float32": ("float32", False, False),
    "TF32": ("tf32", False, False),
    "bfloat16": ("bfloat16", False, False),
    "bfloat16, graph": ("bfloat16", True, False),
    "bfloat16, graph, compiled": ("bfloat16", True, True),
}


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(repeats):
        job()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / repeats


def graphs(allowed: bool):
    return patch.dict(os.environ, {SWITCH: str(int(allowed))})


def measure(name: str, scratch: Path, compiling: bool) -> None:
    preset, settings = SETUPS[name]
    data = Store(bibridge.prepare("emoji", scratch / name, recipe=preset, set=settings)).training_data(
        0, False
    )
    for way, (precision, graphed, compiled) in WAYS.items():
        if compiled and not (compiling and name != "laptop"):
            continue
        recipe = load_recipe(preset, settings | {"train.precision": precision, "train.compile": compiled})
        model = BridgeModel(ModelConfig.of(recipe), data.codecs, "captions")
        with graphs(graphed):
            learner, steps = Learner(model, recipe, Processes("cuda")), count()
        batch = data.train.take(learner.my_positions(0)).pinned()

        def step(learner=learner, batch=batch, steps=steps) -> None:
            learner.learn(batch, next(steps), 0.0)

        start_up = 4 * seconds(step, 4)
        print(
            f"{name}, {way}: {1e3 * seconds(step, 12):.1f} ms a step, after {start_up:.1f} s for the first 4"
        )

    sources, ours = (
        model.x0.encode(["fox", "pizza", "rocket", "panda"]),
        Sampling.of(model, 0, "multistep", 20, 0.5),
    )
    for graphed in (False, True):
        with graphs(graphed):
            taken = min(seconds(partial(ours.cross, sources, Direction.FORWARD)) for _ in range(3))
        print(f"{name}, 4 images in 20 guided evaluations{', graph' * graphed}: {taken:.3f} s")
    if name == "laptop":
        paper = PlainSampling(model, 0, "euler", 500, 0.5)
        print(f"{name}, the paper's 500: {seconds(partial(paper.cross, sources, Direction.FORWARD)):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        return print("Skipped: there is no CUDA device.")
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    with tempfile.TemporaryDirectory() as scratch:
        for name in SETUPS:
            measure(name, Path(scratch), not options.no_compile)


if __name__ == "__main__":
    keep_freed_memory()
    main()
