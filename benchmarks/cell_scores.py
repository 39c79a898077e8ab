"""The default recipe on real cells: times that are left out, and few clones.

    python benchmarks/cell_scores.py [inner-times few-clones] [--set KEY=VALUE]

docs/results.md defines the scores. Models are kept in --work, so a second run only samples.
Data: Semrau et al. 2017, Moon et al. 2019 and Weinreb et al. 2020.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import anndata
import numpy as np
import ot
from cell_peers import few_clones_and_answers
from scipy.spatial.distance import cdist, pdist

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

CELLS_COMPARED = 3000


class Figure(NamedTuple):
    name: str
    value: float
    at_least: float = -np.inf
    at_most: float = np.inf

    @property
    def missed(self) -> bool:
        return not bool(self.at_least <= self.value <= self.at_most)


class Run(argparse.Namespace):
    def read(self, name: str) -> anndata.AnnData:
        return anndata.read_h5ad(self.cells / f"{name}.h5ad")

    def train(self, adata: anndata.AnnData, name: str, **keys) -> bibridge.Pipeline:
        began = time.process_time()
        pipe = bibridge.train(adata, self.work / name, steps=self.steps, set=self.set, seed=self.seed, **keys)
        print(f"{name}: trained in {time.process_time() - began:.0f} CPU seconds")
        return pipe


def energy_distance(made: np.ndarray, real: np.ndarray) -> float:
    made, real = (np.random.default_rng(0).permutation(cells)[:CELLS_COMPARED] for cells in (made, real))
    return 2 * cdist(made, real).mean() - pdist(made).mean() - pdist(real).mean()


def inner_times(run: Run) -> Iterator[Figure]:
    """Counts are compared as log1p, which is also where their straight lines run."""
    for name, key, rep in (("semrau_ra_41genes", "hour", None), ("eb_moon_100pc", "day", "X_pca")):
        adata, scores = run.read(name), []
        values = adata.obsm[rep] if rep else np.log1p(adata.to_df().to_numpy(float))
        own = adata.obs[key].to_numpy(float)
        times = np.unique(own)
        for before, left_out, after in zip(times, times[1:], times[2:], strict=False):
            pipe = run.train(
                adata[own != left_out].copy(), f"{name}-without-{left_out:g}", time_key=key, rep=rep
            )
            made = pipe.translate(adata, from_time=before, to_time=left_out, counts=not rep, count=4)
            made = made.reshape(-1, values.shape[1])
            x0, x1, real = (values[own == each] for each in (before, after, left_out))
            plan = ot.emd([], [], ot.dist(x0.astype(float), x1.astype(float))).ravel()
            starts, ends = np.divmod(
                np.random.default_rng(0).choice(plan.size, len(made), p=plan / plan.sum()), len(x1)
            )
            lines = x0[starts] + (left_out - before) / (after - before) * (x1[ends] - x0[starts])
            scores.append(
                [energy_distance(cells, real) for cells in (made if rep else np.log1p(made), lines)]
            )
            yield Figure(f"{key} {left_out:g}, where straight lines score {scores[-1][1]:.3f}", scores[-1][0])
        ours, lines = np.mean(scores, 0)
        yield Figure(f"{name}: straight lines", lines)
        yield Figure(f"{name}: bibridge", ours, at_most=lines)


def few_clones(run: Run) -> Iterator[Figure]:
    adata, answers = few_clones_and_answers(run.read("larry_50pc_9404"))
    pipe = run.train(adata, "few-clones", rep="X_pca")
    fates = pipe.fates(adata[answers.index])
    errors = fates.reindex(columns=answers.columns, fill_value=0.0) - answers
    yield Figure("Few-clone Brier score", np.square(errors).sum(axis=1).mean(), at_most=0.355)
    yield Figure("Fates named", fates.shape[1], at_least=adata.obs.cell_type[adata.obs.day == 4].nunique())
    own = bibridge.evaluate(adata, model=pipe)["results"][0]["scores"]
    yield Figure("Told apart", own["told_apart"]["value"], at_most=0.70)
    yield Figure("Copying", own["copying"]["value"], at_most=0.55)


def main(about: str, jobs: list[Callable[[Run], Iterator[Figure]]]) -> None:
    parts = {job.__name__.replace("_", "-"): job for job in jobs}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--cells", type=Path, default=Path("../shared/data/cells"))
    parser.add_argument("--work", type=Path, default=Path("runs/cell-scores"))
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--peer", type=float, metavar="SECONDS", help="train a peer this long, where there is one"
    )
    run, missed = parser.parse_args(namespace=Run()), False
    keep_freed_memory()
    for figure in (figure for part in run.parts for figure in parts[part](run)):
        print(f"{figure.name}: {figure.value:.3f}" + " MISSES ITS BAR" * figure.missed, flush=True)
        missed |= figure.missed
    sys.exit(missed)


if __name__ == "__main__":
    main(__doc__, [inner_times, few_clones])
