"""DiTXA-S/2 at 4x32x32, beside this machine's matrix-product rate and diffusers' DiT of the same size.

The bars, on a CPU: a guided evaluation 1.15 times as fast as two plain passes, and equal to 1e-5 in float32.
Where the network runs in bfloat16, sampling at 90% and training at 80% of the float32 product rate.
"""

import argparse
import copy
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from diffusers import DiTTransformer2DModel
from plain import two_passes
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bibridge.config.presets import load_recipe
from bibridge.core.direction import Direction
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.model.transports import build_transport
from bibridge.networks import cpu_kernels
from bibridge.networks.precision import SWITCH
from bibridge.runtime.allocator import keep_freed_memory, keeping_all_freed_memory
from bibridge.runtime.devices import autocast
from bibridge.sampling.along_path import PathPredictor
from bibridge.sampling.sampling import rows_per_batch
from bibridge.training.compiling import compile_blocks

SHAPE, GUIDANCE, FORWARD = (4, 32, 32), 0.5, Direction.FORWARD
CPU = torch.device("cpu")
_SIDE = 2048


def operations(job: Callable[[], object]) -> float:
    """Of matrix products alone, two to a multiply-add. The counter cannot see into fused kernels."""
    with (
        FlopCounterMode(display=False) as counter,
        sdpa_kernel(SDPBackend.MATH),
        patch.object(cpu_kernels, "suit", return_value=False),
    ):
        job()
    return counter.get_total_flops()


def timed(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def take_turns(jobs: dict[str, Callable[[], object]], rounds: int) -> tuple[dict, dict]:
    """Each job's seconds (rounds,), and the matrix-product rate just before and after each of those.

    A shared machine's speed can change by a third within a minute, so only neighbouring figures compare.
    """
    square, result = torch.randn(2, _SIDE, _SIDE)

    # torch.mm alone would flatter the network on a processor where oneDNN is faster.
    ways = [partial(torch.mm, square, square, out=result), partial(cpu_kernels.product, square, square)]
    rates_alone = [2 * _SIDE**3 / min(timed(way) for _ in range(8)) for way in ways]
    print(
        "torch.mm reaches {:.0f} GFLOP/s at best, and the network's own product {:.0f}.".format(
            *np.divide(rates_alone, 1e9)
        )
    )
    fastest = ways[np.argmax(rates_alone)]

    def product_rate() -> float:
        return 4 * 2 * _SIDE**3 / sum(timed(fastest) for _ in range(4))

    seconds, rates, before = defaultdict(list), defaultdict(list), product_rate()
    for name, job in list(jobs.items()) * (rounds + 1):
        seconds[name].append(timed(job))
        after = product_rate()
        rates[name].append((before + after) / 2)
        before = after
    return tuple({name: np.array(found[name][1:]) for name in jobs} for found in (seconds, rates))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, help="by default, as many rows as sampling takes at a time")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    torch.manual_seed(0)
    recipe = load_recipe("paper-l", {"network": {"size": "S", "repa_width": 0, "shared": True}})
    batch = options.batch or rows_per_batch(recipe.network, SHAPE, CPU)
    predictor = NetworkPredictor(recipe.network, build_transport(recipe.transport), SHAPE)
    for weight in predictor.parameters():
        if not weight.any():  # A new network's gates are shut, which would make any two outputs equal.
            torch.nn.init.normal_(weight, std=0.02)
    dit = DiTTransformer2DModel(
        6, 64, 4, 4, num_layers=12, sample_size=32, patch_size=2, num_embeds_ada_norm=3
    )
    state, source = torch.randn(2, batch, *SHAPE)
    t, rows = torch.tensor(0.5, dtype=torch.float64), torch.zeros(batch, dtype=torch.long)
    dtype = predictor.fast_dtype(CPU)
    fast, plain = PathPredictor(predictor, GUIDANCE, steps=20), two_passes(predictor, GUIDANCE)

    def train(learner: NetworkPredictor) -> None:
        query = Query(state, t.expand(batch), FORWARD, source, rows == 0)
        with autocast(CPU, dtype):
            loss = learner.losses(query, source, source)[0].mean()
        loss.backward()
        learner.zero_grad()

    def train_dit() -> None:
        dit(state, rows + 500, rows).sample.square().mean().backward()
        dit.zero_grad()

    jobs = {
        "two plain passes": partial(plain, state, t, FORWARD, source),
        "guided evaluation": partial(fast, state, t, FORWARD, source),
        "training": partial(train, predictor),
        "diffusers' DiT, sampling": torch.no_grad()(partial(dit.eval(), state, rows + 500, rows)),
        "diffusers' DiT, training": train_dit,
    }
    with patch.dict(os.environ, {SWITCH: "0"}):
        exact = PathPredictor(predictor, GUIDANCE, steps=20)(state, t, FORWARD, source)
        error = (exact - jobs["two plain passes"]()).abs().max().item()
    work = {name: operations(job) for name, job in jobs.items()}
    compiled = copy.deepcopy(predictor)
    compile_blocks(compiled)
    jobs["training, compiled"], work["training, compiled"] = partial(train, compiled), work["training"]
    print(f"The first compiled step took {timed(jobs['training, compiled']):.0f} s.")

    # As in a run of `bibridge train`. diffusers' DiT gains by it too.
    with keeping_all_freed_memory():
        seconds, products = take_turns(jobs, options.rounds)
    shares = {name: work[name] / seconds[name] / products[name] for name in jobs}
    slowest, usual, fastest = np.percentile(list(products.values()), [0, 50, 100]) / 1e9
    print(f"{torch.get_num_threads()} threads, {dtype}, batch {batch}, medians of {options.rounds} rounds")
    print(f"Matrix products: {usual:.0f} GFLOP/s ({slowest:.0f} to {fastest:.0f})")
    for name, share in shares.items():
        taken = np.median(seconds[name])
        print(
            f"{name:26} {taken:6.3f} s {work[name] / taken / 1e9:4.0f} GFLOP/s "
            f"{np.median(share):5.1%} ({share.min():.0%} to {share.max():.0%})"
        )
    gain = np.median(seconds["two plain passes"] / seconds["guided evaluation"])
    print(
        f"A guided evaluation is {gain:.3f} times as fast (bar 1.15), and differs by {error:.1e} (bar 1e-5)."
    )
    sampling, training = (np.median(shares[name]) for name in ("guided evaluation", "training, compiled"))
    too_slow = dtype == torch.bfloat16 and (sampling < 0.9 or training < 0.8)
    return int(gain < 1.15 or error > 1e-5 or too_slow)


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())
