"""Telling from a file's content what it holds."""

import re
from pathlib import Path
from typing import Literal

from bibridge.data.delimited import lines_of
from bibridge.data.workbooks import WORKBOOK_SUFFIXES
from bibridge.modalities.picture.files import is_image_name
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.csv_tables import read_delimited, read_excel
from bibridge.tasks.captions.readers.flickr import read_token_file, token_separator
from bibridge.tasks.captions.readers.json_tables import read_json
from bibridge.tasks.captions.readers.listings import Listing
from bibridge.tasks.captions.readers.parquet import holds_images, read_parquet_listing
from bibridge.tasks.captions.readers.tars import is_tar

FileKind = Literal["tar", "parquet", "damaged parquet", "listing"]

_TAR_NAME = re.compile(r".*\.(tar|tgz|tar\.gz)", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_SPREADSHEET = "a spreadsheet. Save it as CSV or .xlsx"
_REFUSED_STARTS = {
    b"PK\x03\x04": "a zip archive. Unpack it and name the folder",
    b"\xd0\xcf\x11\xe0": _SPREADSHEET,
    b"\x1f\x8b": "gzipped, but not a tar. Unpack it first",
    b"ARROW1": "an Arrow file. Open it with the datasets library, and pass the Dataset in Python",
    b"\xff\xff\xff\xff": "an Arrow file. Open it with the datasets library, and pass the Dataset in Python",
    b"\x80\x04\x95": "a pickle, which could run code and is never loaded. Save it as Parquet or CSV",
    b"\x80\x05\x95": "a pickle, which could run code and is never loaded. Save it as Parquet or CSV",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run: git lfs pull",
}


def file_kind(path: Path, options: Options) -> FileKind:
    """Raises for a file that cannot hold pairs. The name counts only if the content is damaged."""
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise BibridgeError(f"Cannot read {path}: {error.strerror}.") from error
    if is_tar(path):
        return "tar"
    if start.startswith(b"PAR1") or (not start and path.suffix.lower() == ".parquet"):
        try:
            return "parquet" if holds_images(path, options) else "listing"
        except BibridgeError:
            return "damaged parquet"
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return "listing"
    refused = next((what for magic, what in _REFUSED_STARTS.items() if start.startswith(magic)), None)
    if _TAR_NAME.fullmatch(path.name) and (not refused or start.startswith(b"\x1f\x8b")):
        return "tar"
    if refused:
        raise BibridgeError(f"{path} is {_SPREADSHEET if path.suffix.lower() == '.ods' else refused}.")
    if is_image_name(path.name):
        raise BibridgeError(
            f"{path} is a single image. Name the folder that holds the images and their captions."
        )
    return "listing"


def read_listing(path: Path, options: Options) -> Listing:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return read_parquet_listing(path, options)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return read_excel(path, options)
    text = options.decoder.read(path)
    if _JSON_START.match(text) or (path.suffix.lower() in (".json", ".jsonl") and "{" in text):
        return read_json(path, text, options)
    if separator := token_separator(lines := lines_of(text)):
        return read_token_file(path, lines, separator, options.decoder)
    return read_delimited(path, text, options)
