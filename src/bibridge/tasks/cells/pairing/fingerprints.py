"""Knowing a cell by its values, so that it keeps its split in a copy, a subset or another order of its file."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from bibridge.modalities.cell.expression import Expression, read_embedding, stand_in_for_x
from bibridge.modalities.cell.logs import Logs, unlogged
from bibridge.modalities.cell.settings import CellSettings


def cell_fingerprints(
    adata: Any, settings: CellSettings, rows: np.ndarray
) -> tuple[np.ndarray, list[object]]:
    """(rows,) uniform numbers for ascending `rows`, and what another file must share for its cells to keep them."""
    if settings.rep:
        values = read_embedding(adata, settings.rep, rows).values.astype(np.float32)
        return fingerprints((row.tobytes() for row in values), settings.split_seed), [values.shape[1]]
    layer = settings.layer or (stand_in_for_x(adata) if settings.tidy else None)
    expression = Expression.of(adata, layer, settings.tidy)
    contents = (
        block.indices[start:stop].astype(np.int32).tobytes()
        + block.data[start:stop].astype(np.float32).tobytes()
        for block in expression.blocks(rows)
        for start, stop in zip(block.indptr[:-1], block.indptr[1:], strict=True)
    )
    return fingerprints(contents, settings.split_seed), [expression.genes, _form(expression, rows)]


def fingerprints(contents: Iterable[bytes], seed: int) -> np.ndarray:
    """Between 0 and 1, and equal only for equal contents."""
    hashes = (hashlib.sha256(b"%d:%b" % (seed, content)).digest()[:8] for content in contents)
    return np.frombuffer(b"".join(hashes), "<u8") / 2.0**64


def _form(expression: Expression, rows: np.ndarray) -> object:
    """What tells raw counts from the same cells once they are normalised or logged."""
    sample = expression.sample(rows)
    if (sample.data % 1 == 0).all():
        return "whole"
    is_logged = expression.detect_scale(rows) == "logged"
    logs = Logs.of(sample) if is_logged else Logs(None, False)
    totals = (unlogged(sample, logs.base) if is_logged else sample).sum(1)
    is_constant = np.ptp(totals) < 0.01 * totals.mean()
    return is_logged, logs.base, f"{totals.mean():.2g}" * bool(is_constant)
