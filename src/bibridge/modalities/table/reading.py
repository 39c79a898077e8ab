"""Reading a table of numbers from a file or an object, whatever its form."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from bibridge.data.anndata_files import is_annotated, is_cell_path, matrix_slots, open_annotated
from bibridge.data.workbooks import WORKBOOK_SUFFIXES
from bibridge.modalities.table.frames import array_sheet, arrow_sheet, frame_sheet, is_frame, read_parquet
from bibridge.modalities.table.ids import name_key
from bibridge.modalities.table.numeric_table import NumericTable, checked_matrix, unknown_key
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.sheet import Sheet, as_texts
from bibridge.modalities.table.text_files import read_delimited, read_excel
from bibridge.runtime.errors import BibridgeError, first_line, some_of

_ID_SLOTS = ("ids", "id", "obs_names", "barcodes", "barcode")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_AS_IT_IS = Reading()


class _Wanted(NamedTuple):
    flag: str
    """That names the slot."""
    columns: list[str] | None
    reading: Reading


def open_numbers(data: Any, name: str = "the table", reading: Reading = _AS_IT_IS) -> tuple[Any, str]:
    """A file's content, or the object itself, and what to call it. Several slots can be picked from it."""
    if not isinstance(data, str | Path):
        return data, name
    path = Path(data).expanduser()
    if is_cell_path(path):
        return open_annotated(path), str(path)
    if not path.is_file():
        raise BibridgeError(
            f"{path} is {'a folder' if path.is_dir() else 'missing'}. Name a file of numbers."
        )
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _load_numpy(path), str(path)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path), str(path)
    if suffix in WORKBOOK_SUFFIXES:
        return read_excel(path, reading), str(path)
    if (path.with_suffix("").suffix.lower() if suffix == ".gz" else suffix) in _TEXT_SUFFIXES:
        return read_delimited(path, reading), str(path)
    raise BibridgeError(
        f"Cannot read numbers from {path}. Save it as .csv, .tsv, .xlsx, .parquet, .npy, .npz or .h5ad."
    )


def pick(content: Any, name: str, slot: str | None, flag: str, reading: Reading = _AS_IT_IS) -> NumericTable:
    """The part of what `open_numbers` gave that a user asked for with `flag`."""
    if (slots := slots_of(content)) is not None:
        return _from_slots(content, slots, name, slot, _Wanted(flag, None, reading))
    return _from_table(content, name, slot, _Wanted(flag, None, reading))


def pick_again(
    content: Any, name: str, slot: str | None, columns: list[str] | None, reading: Reading = _AS_IT_IS
) -> NumericTable:
    """The part that a model was trained on, in data that may be laid out otherwise or hold that part alone."""
    if (slots := slots_of(content)) is None:
        return _from_table(content, name, None, _Wanted("the slot", columns, reading))
    if slot not in slots and len(slots) == 1:
        slot = None
    elif slot is not None and slot not in slots:
        raise BibridgeError(
            f"{name} has no slot {slot!r}, which the model reads. It has: {some_of(slots, limit=40)}. "
            "Store the values under that name, and check the direction (--reverse)."
        )
    return _from_slots(content, slots, name, slot, _Wanted("the slot", columns, reading))


def require_id_column(reading: Reading, *tables: NumericTable) -> None:
    """Refuse an --id-column that none of the tables has."""
    asked = {name_key(column) for column in reading.id_columns}
    if asked and not any(name_key(table.id_column or "") in asked - {""} for table in tables):
        known = [name for table in tables for name in (table.id_column, *table.candidates) if name]
        names = " and in ".join(dict.fromkeys(table.name for table in tables))
        hint = f"These could be ids: {some_of(dict.fromkeys(known), 20)}." if known else "Leave it out."
        raise BibridgeError(f"--id-column is {reading.id_column!r}, but no such column is in {names}. {hint}")


def slots_of(content: Any) -> list[str] | None:
    """None for a plain table."""
    if is_annotated(content):
        return matrix_slots(content)
    if isinstance(content, Mapping):
        described = {"split", "columns", *_ID_SLOTS, *(f"{key}_columns" for key in content)}
        return [key for key in content if key not in described]
    return None


