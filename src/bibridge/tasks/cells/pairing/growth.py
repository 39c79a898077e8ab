"""How fast each cell multiplies, from a column of obs or from the sizes of clones."""

from typing import Any

import numpy as np

from bibridge.evaluation.similarity import nearest_rows
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import clock
from bibridge.modalities.table.numeric_table import unknown_key
from bibridge.runtime.errors import BibridgeError, import_extra, some_of
from bibridge.tasks.cells.pairing.lineages import Lineages

_NEIGHBOURS, _MOST_BARCODED = 50, 5000


def read_growth(
    adata: Any, settings: CellSettings, lineages: Lineages, place: int, endpoints: np.ndarray
) -> np.ndarray | None:
    """For the cells of the time at `place`. Those of the last time have no descendants."""
    key, rows = settings.growth, lineages.rows[place]
    if not key or place + 1 == len(lineages.rows):
        return None
    if key == "clones":
        return _from_clone_sizes(settings, lineages, place, endpoints)
    if key not in adata.obs:
        raise unknown_key("The cells have no obs column", key, [*map(str, adata.obs), "clones"], "--growth")
    column = adata.obs[key].iloc[rows].astype(object)
    rates = (
        import_extra("pandas", "cells").to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    )
    if len(wrong := rows[~(np.isfinite(rates) & (rates >= 0))]):
        raise BibridgeError(
            f"obs[{key!r}] (--growth) is missing, negative or no number for {len(wrong):,} cells "
            f"({some_of(adata.obs_names[wrong])}). Give each cell's number of descendants in a unit of time, "
            "where 1 is no growth. For a rate of birth less death, give its exponential."
        )
    return rates


def _from_clone_sizes(
    settings: CellSettings, lineages: Lineages, place: int, endpoints: np.ndarray
) -> np.ndarray:
    """A clone's cells at the next time for each of its cells now, averaged over the nearest barcoded cells."""
    times, barcodes = settings.observed_times, lineages.barcodes
    now, later = (rows[lineages.cell_splits[rows] == "train"] for rows in lineages.rows[place : place + 2])
    ratios = barcodes[later].sum(0) / barcodes[now].sum(0).clip(min=1)
    known = np.random.default_rng(0).permutation(now[np.diff(barcodes.indptr)[now] > 0])[:_MOST_BARCODED]
    offspring = barcodes[known] @ ratios / barcodes[known].sum(1)
    if not offspring.any():
        raise BibridgeError(
            f"--growth clones needs training clones with cells at both {times[place]} and {times[place + 1]}. "
            "Check --clone-key, or give --growth a column of obs."
        )
    count = min(_NEIGHBOURS, max(1, len(known) // 4))
    neighbours = nearest_rows(endpoints, endpoints[np.searchsorted(lineages.rows[place], known)], count)
    # One average neighbour more keeps a region of lost clones from having no descendants at all.
    expected = (offspring[neighbours].sum(1) + offspring.mean()) / (count + 1)
    numbers = clock(times)
    return expected ** (1 if numbers is None else 1 / abs(numbers[place + 1] - numbers[place]))
