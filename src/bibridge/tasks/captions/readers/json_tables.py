"""JSON Lines, and JSON documents that list images with their captions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bibridge.data.delimited import lines_of
from bibridge.data.sources import Skip
from bibridge.modalities.picture.files import is_image_name
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.limits import parse_nested
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.coco import is_coco, read_coco
from bibridge.tasks.captions.readers.columns import Options, find_columns, require_columns
from bibridge.tasks.captions.readers.listings import ListedRow, Listing

# Numbers stay as written, so that a caption of 1.50 or a name of 7 is text like any other.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def parse_json(text: str, name: object) -> Any:
    return parse_nested(_decode, text, name)


def read_json(path: Path, text: str, options: Options) -> Listing:
    try:
        document = parse_json(text, path)
    except json.JSONDecodeError as error:
        lines = list(_lines(text))
        if 2 * sum(isinstance(value, dict) for _, value in lines) < len(lines):
            raise BibridgeError(
                f"{path} is neither JSON nor JSON Lines: {first_line(error)}. Correct it there, or copy it "
                "again if it was cut off."
            ) from error
        return _listing(path, "JSON Lines table", lines, options)
    if is_coco(document):
        return read_coco(path, document, options)
    rows = [(f"row {number}", row) for number, row in enumerate(_rows(document, options), start=1)]
    return _listing(
        path, "JSON Lines table" if path.suffix.lower() == ".jsonl" else "JSON table", rows, options
    )


def _lines(text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines_of(text), start=1):
        if line := line.strip().lstrip("\ufeff").rstrip(","):
            try:
                yield f"line {number}", parse_json(line, "The line")
            except ValueError:
                yield f"line {number}", None


def _rows(document: Any, options: Options) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or find_columns(tuple(document), options).complete:
        return [document]
    # {"cat.jpg": "a cat"}, or {"cat.jpg": {"caption": "a cat"}}. kohya leaves out the suffixes.
    described = [
        isinstance(row, dict) and find_columns(tuple(row), options).texts for row in document.values()
    ]
    if any(map(is_image_name, document)) or 2 * sum(map(bool, described)) > len(described):
        image, text = options.image_column or "image", options.text_column or "caption"
        return [
            _named(row if isinstance(row, dict) else {text: row}, name, image, options)
            for name, row in document.items()
        ]
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return lists[0] if len(lists) == 1 else [document]


def _named(row: dict[str, Any], key: str, column: str, options: Options) -> dict[str, Any]:
    """A key that is no image's name may be a row number, beside a column that names the image."""
    return row if not is_image_name(key) and find_columns(tuple(row), options).image else row | {column: key}


def _listing(path: Path, format_name: str, rows: list[tuple[str, Any]], options: Options) -> Listing:
    names = dict.fromkeys(name for _, row in rows if isinstance(row, dict) for name in row)
    if not names:
        raise BibridgeError(f'{path} has no rows such as {{"file_name": "cat.jpg", "text": "a cat"}}.')
    columns = require_columns(names, options, str(path))
    listed = [
        ListedRow(where, *find_columns(tuple(row), options).values(row))
        if isinstance(row, dict)
        else Skip(f"{path.name} {where}", reasons.MALFORMED_ROW, "not a JSON object")
        for where, row in rows
    ]
    return Listing(path, format_name, listed, columns.tentative)
