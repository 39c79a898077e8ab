"""The clones that link two times, their cells, and which of them are held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bibridge.data.holding_out import count_splits, draw_splits, split_ranks
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import rows_at_time
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.cells.clones import read_clones


@dataclass(frozen=True)
class Lineages:
    """Each tuple is (early, late)."""

    names: list[str]
    """Of the clones with cells at both times."""
    families: np.ndarray
    """For each clone, a number that it shares with the clones that it overlaps, however indirectly."""
    splits: np.ndarray
    """For each clone, "train", "validation" or "test". A family is never divided."""
    rows: tuple[np.ndarray, np.ndarray]
    """The obs rows of those clones' cells."""
    members: tuple[sparse.csr_array, sparse.csr_array]
    barcoded_rows: np.ndarray
    """Of both times, with the clones that were seen at only one."""


def trace_lineages(adata: Any, settings: CellSettings) -> Lineages:
    time_key, times = str(settings.time_key), (str(settings.from_time), str(settings.to_time))
    at_time = [
        rows_at_time(adata, time_key, *given)
        for given in zip(times, ("--from-time", "--to-time"), strict=True)
    ]
    if np.intersect1d(at_time[0], at_time[1]).size:
        raise BibridgeError(
            f"--from-time {times[0]} and --to-time {times[1]} are the same cells. Give two times."
        )
    members, names = read_clones(adata, str(settings.clone_key))
    clones_of_cell = np.diff(members.indptr)
    usable = clones_of_cell == 1 if settings.protocol == "paper" else clones_of_cell > 0
    barcoded = [rows[usable[rows]] for rows in at_time]
    linking = np.flatnonzero((members[barcoded[0]].sum(0) > 0) & (members[barcoded[1]].sum(0) > 0))
    if not len(linking):
        raise BibridgeError(
            f"No clone in {settings.clone_key!r} has cells at both {times[0]} and {times[1]} "
            f"({len(barcoded[0]):,} and {len(barcoded[1]):,} cells have a barcode). Check --clone-key, or "
            f"choose other times from: {some_of(read_categories(adata, time_key, '--time-key').names, 30)}."
        )
    members = members[:, linking]
    members.sort_indices()
    early, late = (rows[np.diff(members.indptr)[rows] > 0] for rows in barcoded)
    for time, everyone, tagged, paired in zip(times, at_time, barcoded, (early, late), strict=True):
        say(
            f"Cells with {time_key} = {time}: {len(everyone):,}; {len(tagged):,} with "
            f"{'exactly one' if settings.protocol == 'paper' else 'a'} barcode; "
            f"{len(paired):,} of those in a clone that was seen at both times."
        )
    families, splits = _hold_out(
        members[np.r_[early, late]], _named_ranks(adata, members, settings), settings
    )
    say(f"Clones in {settings.clone_key}: {len(linking):,} ({count_splits(splits)}).")
    if families.max() + 1 < len(linking):
        say(f"Clones that share cells stay in one split. They form {families.max() + 1:,} families.")
    return Lineages(
        [names[clone] for clone in linking],
        families,
        splits,
        (early, late),
        (members[early], members[late]),
        np.union1d(*barcoded),
    )


def _named_ranks(adata: Any, members: sparse.csr_array, settings: CellSettings) -> np.ndarray:
    """For each clone, the most held-out split that any of its cells is given, at any time."""
    key = settings.split_key
    if key == "split" and key not in adata.obs:
        key = next((column for column in adata.obs if str(column).casefold() == "split"), None)
    if not key:
        return np.zeros(members.shape[1], np.int64)
    ids, names = read_categories(adata, key, "cells.split_key")
    cure = "Use those words, or ignore the column with --set cells.split_key=none"
    ranks = split_ranks([*names, ""], f"obs[{key!r}]", cure)[ids]
    say(f"A clone is held out if obs[{key!r}] holds out any of its cells.")
    return members.multiply(ranks[:, None]).max(0).toarray().ravel()


def _hold_out(
    members: sparse.csr_array, named: np.ndarray, settings: CellSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Only the cells that are used can tie clones together, which keeps the families small."""
    count, families = connected_components(members.T @ members, directed=False)
    ranks = np.zeros(count, np.int64)
    np.maximum.at(ranks, families, named)
    # Holding out a family with most of the cells would leave little to learn from.
    cells = np.bincount(families[members.indices[members.indptr[:-1]]], minlength=count)
    pinned = 2 * cells > cells.sum() if settings.protocol == "clean" else None
    return families, draw_splits(ranks, settings, pinned)[families]
