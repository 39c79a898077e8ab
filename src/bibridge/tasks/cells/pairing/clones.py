"""Which cells belong to which clones, from a column of ids or a cells x clones matrix."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bibridge.data.matrices import row_blocks
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.table.frames import is_frame
from bibridge.modalities.table.ids import as_texts
from bibridge.modalities.table.numeric_table import unknown_key
from bibridge.runtime.errors import BibridgeError, some_of, warn

_NO_CLONE = re.compile(
    r"|nan?|n/a|<na>|none|null|-|-[0-9.]+|unassigned|unknown|no[ _-]?(clone|barcode)", re.IGNORECASE
)
_MOST_PLACEHOLDERS, _PLACEHOLDER_GAP = 3, 5
_SMALLEST_PLACEHOLDER, _SMALLEST_PLACEHOLDER_SHARE = 20, 0.02


class Clones(NamedTuple):
    members: sparse.csr_array
    """(cells, clones) of 0 and 1. A cell may be in several clones, or in none."""
    names: list[str]


def read_clones(adata: Any, key: str, drop_giants: bool = False) -> Clones:
    if not key:
        return Clones(sparse.csr_array((adata.n_obs, 0), dtype=np.int32), [])
    if key in adata.obs:
        ids, names = read_categories(adata, key, "--clone-key", lambda text: bool(_NO_CLONE.fullmatch(text)))
        cells = np.flatnonzero(
            (ids >= 0) & ~np.isin(ids, _placeholders(ids, names, key) if drop_giants else [])
        )
        ones = np.ones(len(cells), np.int32)
        return Clones(sparse.csr_array((ones, (cells, ids[cells])), shape=(len(ids), len(names))), names)
    if key not in adata.obsm:
        raise unknown_key(
            "The cells have no obs column or obsm entry", key, [*adata.obs, *adata.obsm], "--clone-key"
        )
    stored = adata.obsm[key]
    refusal = BibridgeError(
        f"obsm[{key!r}] is not a cells x clones matrix, with a positive number where a cell has a barcode "
        "and 0 elsewhere. Give --clone-key such a matrix, or an obs column of clone ids."
    )
    if stored.ndim != 2 or stored.shape[1] < 2:
        raise refusal
    try:
        if sparse.issparse(stored):
            matrix = sparse.csr_array(stored)
        else:
            values = stored.to_numpy(np.float32, na_value=0) if is_frame(stored) else stored
            matrix = sparse.vstack([block for _, block in row_blocks(values, np.arange(len(values)))], "csr")
    except (TypeError, ValueError) as error:
        raise refusal from error
    if (matrix.data < 0).any():
        raise refusal
    names = as_texts(stored.columns if is_frame(stored) else range(stored.shape[1]))
    return Clones((matrix > 0).astype(np.int32), names)


def first_clones(members: sparse.csr_array) -> np.ndarray:
    """For each cell, the first of its clones, or -1 for none."""
    firsts = np.r_[members.indices, -1][members.indptr[:-1]]
    return np.where(np.diff(members.indptr) > 0, firsts, -1).astype(np.int64)


def _placeholders(ids: np.ndarray, names: list[str], key: str) -> list[int]:
    """The values that stand for "no clone". Sizes of real clones fall off gradually, and these tower over them."""
    sizes = np.bincount(ids[ids >= 0], minlength=len(names))
    largest = np.argsort(-sizes, kind="stable")
    smallest = max(_SMALLEST_PLACEHOLDER, _SMALLEST_PLACEHOLDER_SHARE * sizes.sum())
    for count in range(min(_MOST_PLACEHOLDERS, len(names) // 3), 0, -1):
        giants, runner_up = largest[:count], sizes[largest[count]]
        if sizes[giants[-1]] >= max(smallest, _PLACEHOLDER_GAP * runner_up):
            warn(
                f"{sizes[giants].sum():,} cells have {some_of(names[n] for n in giants)} in obs[{key!r}], where "
                f"the next largest clone has {runner_up:,}, so they are taken to have no clone. "
                "If they are real relatives, add --set cells.giant_clones=keep"
            )
            return giants.tolist()
    return []
