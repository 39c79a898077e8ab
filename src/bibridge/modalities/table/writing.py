"""Writing sampled rows in the format that a file's suffix names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.anndata_writing import write_annotated
from bibridge.data.delimited import write_rows
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.runtime.files import atomic


@dataclass(frozen=True)
class _Results:
    values: np.ndarray
    columns: list[str]
    ids: list[str]
    notes: Mapping[str, Any]

    @property
    def flat(self) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[2])

    def leading_columns(self) -> dict[str, list]:
        """The id and the sample number of each row of `flat`, under names that the user's columns leave free."""
        rows, count, _ = self.values.shape
        leading = {"id": [text for text in self.ids for _ in range(count)], "sample": [*range(count)] * rows}
        return {self._unused(header): cells for header, cells in leading.items()}

    def _unused(self, header: str) -> str:
        return self._unused(f"result_{header}") if header in self.columns else header


def write_results(
    path: str | Path,
    values: np.ndarray,
    columns: Sequence[str] | None = None,
    ids: Sequence[str] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> None:
    """Write (rows, count, width) values. NumPy files keep that shape; the others get a row for each sample.

    `notes` are further obs columns of an .h5ad file, with an entry for each sample.
    """
    path = Path(path).expanduser()
    require_result_format(path)
    rows, _, width = values.shape
    results = _Results(
        values,
        [f"column_{n}" for n in range(width)] if columns is None else list(columns),
        [str(text) for text in (range(rows) if ids is None else ids)],
        notes or {},
    )
    with atomic(path) as scratch:
        _WRITERS[path.suffix.lower()](results, scratch)


def require_result_format(path: Path) -> None:
    """Refuse a path that `write_results` cannot write, before time is spent on sampling."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise BibridgeError(
            f"Cannot write results to {path}. Name a file that ends in {', '.join(_WRITERS)}."
        )
    if path.suffix.lower() == ".h5ad":
        import_extra("anndata", "cells")


def _write_npy(results: _Results, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, results.values)


def _write_npz(results: _Results, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, values=results.values, columns=np.array(results.columns), ids=np.array(results.ids))


def _write_delimited(results: _Results, path: Path, separator: str) -> None:
    leading = results.leading_columns()
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [[*leading, *results.columns]], separator)
        rows = zip(*leading.values(), results.flat, strict=True)
        write_rows(file, ([text, sample, *row.tolist()] for text, sample, row in rows), separator)


def _write_parquet(results: _Results, path: Path) -> None:
    leading = results.leading_columns()
    pq.write_table(pa.table([*leading.values(), *results.flat.T], names=[*leading, *results.columns]), path)


def _write_h5ad(results: _Results, path: Path) -> None:
    anndata, pandas = import_extra("anndata", "cells"), import_extra("pandas", "cells")
    leading = results.leading_columns()
    several = results.values.shape[1] > 1
    names = [f"{text}-{sample}" if several else text for text, sample in zip(*leading.values(), strict=True)]
    obs = pandas.DataFrame({**results.notes, **leading}, index=names)
    write_annotated(anndata.AnnData(results.flat, obs, pandas.DataFrame(index=results.columns)), path)


_WRITERS: dict[str, Callable[[_Results, Path], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".h5ad": _write_h5ad,
}
