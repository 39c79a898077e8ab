"""Writing sampled rows as they come, in the format that a file's suffix names."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bibridge.data.anndata_writing import write_annotated_in_pieces
from bibridge.data.delimited import write_rows
from bibridge.modalities.table.numeric_table import numbered_columns
from bibridge.modalities.table.samples import Samples
from bibridge.runtime.errors import BibridgeError, import_extra
from bibridge.runtime.files import atomic, require_room
from bibridge.runtime.limits import Limit, require_result, require_within

# Parquet keeps a description of every column of every group in memory, so groups must be few.
_VALUES_IN_A_ROW_GROUP = 2**23
# Of one number, where that is not 8.
_LEAST_BYTES = {".csv": len("0.0,"), ".tsv": len("0.0,"), ".parquet": 0}


@dataclass(frozen=True)
class _Results:
    samples: Samples
    columns: list[str]
    ids: Mapping[str, Sequence[str]]
    """The columns that name the sources."""
    notes: Callable[[], Mapping[str, Any]]

    @property
    def leading_names(self) -> list[str]:
        """Of the ids and the sample number, which the user's columns may have taken."""
        ids = [_unused(name or "id", self.columns) for name in self.ids]
        return [*ids, _unused("sample", [*ids, *self.columns])]

    def leading(self, start: int, stop: int) -> list[list[Any]]:
        """The ids and the sample numbers of these rows of the file, a column at a time."""
        sources, numbers = np.divmod(np.arange(start, stop), self.samples.shape[1])
        return [*([texts[source] for source in sources] for texts in self.ids.values()), numbers.tolist()]

    def labelled(self, pieces: Iterable[np.ndarray]) -> Iterator[tuple[list[list[Any]], np.ndarray]]:
        done = 0
        for piece in pieces:
            yield self.leading(done, done + len(piece)), piece
            done += len(piece)

    @property
    def names(self) -> list[str]:
        """One for each source."""
        return [" / ".join(parts) for parts in zip(*self.ids.values(), strict=True)]


def _unused(header: str, taken: list[str]) -> str:
    return _unused(f"result_{header}", taken) if header in taken else header


def write_results(
    path: str | Path,
    values: Samples | np.ndarray,
    columns: Sequence[str] | None = None,
    ids: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    notes: Callable[[], Mapping[str, Any]] = dict,
) -> None:
    """Write (rows, count, width) values. NumPy files keep that shape; the others get a row for each sample.

    `ids` name the rows, in one column or in several named ones. `notes` gives further obs columns of an .h5ad
    file, once all the samples have been drawn.
    """
    path, samples = Path(path).expanduser(), values if isinstance(values, Samples) else Samples.of(values)
    require_result_format(path)
    suffix, (rows, count, width) = path.suffix.lower(), samples.shape
    require_result(rows, "rows", count, [width], streamed=True)
    require_room(path, _LEAST_BYTES.get(suffix, 8) * rows * count * width)
    if not isinstance(ids, Mapping):
        ids = {"id": [str(text) for text in (range(rows) if ids is None else ids)]}
    results = _Results(samples, numbered_columns(width) if columns is None else list(columns), ids, notes)
    with atomic(path) as scratch:
        _WRITERS[suffix](results, scratch)


def require_result_format(path: Path) -> None:
    """Refuse a path that `write_results` cannot write, before time is spent on sampling."""
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        raise BibridgeError(f"Cannot write {path}. Name a file that ends in {', '.join(_WRITERS)}.")
    if path.suffix.lower() == ".h5ad":
        import_extra("anndata", "cells")


def _write_array(samples: Samples, file: IO[bytes]) -> None:
    header = {"descr": "<f8", "fortran_order": False, "shape": tuple(map(int, samples.shape))}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in samples.pieces:
        file.write(piece.astype("<f8", copy=False).tobytes())


def _write_npy(results: _Results, path: Path) -> None:
    with path.open("wb") as file:
        _write_array(results.samples, file)


def _write_npz(results: _Results, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, columns=np.array(results.columns), ids=np.array(results.names))
    with zipfile.ZipFile(path, "a") as archive, archive.open("values.npy", "w", force_zip64=True) as member:
        _write_array(results.samples, member)


def _write_delimited(results: _Results, path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [[*results.leading_names, *results.columns]], separator)
        for leading, piece in results.labelled(results.samples.pieces):
            rows = ([*labels, *row.tolist()] for *labels, row in zip(*leading, piece, strict=True))
            write_rows(file, rows, separator)


def _write_parquet(results: _Results, path: Path) -> None:
    types = [*[pa.string()] * len(results.ids), pa.int64(), *[pa.float64()] * len(results.columns)]
    schema = pa.schema(zip([*results.leading_names, *results.columns], types, strict=True))
    with pq.ParquetWriter(path, schema) as writer:
        for leading, group in results.labelled(_row_groups(results.samples.pieces)):
            writer.write_table(pa.table([*leading, *group.T], schema=schema))


def _row_groups(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    group, size = [], 0
    for piece in pieces:
        group.append(piece)
        if (size := size + piece.size) >= _VALUES_IN_A_ROW_GROUP:
            yield np.concatenate(group)
            group, size = [], 0
    if group:
        yield np.concatenate(group)


def _write_h5ad(results: _Results, path: Path) -> None:
    anndata, pandas = import_extra("anndata", "cells"), import_extra("pandas", "cells")
    rows, count, width = results.samples.shape
    cure = "Lower --count, or write .npy or .parquet."
    require_within(Limit.ANNOTATED_ROWS, "The number of rows times count", rows * count, cure)

    def annotations() -> Any:
        names = results.names
        names = [f"{name}-{number}" for name in names for number in range(count)] if count > 1 else names
        leading = dict(zip(results.leading_names, results.leading(0, rows * count), strict=True))
        obs = pandas.DataFrame({**results.notes(), **leading}, index=names)
        return anndata.AnnData(None, obs, pandas.DataFrame(index=results.columns))

    write_annotated_in_pieces((rows * count, width), results.samples.pieces, annotations, path)


_WRITERS: dict[str, Callable[[_Results, Path], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".h5ad": _write_h5ad,
}
