"""DiTXA-S/2 at 4x32x32, beside this machine's matrix-product rate and diffusers' DiT of the same size.

The bars, on a CPU: a guided evaluation 1.15 times as fast as two plain passes and equal to 1e-5; sampling at
80% and training at 70% of the float32 product rate.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from diffusers import DiTTransformer2DModel
from plain import two_passes
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bibridge.model.path_predictor import PathPredictor
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.model.transports import build_transport
from bibridge.presets import load_recipe
from bibridge.process.direction import Direction
from bibridge.training.replicas import compile_blocks

SHAPE, GUIDANCE, FORWARD = (4, 32, 32), 0.5, Direction.FORWARD


def operations(job: Callable[[], object]) -> float:
    """Of matrix products alone, two to a multiply-add. The counter cannot see into fused attention."""
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        job()
    return counter.get_total_flops()


def median_seconds(jobs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The jobs take turns, so that a change in the machine's speed touches all alike."""
    taken: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            taken[name].append(time.perf_counter() - began)
    return {name: sorted(seconds[1:])[rounds // 2] for name, seconds in taken.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--compile", action="store_true", help="train with train.compile too")
    options = parser.parse_args()

    torch.manual_seed(0)
    recipe = load_recipe("paper-l", {"network": {"size": "S", "repa_width": 0, "shared": True}})
    predictor = NetworkPredictor(recipe.network, build_transport(recipe.transport), SHAPE)
    for weight in predictor.parameters():
        if not weight.any():  # A new network's gates are shut, which would make any two outputs equal.
            torch.nn.init.normal_(weight, std=0.02)
    dit = DiTTransformer2DModel(
        6, 64, 4, 4, num_layers=12, sample_size=32, patch_size=2, num_embeds_ada_norm=3
    )
    state, source = torch.randn(2, options.batch, *SHAPE)
    t, rows = torch.tensor(0.5, dtype=torch.float64), torch.zeros(options.batch, dtype=torch.long)
    fast, plain = PathPredictor(predictor, GUIDANCE, steps=20), two_passes(predictor, GUIDANCE)

    def train(learner: NetworkPredictor) -> None:
        query = Query(state, t.expand(options.batch), FORWARD, source, rows == 0)
        learner.losses(query, source, source)[0].mean().backward()
        learner.zero_grad()

    def train_dit() -> None:
        dit(state, rows + 500, rows).sample.square().mean().backward()
        dit.zero_grad()

    square = torch.randn(2048, 2048)
    jobs = {
        "matrix product": partial(torch.mm, square, square, out=torch.empty_like(square)),
        "two plain passes": partial(plain, state, t, FORWARD, source),
        "guided evaluation": partial(fast, state, t, FORWARD, source),
        "training": partial(train, predictor),
        "diffusers' DiT, sampling": torch.no_grad()(partial(dit.eval(), state, rows + 500, rows)),
        "diffusers' DiT, training": train_dit,
    }
    error = (jobs["guided evaluation"]() - jobs["two plain passes"]()).abs().max().item()
    work = {name: operations(job) for name, job in jobs.items()}
    if options.compile:
        compiled, began = copy.deepcopy(predictor), time.perf_counter()
        compile_blocks(compiled)
        train(compiled)
        print(f"Compiling took {time.perf_counter() - began:.0f} s.")
        jobs["training, compiled"], work["training, compiled"] = partial(train, compiled), work["training"]

    seconds = median_seconds(jobs, options.rounds)
    rates = {name: work[name] / seconds[name] for name in jobs}
    shares = {name: rate / rates["matrix product"] for name, rate in rates.items()}
    print(f"{torch.get_num_threads()} threads, batch {options.batch}")
    for name in jobs:
        print(f"{name:26} {seconds[name]:6.3f} s {rates[name] / 1e9:6.1f} GFLOP/s {shares[name]:4.0%}")
    gain = seconds["two plain passes"] / seconds["guided evaluation"]
    print(
        f"A guided evaluation is {gain:.3f} times as fast (bar 1.15), and differs by {error:.1e} (bar 1e-5)."
    )
    training = max(share for name, share in shares.items() if name.startswith("training"))
    return int(gain < 1.15 or error > 1e-5 or shares["guided evaluation"] < 0.8 or training < 0.7)


if __name__ == "__main__":
    sys.exit(main())
