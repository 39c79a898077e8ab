"""bibridge beside CoSpar and moscot, each in its own environment, on the same held-out cells.

LARRY (Weinreb et al. 2020) in 50 components, day 2 to day 4. Each method gets the same file: all cells, their
types, and the barcodes of the 117 clones that have cells on both days. It is scored on the 301 day-2 cells of
other clones, against what those clones became in the full experiment. The bar is a Brier score of 0.355.

    python -m venv cospar-env && cospar-env/bin/pip install cospar "pynndescent<0.6"
    python -m venv moscot-env && moscot-env/bin/pip install moscot
    python benchmarks/cell_peers.py --cospar cospar-env/bin/python --moscot moscot-env/bin/python
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

from bibridge.evaluation.bootstrap import bootstrap_groups

RUNNERS, BAR = Path(__file__).resolve().parent / "peers", 0.355
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


def few_clones_and_answers(adata: anndata.AnnData) -> tuple[anndata.AnnData, pd.DataFrame]:
    """The cells with only the barcodes that link the days, and the fate shares of the other day-2 cells' clones."""
    obs = adata.obs[["day", "clone", "cell_type"]].copy()
    linking = obs.groupby("clone", observed=True).day.transform("nunique") == 2
    obs["clone"] = obs.clone.where(linking).cat.remove_unused_categories()
    counts = adata.obsm["clone_fates_day4"]
    counts = counts[(obs.day == 2) & ~linking & (counts.sum(axis=1) > 0)]
    cells = anndata.AnnData(obs=obs, obsm={"X_pca": adata.obsm["X_pca"]})
    return cells, counts.div(counts.sum(axis=1), axis=0)


def measure(name: str, python: str, runner: str, given: str, folder: Path, *settings: str) -> dict:
    """CPU time and peak memory of the whole process, imports included. A finished run is not repeated."""
    record = folder / f"{name}.json"
    if not record.exists():
        command = [Path(python).absolute(), RUNNERS / runner, f"{given}.h5ad", f"{name}.csv", *settings]
        process = subprocess.Popen(command, cwd=folder, env=os.environ | ONE_THREAD)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{name} failed.")
        seconds, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
        record.write_text(json.dumps({"CPU seconds": round(seconds), "Peak GiB": round(gigabytes, 1)}))
    return json.loads(record.read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/cell-peers"), help="Keeps the predictions.")
    parser.add_argument("--cospar", metavar="PYTHON")
    parser.add_argument("--moscot", metavar="PYTHON")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="For bibridge.")
    arguments = parser.parse_args()

    (folder := arguments.work).mkdir(parents=True, exist_ok=True)
    adata = anndata.read_h5ad(arguments.cells / "larry_50pc_9404.h5ad")
    cells, answers = few_clones_and_answers(adata)
    cells.write_h5ad(folder / "clones.h5ad")
    del cells.obs["clone"]
    cells.write_h5ad(folder / "no-clones.h5ad")
    clones = adata.obs.clone_index[answers.index].to_numpy()
    runs = {
        "cospar": (arguments.cospar, "run_cospar.py", "clones", folder),
        "moscot": (arguments.moscot, "run_moscot.py", "no-clones", folder),
        "bibridge": (sys.executable, "run_bibridge.py", "clones", folder, *arguments.set),
        "bibridge-no-clones": (sys.executable, "run_bibridge.py", "no-clones", folder, *arguments.set),
    }
    table, briers = [], {}
    for name, run in runs.items():
        if run[0] is None:
            continue
        cost = measure(name, *run)
        fates = pd.read_csv(folder / f"{name}.csv", index_col=0).rename(index=str)
        predicted = fates.loc[answers.index].reindex(columns=answers.columns, fill_value=0.0)
        score = bootstrap_groups(np.square(predicted - answers).sum(axis=1).to_numpy(), clones)
        briers[name] = score.value
        brier = "{:.3f} [{:.3f}, {:.3f}]".format(score.value, *score.interval)
        table.append({"Method": name, "Brier": brier, "Fates named": int((fates.max() > 0).sum()), **cost})
    print(f"{len(answers)} cells, {answers.shape[1]} fates. 95% intervals over clones.")
    print(pd.DataFrame(table).to_string(index=False))
    return int(briers["bibridge"] > BAR)


if __name__ == "__main__":
    sys.exit(main())
