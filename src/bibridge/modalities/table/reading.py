"""Reading a table of numbers from a file or an object, whatever its form."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from bibridge.data.anndata_files import (
    GENE_MODALITIES,
    is_annotated,
    is_cell_path,
    is_multimodal,
    matrix_slots,
    open_whole,
    with_shared_obs,
)
from bibridge.data.workbooks import WORKBOOK_SUFFIXES
from bibridge.modalities.table.frames import array_sheet, arrow_sheet, frame_sheet, is_frame, read_parquet
from bibridge.modalities.table.ids import as_texts, name_key
from bibridge.modalities.table.numeric_table import NumericTable, checked_matrix, unknown_key
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.sheet import Sheet
from bibridge.modalities.table.text_files import read_sheets
from bibridge.runtime.errors import BibridgeError, first_line, some_of

_ID_SLOTS = ("ids", "id", "obs_names", "barcodes", "barcode")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_AS_IT_IS = Reading()


def open_numbers(data: Any, name: str = "the table", reading: Reading = _AS_IT_IS) -> tuple[Any, str]:
    """A file's content, or the object itself, and what to call it. Several slots can be picked from it."""
    if not isinstance(data, str | Path):
        return data, name
    path = Path(data).expanduser()
    if is_cell_path(path):
        return open_whole(path), str(path)
    if not path.is_file():
        raise BibridgeError(f"{path} is {'a folder' if path.is_dir() else 'missing'}. Name a table.")
    suffix = path.suffix.lower()
    if suffix in (".npy", ".npz"):
        return _load_numpy(path), str(path)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path), str(path)
    if suffix in WORKBOOK_SUFFIXES or Path(path.name.lower().removesuffix(".gz")).suffix in _TEXT_SUFFIXES:
        return read_sheets(path, reading), str(path)
    raise BibridgeError(f"Cannot read {path}. Save it as .csv, .tsv, .xlsx, .parquet, .npy, .npz or .h5ad.")


def pick(
    content: Any,
    name: str,
    slot: str | None,
    flag: str,
    reading: Reading = _AS_IT_IS,
    known: list[str] | None = None,
) -> NumericTable:
    """The part of what `open_numbers` gave that a user asked for with `flag`, or else its `known` columns."""
    if (slots := slots_of(content)) is not None:
        slot = _find_slot(slots, name, slot, flag)
        if is_multimodal(content) and slot in content.mod:
            modality, name = with_shared_obs(content, slot), f"modality {slot!r} of {name}"
            return replace(pick(modality, name, "X", flag, reading, known), slot=slot)
        with _numpy_errors(name := f"slot {slot!r} of {name}"):
            values, headers = _slot(content, slot)
            table = pick(values, name, None, flag, reading, known)
            if not table.columns and headers is not None and len(headers) == table.values.shape[1]:
                table = replace(table, columns=as_texts(headers))
            return _with_row_names(replace(table, slot=slot), content, reading)
    content = _as_table(content, name)
    if isinstance(content, Sheet):
        return content.numbers(slot, known, flag, reading)
    if slot:
        raise BibridgeError(f"{name} is one array, so {flag} cannot pick {slot!r} from it. Give two files.")
    return content


def pick_again(
    content: Any, name: str, slot: str | None, columns: list[str] | None, reading: Reading = _AS_IT_IS
) -> NumericTable:
    """The part that a model was trained on, in data that may be laid out otherwise or hold that part alone."""
    slots = slots_of(content) or []
    if slot and slot not in slots and slot.casefold() in GENE_MODALITIES and "X" in slots:
        slot = "X"  # A model of a MuData, for cells that have only their genes.
    if slot and slot not in slots and len(slots) > 1:
        raise BibridgeError(
            f"{name} has no slot {slot!r}, which the model reads. It has: {some_of(slots, limit=40)}. "
            "Store the values under that name, and check the direction (--reverse)."
        )
    return pick(content, name, slot if slot in slots else None, "the slot", reading, columns)


