"""Writing any AnnData as .h5ad, though anndata reads and holds much that it refuses to write."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from bibridge.runtime.errors import import_extra, some_of, warn

_MAPPINGS = ("obsm", "varm", "obsp", "varp", "layers", "uns")


def write_annotated(adata: Any, path: Path) -> None:
    """`adata` is left as it is. A full disk raises an OSError."""
    with _created(path) as store:
        _write_parts(adata, store)


def write_annotated_in_pieces(
    shape: tuple[int, int], pieces: Iterable[np.ndarray], annotations: Callable[[], Any], path: Path
) -> None:
    """X comes some rows at a time. Then `annotations` gives the rest, as an AnnData without X."""
    with _created(path) as store:
        matrix, done = store.create_dataset("X", shape, np.float64), 0
        matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for piece in pieces:
            matrix[done : done + len(piece)] = piece
            done += len(piece)
        _write_parts(annotations(), store)


@contextmanager
def _created(path: Path) -> Iterator[Any]:
    # Given a path, HDF5 answers a full disk with a segmentation fault. A Python file reports it.
    with path.open("w+b") as file, _opened(file) as store:
        store.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        yield store


def _write_parts(adata: Any, store: Any) -> None:
    changes: list[str] = []
    parts = _storable_parts(adata, changes)
    if changes:
        warn(f"An .h5ad file cannot hold everything as it is, so in the copy {some_of(changes, 12)}.")
    for key, part in parts.items():
        _anndata().io.write_elem(store, key, part)


def least_size(adata: Any) -> int:
    """The bytes of its matrices, which the file holds uncompressed."""
    return sum(map(_bytes, [adata.X, *adata.layers.values(), None if adata.raw is None else adata.raw.X]))


def storable_names(names: Iterable[object]) -> list[str]:
    """In an .h5ad file, the name of a column or an entry is a path. These are distinct texts that can be one."""
    texts, storable = [str(name) for name in names], dict[str, None]()
    taken = set(texts)
    for text in texts:
        name = text.replace("/", "|").replace("\0", "").encode(errors="replace").decode()
        while name in ("", ".", "_index") or name in storable or (name != text and name in taken):
            name += "_"
        storable[name] = None
    return list(storable)


def _storable_parts(adata: Any, changes: list[str]) -> dict[str, Any]:
    parts = {"obs": adata.obs, "var": adata.var, **{key: dict(getattr(adata, key)) for key in _MAPPINGS}}
    parts["layers"].pop(None, None)  # Newer releases of anndata list X there.
    parts |= {} if adata.X is None else {"X": adata.X}
    parts = {key: _storable(part, key, changes) for key, part in parts.items()}
    if (raw := adata.raw) is not None:
        var, varm = _storable(raw.var, "raw.var", changes), _storable(dict(raw.varm), "raw.varm", changes)
        parts["raw"] = type(raw)(adata, _storable(raw.X, "raw.X", changes), var, varm)
    return parts


def _storable(value: Any, place: str, changes: list[str]) -> Any:
    if isinstance(value, Mapping):
        names = _renamed(list(value), place, changes)
        entries = zip(names, value.values(), strict=True)
        return {name: _storable(entry, f"{place}[{name!r}]", changes) for name, entry in entries}
    if sparse.issparse(value):
        return value if value.format in ("csr", "csc") else value.tocsr()
    if isinstance(value, import_extra("pandas", "cells").DataFrame):
        return _storable_frame(value, place, changes)
    if (isinstance(value, np.ndarray) and _is_numeric(value)) or _survives(value):
        return value
    if isinstance(value, list | tuple | set):
        if _survives(listed := list(value)):
            return listed
        changes.append(f"{place} is a numbered mapping")
        return _storable({str(n): entry for n, entry in enumerate(listed)}, place, changes)
    changes.append(f"{place} is text")
    return np.vectorize(str, otypes=[object])(value) if np.ndim(value) else str(value)


def _storable_frame(frame: Any, place: str, changes: list[str]) -> Any:
    pandas = import_extra("pandas", "cells")
    # Some releases take a slash in a column's name, and then the user's name is kept.
    if any("/" in str(name) for name in frame.columns) and _survives(frame):
        return frame
    names, index = _renamed(list(frame.columns), place, changes), frame.index
    if not _survives(pandas.DataFrame(index=index.set_names([None] * index.nlevels))):
        index = pandas.Index([str(name) for name in index], dtype=object)
    if index.name is not None and storable_names([*names, index.name])[-1] != index.name:
        index = index.rename(None)
    columns = {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        column = column.reset_index(drop=True)
        if not (_is_numeric(column) or _survives(column.to_frame("column"))):
            column = _storable_column(column, f"{place}[{name!r}]", changes)
        columns[name] = column.array
    return pandas.DataFrame(columns, index, pandas.Index(names, dtype=object))


def _storable_column(column: Any, place: str, changes: list[str]) -> Any:
    """Numbers and truth values keep their type, and gaps stay gaps."""
    values = column.astype(object).where(column.notna(), None)
    kind = import_extra("pandas", "cells").api.types.infer_dtype(values)
    dtype = {"boolean": "boolean", "integer": "Int64", "floating": float, "mixed-integer-float": float}
    if kind in dtype:
        return values.astype(dtype[kind])
    if kind not in ("string", "empty"):
        changes.append(f"{place} is text")
    return values.map(lambda value: str(value).replace("\0", ""), na_action="ignore").astype("category")


def _renamed(names: list[Any], place: str, changes: list[str]) -> list[str]:
    storable = storable_names(names)
    changes += [
        f"{place}[{old!r}] is named {new!r}"
        for old, new in zip(names, storable, strict=True)
        if str(old) != new
    ]
    return storable


def _is_numeric(value: Any) -> bool:
    return isinstance(value.dtype, np.dtype) and value.dtype.kind in "biufc"


def _survives(value: Any) -> bool:
    """Whether the installed anndata writes this, and reads it back. Its rules change with each release."""
    try:
        with _opened(io.BytesIO()) as store:
            _anndata().io.write_elem(store, "trial", value)
            _anndata().io.read_elem(store["trial"])
    except MemoryError:
        raise
    except Exception:  # h5py, pandas and anndata each raise their own kinds.
        return False
    return True


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    # Before the format of HDF5 1.8, a table could not list more than about 4,000 columns.
    with (
        _anndata().settings.override(allow_write_nullable_strings=True),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
        import_extra("h5py", "cells").File(file, "w", libver=("v108", "latest")) as store,
    ):
        yield store


def _bytes(matrix: Any) -> int:
    return (
        matrix.data.nbytes + matrix.indices.nbytes
        if hasattr(matrix, "indices")
        else getattr(matrix, "nbytes", 0)
    )


def _anndata() -> Any:
    return import_extra("anndata", "cells")
