"""Whether variations of cells and of a table's rows go further as the strength grows, and stay like real ones.

    python benchmarks/row_variations.py [--cells FOLDER]

Three tenths of the target's rows are held out. Half of those are varied, and the variations are compared with the other
half. The bars: the distance rises at every strength, and no variations are told from real rows at an AUROC above 0.70.
Data: Weinreb et al. 2020 and Chen et al. 2019.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import anndata
import numpy as np
from quality import table
from scipy.spatial.distance import pdist

import bibridge
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.tasks.cells.scoring.population_scores import told_apart

STRENGTHS, HELD_OUT, BAR = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0), 0.3, 0.70


def measure(
    vary: Callable[[np.ndarray, float], np.ndarray], held_out: np.ndarray, training: np.ndarray
) -> bool:
    """Distances are shares of that between two real rows."""
    half = len(held_out) // 2
    sources, real = np.split(np.random.default_rng(0).permutation(held_out)[: 2 * half], 2)
    found = {}
    for strength in STRENGTHS:
        made = vary(sources, strength)
        found[str(strength)] = {
            "distance": np.linalg.norm(made - sources, axis=1).mean() / pdist(sources).mean(),
            "spread": pdist(made).mean() / pdist(sources).mean(),
            "told apart": told_apart(made, real, training).value,
        }
    print(table(found, "Strength"), flush=True)
    distances, apart = ([row[key] for row in found.values()] for key in ("distance", "told apart"))
    return bool((np.diff(distances) > 0).all() and max(apart) <= BAR)


def cells(**budget) -> bool:
    adata = anndata.read_h5ad(arguments.cells / "larry_50pc_9404.h5ad")
    late = (adata.obs.day == 4).to_numpy()
    out = late & (np.random.default_rng(0).random(adata.n_obs) < HELD_OUT)
    pipe = bibridge.train(adata[~out].copy(), arguments.work / "cells", rep="X_pca", **budget)

    def vary(rows: np.ndarray, strength: float) -> np.ndarray:
        given = anndata.AnnData(obs={"day": [4] * len(rows)}, obsm={"X_pca": rows})
        return pipe.vary(given, strength=strength, count=1)[0]

    return measure(vary, adata.obsm["X_pca"][out], adata.obsm["X_pca"][late & ~out])


def rows_of_a_table(**budget) -> bool:
    pairs = np.load(arguments.cells / "snareseq_rna_atac.npz")
    atac, rna = pairs["atac"], pairs["rna"]
    out = np.random.default_rng(0).random(len(rna)) < HELD_OUT
    pipe = bibridge.train(source=atac[~out], target=rna[~out], out=arguments.work / "table", **budget)
    return measure(lambda rows, strength: pipe.vary(rows, strength=strength, count=1)[0], rna[out], rna[~out])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/row-variations"))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    keep_freed_memory()
    met = [part(steps=arguments.steps, set=arguments.set) for part in (cells, rows_of_a_table)]
    sys.exit(not all(met))
