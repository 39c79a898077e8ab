"""Time to a validation score without barcodes: the default recipe against torchcfm's OT flow matching.

    pip install --no-deps torchcfm
    python benchmarks/cell_flow_peer.py

Both learn CITE (Burkhardt et al. 2022) from day 2 to day 4, on the same four fifths of the cells. The score is how well
cells generated from the other fifth are told from its real ones. The peer is torchcfm's own MLP and exact OT batches,
on centred and scaled cells, and is scored ten times as it trains. bibridge then trains for more and more steps,
until it scores as well as the peer ever did. Its time includes preparing the pairs and saving the model.
Times are those of the CPU, on one thread. The bar: bibridge needs half of the time that the peer took to get there.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import sklearn.ensemble  # noqa: F401  Imports are not timed.
import torch
import torch.nn.functional as F
from cell_scores import half_energy_distance
from quality import table
from torchcfm import ExactOptimalTransportConditionalFlowMatcher
from torchcfm.models import MLP

import bibridge
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.tasks.cells.scoring.population_scores import told_apart

EARLY, LATE, BATCH, SIGMA, EULER_STEPS, CHECKS = 2, 4, 256, 0.1, 50, 10

Translate = Callable[[np.ndarray], np.ndarray]


def peer(
    x0: np.ndarray, x1: np.ndarray, seconds: float, width: int, rate: float
) -> Iterator[tuple[float, int, Translate]]:
    """The seconds and steps so far, and the flow as it then is."""
    torch.manual_seed(0)
    mean, scale = np.r_[x0, x1].mean(0), np.r_[x0, x1].var(0).mean() ** 0.5
    sides = [torch.from_numpy((cells - mean) / scale) for cells in (x0, x1)]
    net, matcher = (
        MLP(x0.shape[1], w=width, time_varying=True),
        ExactOptimalTransportConditionalFlowMatcher(SIGMA),
    )
    optimiser, spent, steps = torch.optim.Adam(net.parameters(), rate, fused=True), 0.0, 0

    @torch.no_grad()
    def translate(cells: np.ndarray) -> np.ndarray:
        state = torch.from_numpy((cells - mean) / scale)
        for step in range(EULER_STEPS):
            state = state + net(F.pad(state, (0, 1), value=(step + 0.5) / EULER_STEPS)) / EULER_STEPS
        return state.numpy() * scale + mean

    for _ in range(CHECKS):
        began = time.process_time()
        while time.process_time() - began < seconds / CHECKS:
            batch = [cells[torch.randint(len(cells), (BATCH,))] for cells in sides]
            t, state, velocity = matcher.sample_location_and_conditional_flow(*batch)
            optimiser.zero_grad()
            F.mse_loss(net(torch.cat([state, t[:, None]], 1)), velocity).backward()
            optimiser.step()
            steps += 1
        spent += time.process_time() - began
        yield spent, steps, translate


def by_bibridge(pipe: bibridge.Pipeline, cells: np.ndarray) -> np.ndarray:
    return pipe.translate(anndata.AnnData(obs={"day": [EARLY] * len(cells)}, obsm={"X_pca": cells}))[:, 0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--seconds", type=float, default=60, help="the peer's")
    parser.add_argument("--width", type=int, default=256, help="the peer's")
    parser.add_argument("--rate", type=float, default=1e-3, help="the peer's learning rate")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for bibridge")
    options = parser.parse_args()

    torch.set_num_threads(1)
    np.random.seed(0)
    adata = anndata.read_h5ad(options.cells / "cite_hspc_50pc.h5ad")
    adata = adata[adata.obs.day.isin([EARLY, LATE])].copy()
    held_out, cells = (
        np.random.default_rng(0).random(adata.n_obs) < 0.2,
        adata.obsm["X_pca"].astype(np.float32),
    )
    x0, x1, sources, real = (
        cells[part & (adata.obs.day == day)] for part in (~held_out, held_out) for day in (EARLY, LATE)
    )
    sources, real = (each[: min(len(sources), len(real))] for each in (sources, real))

    def scores(seconds: float, steps: int, translate: Translate) -> dict[str, float]:
        made = translate(sources)
        apart, energy = told_apart(made, real, x1).value, half_energy_distance(made, real)
        return {"seconds": seconds, "steps": steps, "told apart": apart, "energy distance": energy}

    runs = peer(x0, x1, options.seconds, options.width, options.rate)
    found = {f"torchcfm, check {number}": scores(*run) for number, run in enumerate(runs, 1)}
    best = min(found.values(), key=lambda row: row["told apart"])
    for steps in (100, 200, 400, 800, 1600, 3200):
        with tempfile.TemporaryDirectory() as out:
            began = time.process_time()
            pipe = bibridge.train(
                adata[~held_out].copy(), out, rep="X_pca", steps=steps, set=options.set, device="cpu"
            )
            ours = scores(time.process_time() - began, steps, partial(by_bibridge, pipe))
        found[f"bibridge, {steps} steps"] = ours
        if reached := ours["told apart"] <= best["told apart"]:
            break
    print(table(found, "Model"))
    ratio = best["seconds"] / ours["seconds"] if reached else 0.0
    print(f"bibridge reaches the peer's best score {ratio:.1f} times as fast (bar 2).")
    return int(ratio < 2)


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())