def _from_slots(content: Any, slots: list[str], name: str, slot: str | None, wanted: _Wanted) -> NumericTable:
    if slot is None:
        if not slots or (len(slots) > 1 and "X" not in slots):
            raise BibridgeError(
                f"{name} holds {len(slots)} tables ({some_of(slots, limit=40)}). Give a file with one, "
                "or give this one as DATA and name its slots with --source and --target."
            )
        slot = "X" if "X" in slots else slots[0]
    slot = slot if slot in slots else slot.removeprefix("obsm/").removeprefix("layers/")
    if slot not in slots:
        raise unknown_key(f"{name} has no slot", slot, slots, wanted.flag)
    parts = _annotated_parts if is_annotated(content) else _mapping_parts
    with _numpy_errors(f"slot {slot!r} of {name}"):
        values, headers, ids, splits = parts(content, slot)
    table = _from_table(values, f"slot {slot!r} of {name}", None, wanted)
    described = content.obs if is_annotated(content) else content
    asked = {name_key(column) for column in wanted.reading.id_columns}
    if id_column := next((key for key in described if name_key(str(key)) in asked), None):
        ids = as_texts(np.ravel(described[id_column]))
    for what, texts in (("ids", ids), ("splits", splits)):
        if texts is not None and len(texts) != len(table):
            raise BibridgeError(
                f"{table.name} has {len(table):,} rows but {len(texts):,} {what}. Make them agree."
            )
    if headers is not None and len(headers) != table.values.shape[1]:
        headers = None
    return replace(
        table,
        columns=table.columns or headers,
        ids=ids or table.ids,
        splits=splits or table.splits,
        slot=slot,
        id_column=id_column if ids else table.id_column,
    )


def _annotated_parts(adata: Any, slot: str) -> tuple[Any, ...]:
    """Values, column names, row ids and splits."""
    split = next((key for key in adata.obs if str(key).casefold() == "split"), None)
    rows = as_texts(adata.obs_names), split and as_texts(adata.obs[split].to_numpy(object, na_value=None))
    if slot != "X" and slot not in adata.layers:
        return adata.obsm[slot], None, *rows
    values = adata.X if slot == "X" else adata.layers[slot]
    return values.to_memory() if hasattr(values, "to_memory") else values, as_texts(adata.var_names), *rows


def _mapping_parts(arrays: Mapping[str, Any], slot: str) -> tuple[Any, ...]:
    def texts(*keys: str) -> list[str] | None:
        return next((as_texts(np.ravel(arrays[key])) for key in keys if key in arrays), None)

    return arrays[slot], texts(f"{slot}_columns", "columns"), texts(*_ID_SLOTS), texts("split")


def _from_table(content: Any, name: str, slot: str | None, wanted: _Wanted) -> NumericTable:
    if isinstance(content, NumericTable):
        return content
    if is_frame(content):
        content = frame_sheet(content, name)
    elif isinstance(content, pa.Table):
        content = arrow_sheet(content, name)
    elif not (isinstance(content, Sheet) or sparse.issparse(content)):
        content = _as_array(content, name)
        content = array_sheet(content, name) if content.dtype.kind in "OSUV" else content
    if isinstance(content, Sheet):
        return content.numbers(slot, wanted.columns, wanted.flag, wanted.reading)
    if slot:
        raise BibridgeError(
            f"{name} is one array, so {wanted.flag} cannot pick {slot!r} from it. Give two files."
        )
    return NumericTable(name, checked_matrix(content, name))


def _as_array(content: Any, name: str) -> np.ndarray:
    if isinstance(content, torch.Tensor):
        return content.detach().cpu().double().numpy()
    if isinstance(content, np.ma.MaskedArray):
        return np.ma.filled(content.astype(np.float64), np.nan)
    try:
        return np.asarray(content)
    except ValueError as error:
        raise BibridgeError(
            f"The rows of {name} differ in length. Give every row the same columns."
        ) from error


def _load_numpy(path: Path) -> Any:
    with _numpy_errors(str(path)):
        content = np.load(path, allow_pickle=False)
        if isinstance(content, Mapping) and {"format", "shape", "data"} <= set(content):
            return sparse.load_npz(path)
        return content


@contextmanager
def _numpy_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise BibridgeError(
                f"{name} holds Python objects or is not a NumPy file, and unpickling it could run code. "
                "Save numbers with array.astype(float), and names with array.astype(str)."
            ) from error
        raise BibridgeError(f"Cannot read {name}, which may be damaged: {first_line(error)}") from error
