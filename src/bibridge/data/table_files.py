"""The one way from a file of delimited text or a workbook to its rows."""

import gzip
import zlib
from pathlib import Path

from bibridge.data.decoding import Decoder
from bibridge.data.delimited import IsHeader, Table, parse_table
from bibridge.data.workbooks import WORKBOOK_SUFFIXES, read_workbook
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.limits import Limit, require_within


def read_tables(path: Path, decoder: Decoder, is_header: IsHeader | None = None) -> dict[str, Table]:
    """A workbook's sheets by title, or the one table of a text file, which may be gzipped."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_workbook(path, is_header)
    text = decoder.decode(_unpacked(path), str(path)) if path.suffix.lower() == ".gz" else decoder.read(path)
    return {path.name: parse_table(text, str(path), is_header)}


def _unpacked(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            size = file.seek(Limit.TABLE_BYTES.most + 1)  # This counts the bytes without keeping them.
            require_within(Limit.TABLE_BYTES, f"The unpacked size of {path}", size, "Save it as Parquet.")
            file.seek(0)
            return file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise BibridgeError(f"Cannot unpack {path}: {first_line(error)}") from error