def require_id_column(reading: Reading, *tables: NumericTable) -> None:
    """Refuse an --id-column that none of the tables has."""
    found = [name for table in tables for name in table.id_columns]
    if reading.id_column and {*map(name_key, found)}.isdisjoint(reading.id_keys):
        known = dict.fromkeys(filter(None, [*found, *(name for t in tables for name in t.candidates)]))
        names = " and in ".join(dict.fromkeys(table.name for table in tables))
        hint = f"These could be ids: {some_of(known, 20)}." if known else "Leave it out."
        raise BibridgeError(f"--id-column is {reading.id_column!r}, but no such column is in {names}. {hint}")


def slots_of(content: Any) -> list[str] | None:
    """None for a plain table."""
    if is_annotated(content):
        return matrix_slots(content)
    if isinstance(content, Mapping):
        described = {"split", "columns", *_ID_SLOTS, *(f"{key}_columns" for key in content)}
        return [key for key in content if key not in described]
    return None


def _find_slot(slots: list[str], name: str, slot: str | None, flag: str) -> str:
    if slot is None and "X" not in slots and len(slots) != 1:
        raise BibridgeError(
            f"{name} holds {len(slots)} tables ({some_of(slots, limit=40)}). Give a file with one, "
            "or give this one as DATA and name its slots with --source and --target."
        )
    slot = slot or ("X" if "X" in slots else slots[0])
    slot = slot if slot in slots else slot.removeprefix("obsm/").removeprefix("layers/")
    if slot not in slots:
        raise unknown_key(f"{name} has no slot", slot, slots, flag)
    return slot


def _slot(content: Any, slot: str) -> tuple[Any, Any]:
    """Its values, and the names of its columns if they are kept apart."""
    if not is_annotated(content):
        names = content.get(f"{slot}_columns", content.get("columns"))
        return content[slot], None if names is None else np.ravel(names)
    if slot != "X" and slot not in content.layers:
        return content.obsm[slot], None
    values = content.X if slot == "X" else content.layers[slot]
    return values.to_memory() if hasattr(values, "to_memory") else values, content.var_names


def _with_row_names(table: NumericTable, content: Any, reading: Reading) -> NumericTable:
    """With the ids and the split that an AnnData or an archive keeps for all of its slots."""
    notes = content.obs if is_annotated(content) else content
    keys = {name_key(str(key)): key for key in notes}

    def texts(values: Any, what: str) -> list[str]:
        values = values.to_numpy(object, na_value=None) if hasattr(values, "iloc") else np.ravel(values)
        if len(values) != len(table):
            raise BibridgeError(f"{table.name} has {len(table):,} rows but {len(values):,} {what}.")
        return as_texts(values)

    if "split" in keys:
        table = replace(table, splits=texts(notes[keys["split"]], "splits"))
    unnamed = [content.obs_names] if is_annotated(content) else [notes[k] for k in _ID_SLOTS if k in notes]
    ids = {str(keys[key]): texts(notes[keys[key]], "ids") for key in reading.id_keys if key in keys}
    if ids or unnamed:
        table = replace(table, id_columns=ids or {"": texts(unnamed[0], "ids")}, candidates={})
    return table


def _as_table(content: Any, name: str) -> NumericTable | Sheet:
    if isinstance(content, NumericTable | Sheet):
        return content
    if is_frame(content):
        return frame_sheet(content, name)
    if isinstance(content, pa.Table):
        return arrow_sheet(content, name)
    if hasattr(content, "detach"):  # A tensor.
        content = content.detach().cpu().double().numpy()
    elif isinstance(content, np.ma.MaskedArray):
        content = np.ma.filled(content.astype(np.float64), np.nan)
    try:
        array = content if sparse.issparse(content) else np.asarray(content)
    except ValueError as error:
        raise BibridgeError(f"The rows of {name} differ in length. Give each the same columns.") from error
    if array.dtype.kind in "OSUV":
        return array_sheet(array, name)
    return NumericTable(name, checked_matrix(array, name))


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
    except BibridgeError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise BibridgeError(
                f"{name} holds Python objects or is not a NumPy file, and unpickling it could run code. "
                "Save numbers with array.astype(float), and names with array.astype(str)."
            ) from error
        raise BibridgeError(f"Cannot read {name}, which may be damaged: {first_line(error)}") from error
