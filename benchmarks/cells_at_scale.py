"""Peak memory of preparing a generated sparse matrix of LARRY's size, and the time to predict its fates.

    python benchmarks/cells_at_scale.py [--scale 0.25 1] [--no-barcodes] [--train-only] [--protocol paper]

The bars: under 4 GB, no more time for each cell at the largest scale than at the smallest, and under two minutes
for the fates of the 28,249 cells of day 2. Without barcodes, all three days are learned. Times are CPU seconds.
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
LIMIT_GB, LIMIT_SECONDS = 4, 120


def generate(path: Path, scale: float, has_barcodes: bool) -> str:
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
    obs = obs if has_barcodes else obs.drop(columns="clone")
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


def prepare(path: Path, settings: dict[str, str]) -> tuple[float, float]:
    """Seconds, and the peak of the whole process in GB. Sampling costs the same however long it trains."""
    import bibridge
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()

    start = time.process_time()
    bibridge.train(path, path.with_name("model"), steps=100, label_key="cell_type", set=settings)
    return time.process_time() - start, peak_gb()


def predict(path: Path) -> tuple[int, float, float]:
    """Cells, seconds from the file to the probabilities, and the peak in GB."""
    import bibridge
    from bibridge.runtime.allocator import keep_freed_memory

    keep_freed_memory()

    start = time.process_time()
    fates = bibridge.Pipeline.from_pretrained(path.with_name("model")).fates(path, from_time=2)
    return len(fates.dropna()), time.process_time() - start, peak_gb()


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, nargs="+", default=[1.0], help="shares of LARRY's cells")
    parser.add_argument("--protocol", choices=["clean", "paper"], default="clean")
    parser.add_argument("--no-barcodes", action="store_true")
    parser.add_argument("--train-only", action="store_true")
    options = parser.parse_args()
    settings = {"cells.protocol": options.protocol}
    settings |= {"cells.times": "all"} if options.no_barcodes else {}
    missed, rates = False, []
    for scale in sorted(options.scale):
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as folder, fresh:
            path = Path(folder) / "cells.h5ad"
            print(fresh.submit(generate, path, scale, not options.no_barcodes).result(), flush=True)
            seconds, peak = fresh.submit(prepare, path, settings).result()
            print(f"prepare and 100 steps: {seconds:.1f} s, peak {peak:.2f} GB (bar {LIMIT_GB})", flush=True)
            missed, rates = missed or peak >= LIMIT_GB, [*rates, seconds / scale]
            if not options.train_only:
                cells, seconds, peak = fresh.submit(predict, path).result()
                print(f"fates of {cells:,} cells: {seconds:.1f} s (bar {LIMIT_SECONDS}), peak {peak:.2f} GB")
                missed |= seconds >= LIMIT_SECONDS
    sys.exit(missed or rates[-1] > rates[0])


if __name__ == "__main__":
    main()
