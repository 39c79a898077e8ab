"""Fates in the slots where scanpy and CellRank look for them."""

from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.colors import is_color_like, to_hex
from scipy import sparse
from torch import Tensor

from bibridge.evaluation.similarity import nearest_rows
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.table.ids import as_texts
from bibridge.runtime.errors import import_extra
from bibridge.tasks.cells.fates.slots import Slots

_NEIGHBOURS, _MOST_ANCHORS = 10, 8_000
_SAMPLES_PLACED, _FEWEST_SAMPLES_PLACED = 400_000, 8


def fate_colours(adata: Any, codec: CellCodec, count: int) -> np.ndarray:
    """For the types of `codec`: those that scanpy has given the user's labels, or else ours."""
    return np.array(scanpy_colours(adata, codec.label_key, codec.label_names) or own_colours(count))


def scanpy_colours(adata: Any, key: str | None, names: list[str]) -> list[str]:
    """Empty unless every name has one."""
    kept = adata.uns.get(f"{key}_colors")
    if key not in adata.obs or not hasattr(adata.obs[key], "cat") or np.ndim(kept) != 1:
        return []
    own = dict(zip(as_texts(np.asarray(adata.obs[key].cat.categories)), kept, strict=False))
    is_whole = all(name in own and is_color_like(own[name]) for name in names)
    return [to_hex(own[name]) for name in names] if is_whole else []


def own_colours(count: int) -> list[str]:
    """Without grey, which marks no fate."""
    pairs = [colour for colour in matplotlib.color_sequences["tab20"] if len(set(colour)) > 1]
    colours = [*pairs[::2], *pairs[1::2], *matplotlib.color_sequences["tab20b"]]
    return [to_hex(colours[number % len(colours)]) for number in range(count)]


class Transitions:
    """Where sampled cells land among the real cells of their time, as a Markov chain over all cells."""

    def __init__(self, sources: np.ndarray, targets: np.ndarray, target_endpoints: np.ndarray) -> None:
        """`sources` and `targets` are rows of obs. Large data is thinned, so that this costs less than sampling."""
        kept = _some(len(targets))
        self._sources, self._anchors, self._places = (
            sources,
            targets[kept],
            torch.from_numpy(target_endpoints[kept]),
        )
        self._samples = max(_FEWEST_SAMPLES_PLACED, _SAMPLES_PLACED // len(sources))
        self._landings: list[np.ndarray] = []

    def note(self, samples: Tensor) -> None:
        """(some sources, count, width), in the order of the sources."""
        if len(self._anchors):
            samples, places = samples[:, : self._samples].float(), self._places.to(samples.device)
            nearest = [
                torch.addmm(places.square().sum(1), some, places.T, alpha=-2).min(1).indices
                for some in samples.flatten(0, 1).split(512)
            ]
            self._landings.append(self._anchors[torch.cat(nearest).cpu().numpy()].reshape(len(samples), -1))

    def matrix(self, cells: int, targets: np.ndarray, endpoints: np.ndarray, others: sparse.csr_array) -> Any:
        """(cells, cells), with rows that add up to 1. The cells that have arrived move among their neighbours."""
        chain = _evenly(cells, self._sources, np.concatenate(self._landings))
        chain = chain + among_nearest(cells, targets, endpoints, self._anchors, self._places.numpy()) + others
        return sparse.csr_matrix(chain + sparse.diags_array((chain.sum(1) == 0).astype(float)))


def among_nearest(
    cells: int, rows: np.ndarray, endpoints: np.ndarray, to_rows: np.ndarray, to_endpoints: np.ndarray
) -> sparse.csr_array:
    """(cells, cells): each of `rows` is shared out among its nearest of `to_rows`."""
    if not len(rows):
        return sparse.csr_array((cells, cells))
    kept = _some(len(to_rows))
    nearest = nearest_rows(endpoints, to_endpoints[kept], min(_NEIGHBOURS, len(kept)))
    return _evenly(cells, rows, to_rows[kept][nearest])


def cellrank_slots(
    lineages: np.ndarray,
    names: list[str],
    colours: np.ndarray,
    targets: np.ndarray,
    chain: Any,
    reverse: bool,
) -> Slots:
    """CellRank reads the names of its lineages from the categories of its terminal or initial states."""
    way, states = ("bwd", "init_states_fwd") if reverse else ("fwd", "term_states_fwd")
    types = np.full(len(lineages), -1)
    types[targets] = lineages[targets].argmax(1)
    slots = {
        ("obsm", f"lineages_{way}"): lineages,
        ("obs", states): import_extra("pandas", "cells").Categorical.from_codes(types, names),
        ("uns", f"{states}_colors"): colours,
    }
    return slots if chain is None else slots | {("obsp", f"T_{way}"): chain}


def _evenly(cells: int, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
    """`columns` is (rows, count), and repeats add up."""
    count = columns.shape[1]
    return sparse.csr_array(
        (np.full(columns.size, 1 / count), (rows.repeat(count), columns.ravel())), (cells, cells)
    )


def _some(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_ANCHORS])
