"""Which cells belong to which clones, from a column of ids or a cells x clones matrix."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bibridge.data.matrices import row_blocks
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.table.frames import is_frame
from bibridge.modalities.table.numeric_table import unknown_key
from bibridge.modalities.table.sheet import as_texts
from bibridge.runtime.errors import BibridgeError

_NO_CLONE = re.compile(
    r"|nan?|n/a|<na>|none|null|-|-[0-9.]+|unassigned|unknown|no[ _-]?(clone|barcode)", re.IGNORECASE
)


class Clones(NamedTuple):
    members: sparse.csr_array
    """(cells, clones) of 0 and 1. A cell may be in several clones, or in none."""
    names: list[str]


def read_clones(adata: Any, key: str) -> Clones:
    if key in adata.obs:
        ids, names = read_categories(adata, key, "--clone-key", lambda text: bool(_NO_CLONE.fullmatch(text)))
        cells = np.flatnonzero(ids >= 0)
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
