"""Peak memory and time of preparing cells from a generated sparse matrix of LARRY's size.

    python benchmarks/prepare_memory.py [--scale 0.1] [--protocol paper]

The matrix is written by one process and prepared by another, so that making it is not counted.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

GENES, NONZEROS_PER_CELL, CLONES = 25_289, 1_352, 5_864
CELLS_AND_BARCODED = {2: (28_249, 4_638), 4: (48_498, 14_985), 6: (54_140, 29_679)}
CELL_TYPES = 11
LIMIT_GB = 6


def generate(path: Path, scale: float) -> str:
    import anndata
    import pandas as pd
    from scipy import sparse

    rng = np.random.default_rng(0)
    days, clones = [], []
    for day, (cells, barcoded) in CELLS_AND_BARCODED.items():
        days += [day] * round(cells * scale)
        clones += [*rng.integers(round(CLONES * scale), size=round(barcoded * scale))]
        clones += [-1] * (len(days) - len(clones))
    obs = pd.DataFrame({"day": days, "clone": clones}).sample(frac=1, random_state=0).rename(index=str)
    obs["cell_type"] = rng.integers(CELL_TYPES, size=len(obs))

    # As in real cells, a few genes are seen nearly always and most seldom, and cell types differ in which.
    rates = np.exp(rng.normal(0, 1.5, GENES) + rng.normal(0, 0.5, (CELL_TYPES, GENES))).astype(np.float32)
    indices = np.empty((len(obs), NONZEROS_PER_CELL), np.int32)
    for row, cell_type in enumerate(obs["cell_type"]):
        waits = rng.standard_exponential(GENES, np.float32) / rates[cell_type]
        indices[row] = np.sort(np.argpartition(waits, NONZEROS_PER_CELL)[:NONZEROS_PER_CELL])
    counts = rng.standard_exponential(indices.size, np.float32)
    np.ceil(counts, out=counts)
    starts = np.arange(len(obs) + 1, dtype=np.int32) * NONZEROS_PER_CELL
    matrix = sparse.csr_matrix((counts, indices.ravel(), starts), shape=(len(obs), GENES))
    anndata.AnnData(matrix, obs, pd.DataFrame(index=[f"gene{n}" for n in range(GENES)])).write_h5ad(path)
    return f"{len(obs):,} cells x {GENES:,} genes, {matrix.nnz:,} nonzeros"


def prepare(path: Path, protocol: str) -> tuple[float, float]:
    """Seconds, and the peak of the whole process in GB."""
    from bibridge.data.cells import prepare_cells
    from bibridge.recipe import Recipe

    start = time.perf_counter()
    prepare_cells(path, Recipe.model_validate({"cells": {"protocol": protocol}})).training_data()
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="the share of LARRY's cells to generate")
    parser.add_argument("--protocol", choices=["clean", "paper"], default="clean")
    options = parser.parse_args()
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = Path(folder) / "cells.h5ad"
        size = fresh.submit(generate, path, options.scale).result()
        seconds, peak = fresh.submit(prepare, path, options.protocol).result()
    print(f"{size}, {options.protocol} protocol: {seconds:.1f} s, peak {peak:.2f} GB (limit {LIMIT_GB})")
    sys.exit(peak >= LIMIT_GB)


if __name__ == "__main__":
    main()
