"""Peak memory of preparing a generated sparse matrix of LARRY's size, and the time to predict its fates.

    python benchmarks/cells_at_scale.py [--scale 0.1] [--protocol paper]

The bars: under 6 GB, and under two minutes for the 28,249 cells of day 2.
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
LIMIT_GB, LIMIT_SECONDS = 6, 120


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
    """Seconds, and the peak of the whole process in GB. Sampling costs the same however long it trains."""
    import bibridge
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()

    start = time.perf_counter()
    bibridge.train(
        path, path.with_name("model"), steps=100, label_key="cell_type", set={"cells.protocol": protocol}
    )
    return time.perf_counter() - start, peak_gb()


def predict(path: Path) -> tuple[int, float, float]:
    """Cells, seconds from the file to the probabilities, and the peak in GB."""
    import bibridge
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()

    start = time.perf_counter()
    fates = bibridge.Pipeline.from_pretrained(path.with_name("model")).fates(path)
    return len(fates.dropna()), time.perf_counter() - start, peak_gb()


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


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
        cells, fate_seconds, fate_peak = fresh.submit(predict, path).result()
    print(f"{size}, {options.protocol} protocol")
    print(f"prepare and 100 steps: {seconds:.1f} s, peak {peak:.2f} GB (bar {LIMIT_GB})")
    print(f"fates of {cells:,} cells: {fate_seconds:.1f} s (bar {LIMIT_SECONDS}), peak {fate_peak:.2f} GB")
    sys.exit(peak >= LIMIT_GB or fate_seconds >= LIMIT_SECONDS)


if __name__ == "__main__":
    main()
