"""Putting results into an AnnData without losing what it held under the same names."""

from typing import Any

import numpy as np
from scipy import sparse

from bibridge.data.matrices import as_csr, digest
from bibridge.runtime.errors import import_extra, some_of, warn

Slots = dict[tuple[str, str], Any]
"""Values by the part of an AnnData that holds them, and their key there."""

_RECORD = "bibridge_wrote"
# CellRank keeps more beside each of these, such as term_states_fwd_probs, which belongs with the earlier result.
_WITH_COMPANIONS = ("lineages_", "term_states_", "init_states_", "T_")


def store_slots(adata: Any, slots: Slots) -> None:
    """What bibridge wrote before, and nobody has changed since, is replaced. All else moves to another name."""
    ours, moved = set(np.ravel(adata.uns.get(_RECORD, [])).tolist()), []
    stems = tuple(f"{key}_" for _, key in slots if key.startswith(_WITH_COMPANIONS))
    for name in ("obs", "obsm", "obsp", "varm", "uns"):
        holder = getattr(adata, name)
        for key in [key for key in holder if (name, key) in slots or str(key).startswith(stems)]:
            if (mark := _mark(name, key, holder[key])) not in ours:
                spare = f"previous_{key}"
                while spare in holder:
                    spare = f"previous_{spare}"
                holder[spare] = holder[key]
                moved.append(f"{name}[{key!r}] is now {spare!r}")
            ours.discard(mark)
            del holder[key]
    if moved:
        warn(f"The cells had other results under the same names, which are kept: {some_of(moved, 30)}.")
    for (name, key), value in slots.items():
        getattr(adata, name)[key] = value
        ours.add(_mark(name, key, getattr(adata, name)[key]))
    adata.uns[_RECORD] = np.array(sorted(ours), object)


def _mark(holder: str, key: str, value: Any) -> str:
    """A digest that survives being written and read."""
    if sparse.issparse(value):
        return digest([holder, key, as_csr(value)])
    if isinstance(value, dict | list):
        return digest([holder, key, value])
    values, pandas = np.asarray(value), import_extra("pandas", "cells")
    if values.dtype.kind not in "biuf":
        return digest([holder, key, [None if pandas.isna(each) else str(each) for each in values.ravel()]])
    return digest([holder, key, np.ascontiguousarray(values)])
