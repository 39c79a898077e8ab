"""The cells of each time, the clones that link the times, and which of both are held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bibridge.data.holding_out import count_splits, draw_splits, split_ranks
from bibridge.data.matrices import digest
from bibridge.data.sources import SPLITS
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import rows_of
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.cells.pairing.clones import first_clones, read_clones
from bibridge.tasks.cells.pairing.fingerprints import cell_fingerprints, fingerprints


@dataclass(frozen=True)
class Lineages:
    names: list[str]
    """Of the clones that link times, by having cells at two or more."""
    families: np.ndarray
    """For each of those, a number that it shares with the clones that it overlaps, however indirectly."""
    splits: np.ndarray
    """For each of those, "train", "validation" or "test". A family is never divided."""
    rows: list[np.ndarray]
    """For each time, the obs rows of the cells that are used."""
    members: sparse.csr_array
    """(all of obs, linking clones)"""
    barcodes: sparse.csr_array
    """(all of obs, all clones)"""
    cell_splits: np.ndarray
    """For all of obs. It is empty for a cell that is not used."""
    barcoded_rows: np.ndarray
    """Of the times, with the clones that were seen at only one."""
    split_digest: str
    """Equal for two files whose common cells have the same splits."""
    names_test_cells: bool
    """Whether obs itself says which cells are for testing."""


def trace_lineages(adata: Any, settings: CellSettings, needs_clones: bool) -> Lineages:
    times, at_time = settings.observed_times, _rows_of_times(adata, settings)
    barcodes, names = read_clones(adata, settings.clone_key or "", settings.giant_clones == "drop")
    clones_of_cell = np.diff(barcodes.indptr)
    usable = clones_of_cell == 1 if settings.protocol == "paper" else clones_of_cell > 0
    barcoded = [rows[usable[rows]] for rows in at_time]
    linking = np.flatnonzero(np.sum([barcodes[rows].sum(0) > 0 for rows in barcoded], axis=0) > 1)
    if settings.clone_key and not len(linking):
        _report_no_links(adata, settings, barcoded, needs_clones)
    members = barcodes[:, linking]
    members.sort_indices()
    paired = [rows[np.diff(members.indptr)[rows] > 0] for rows in barcoded]
    for time, everyone, tagged, linked in zip(times, at_time, barcoded, paired, strict=True):
        of_clones = (
            f"; {len(tagged):,} with {'exactly one' if settings.protocol == 'paper' else 'a'} barcode; "
            f"{len(linked):,} of those in a clone that was seen at {'another time' if times[2:] else 'both times'}"
        )
        say(f"Cells with {settings.key} = {time}: {len(everyone):,}{of_clones * bool(len(linking))}.")

    named, linked, used = (
        _named_ranks(adata, settings),
        np.concatenate(paired),
        np.sort(np.concatenate(at_time)),
    )
    draws, form, first_copies = np.zeros(adata.n_obs), list[object](), np.arange(adata.n_obs)
    if by_values := settings.split_by == "values":
        used = used if settings.all_cells else np.sort(linked)
        draws[used], form = cell_fingerprints(adata, settings, used)
        # A cell of a linking clone stands for its copies, since its clone decides their split.
        ordered = np.r_[linked, np.setdiff1d(used, linked)]
        _, firsts, copies = np.unique(draws[ordered], return_index=True, return_inverse=True)
        first_copies[ordered] = ordered[firsts][copies]
        np.maximum.at(named, first_copies, named.copy())
        named = named[first_copies]
    cell_splits = np.full(adata.n_obs, "", np.array(SPLITS).dtype)
    families, splits = np.zeros(0, np.int64), cell_splits[:0]
    if len(linking):
        families, splits = _hold_out_clones(
            members[linked], first_copies[linked], _highest(members, named), settings
        )
        cell_splits[linked] = splits[first_clones(members[linked])]
        say(f"Clones in {settings.clone_key}: {len(linking):,} ({count_splits(splits)}).")
        if families.max() + 1 < len(linking):
            say(f"Clones that share cells stay in one split. They form {families.max() + 1:,} families.")
    if settings.all_cells and len(others := np.setdiff1d(np.concatenate(at_time), linked)):
        # Sisters stay together, so a cell with a barcode goes by its clone's name.
        clone_draws = fingerprints((name.encode(errors="replace") for name in names), settings.split_seed)
        own_draws = np.r_[clone_draws, draws] if by_values else None
        cell_splits[others] = _hold_out_others(others, barcodes, named, own_draws, settings)
        cell_splits[others] = cell_splits[first_copies[others]]
        say(
            f"{'Other cells' if len(linking) else 'Cells'}: {len(others):,} ({count_splits(cell_splits[others])})."
        )
    trained: list[object] = [
        names[clone] for clone, split in zip(linking, splits, strict=True) if split == "train"
    ]
    if not by_values:
        trained = trained or [*sorted(map(str, adata.obs_names[cell_splits == "train"]))]
    elif settings.all_cells:
        shares = settings.validation_share, settings.test_share, settings.split_seed
        trained += [*form, *shares, settings.clone_key, np.unique(named[named > 0]).tolist()]
    return Lineages(
        [names[clone] for clone in linking],
        families,
        splits,
        at_time if settings.all_cells else paired,
        members,
        barcodes,
        cell_splits,
        np.unique(np.concatenate(barcoded)),
        digest(trained),
        bool((named == SPLITS.index("test")).any()),
    )


def _rows_of_times(adata: Any, settings: CellSettings) -> list[np.ndarray]:
    times = settings.observed_times
    flags = ["--times"] * len(times) if settings.times else ["--from-time", "--to-time"]
    rows = [rows_of(adata, settings, *given) for given in zip(times, flags, strict=True)]
    if len(np.unique(np.concatenate(rows))) < sum(map(len, rows)):
        raise BibridgeError(
            f"Some of --times {', '.join(times)} are the same cells. Give each time once."
            if settings.times
            else f"--from-time {times[0]} and --to-time {times[1]} are the same cells. Give two times."
        )
    if timeless := int((read_categories(adata, settings.key, "--time-key").ids < 0).sum()):
        noun = "condition" if settings.condition_key else "time"
        warn(f"{timeless:,} cells have no {noun} in obs[{settings.key!r}], and are left out.")
    return rows


def _report_no_links(adata: Any, settings: CellSettings, barcoded: list[np.ndarray], needed: bool) -> None:
    times = settings.observed_times
    problem = (
        f"No clone in {settings.clone_key!r} has cells at {'two of' if times[2:] else 'both'} {' and '.join(times)} "
        f"({' and '.join(f'{len(rows):,}' for rows in barcoded)} cells have a barcode)."
    )
    if not needed:
        return warn(f"{problem} The clones are not used for pairing.")
    labels = read_categories(adata, settings.key, "--time-key").names
    raise BibridgeError(
        f"{problem} Check --clone-key, or choose other times from: {some_of(labels, 30)}. "
        "To train without clones, add --set cells.coupling=ot"
    )


def _named_ranks(adata: Any, settings: CellSettings) -> np.ndarray:
    """For each cell, the rank of the split that obs gives it."""
    key = settings.split_key
    if key == "split" and key not in adata.obs:
        key = next((column for column in adata.obs if str(column).casefold() == "split"), None)
    if not key:
        return np.zeros(adata.n_obs, np.int64)
    ids, names = read_categories(adata, key, "cells.split_key")
    cure = "Use those words, or ignore the column with --set cells.split_key=none"
    ranks = split_ranks([*names, ""], f"obs[{key!r}]", cure)[ids]
    if settings.clone_key:
        say(f"A clone is held out if obs[{key!r}] holds out any of its cells.")
    return ranks


def _highest(members: sparse.csr_array, named: np.ndarray) -> np.ndarray:
    """For each clone, the most held-out split that any of its cells is given, at any time."""
    ranks, (cells, clones) = np.zeros(members.shape[1], np.int64), members.nonzero()
    np.maximum.at(ranks, clones, named[cells])
    return ranks


def _hold_out_clones(
    members: sparse.csr_array, first_copies: np.ndarray, named: np.ndarray, settings: CellSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Only the cells that are used, and copies of them, can tie clones together, which keeps the families small."""
    cells, clones = members.nonzero()
    joined = sparse.csr_array((np.ones(len(cells)), (first_copies[cells], clones)))
    count, families = connected_components(joined.T @ joined, directed=False)
    ranks = np.zeros(count, np.int64)
    np.maximum.at(ranks, families, named)
    # Holding out a family with most of the cells would leave little to learn from.
    cells = np.bincount(families[first_clones(members)], minlength=count)
    pinned = 2 * cells > cells.sum() if settings.protocol == "clean" else None
    return families, draw_splits(ranks, settings, pinned)[families]


def _hold_out_others(
    rows: np.ndarray,
    barcodes: sparse.csr_array,
    named: np.ndarray,
    draws: np.ndarray | None,
    settings: CellSettings,
) -> np.ndarray:
    """The splits of cells that no clone links to another time. `draws` has one for each clone, and then each cell."""
    clones = first_clones(barcodes[rows])
    units, of_cell = np.unique(np.where(clones < 0, barcodes.shape[1] + rows, clones), return_inverse=True)
    ranks = np.r_[_highest(barcodes, named), named][units]
    np.maximum.at(ranks, of_cell, named[rows])
    given = {f"{split}_share": 0.0 for rank, split in enumerate(SPLITS) if rank and (named == rank).any()}
    settings = settings.model_copy(update=given)
    if draws is None:
        return draw_splits(ranks, settings)[of_cell]
    drawn = np.digitize(
        draws[units], [1 - settings.test_share - settings.validation_share, 1 - settings.test_share]
    )
    return np.array(SPLITS)[np.where(ranks > 0, ranks, drawn)][of_cell]
