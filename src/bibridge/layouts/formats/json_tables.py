"""JSON Lines, JSON documents that list rows, and COCO's files, which join images to annotations by id."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from bibridge.data.delimited import lines_of
from bibridge.data.sources import Skip
from bibridge.layouts import skips
from bibridge.layouts.columns import named_columns
from bibridge.layouts.layout import Layout, Row, ascii_part
from bibridge.layouts.sidecars import parse_json
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import BibridgeError, first_line

_START = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_OF_COCO = ("images", "annotations")
_LINES_TO_TELL = 1000


class JsonTable(Layout):
    format, suffixes, is_text, order = "JSON table", (".json", ".jsonl", ".ndjson", ".txt", ""), True, 10

    @classmethod
    def recognises(cls, path: Path, start: bytes, sides: Sides) -> bool:
        return bool(_START.match(ascii_part(start))) or ("json" in path.suffix.lower() and b"{" in start)

    def rows(self, path: Path) -> Iterator[Row | Skip]:
        for where, row in self._values(path):
            is_object = isinstance(row, dict)
            yield Row(where, row) if is_object else Skip(where, skips.MALFORMED_ROW, "not an object")

    def _values(self, path: Path) -> Iterator[tuple[str, Any]]:
        text = self.sides.decoder.read(path)
        try:
            document = parse_json(text, path)
        except json.JSONDecodeError as error:
            self.format, lines = "JSON Lines table", _lines(text)
            first = list(islice(lines, _LINES_TO_TELL))
            if 2 * sum(isinstance(value, dict) for _, value in first) < len(first):
                raise BibridgeError(
                    f"{path} is neither JSON nor JSON Lines: {first_line(error)}. Correct it there, or copy it "
                    "again if it was cut off."
                ) from error
            return chain(first, lines)
        if isinstance(document, dict) and all(isinstance(document.get(key), list) for key in _OF_COCO):
            self.format = "COCO captions"
            return self._coco_rows(path, document)
        self.format = "JSON Lines table" if path.suffix.lower() == ".jsonl" else "JSON table"
        return ((f"row {number}", row) for number, row in enumerate(self._listed(document), start=1))

    def _listed(self, document: Any) -> list[Any]:
        sides, is_file = self.sides, self.sides.files.is_file
        if not isinstance(document, dict) or named_columns(tuple(document), sides).complete:
            return document if isinstance(document, list) else [document]
        values = document.values()
        described = sum(
            bool(named_columns(tuple(row), sides).second) for row in values if isinstance(row, dict)
        )
        if any(map(is_file, document)) or 2 * described > len(document):
            return [self._keyed_row(key, row) for key, row in document.items()]
        lists = [
            value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        return lists[0] if len(lists) == 1 else [document]

    def _keyed_row(self, key: str, value: Any) -> dict[str, Any]:
        """Of {"cat.jpg": "a cat"} or {"cat.jpg": {"caption": "a cat"}}. kohya leaves out the suffixes."""
        row = value if isinstance(value, dict) else {self.sides.second.key: value}
        is_row_number = not self.sides.files.is_file(key) and named_columns(tuple(row), self.sides).first
        return row if is_row_number else row | {self.sides.first.key: key}

    def _coco_rows(self, path: Path, document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        sides, notes = self.sides, document["annotations"]
        images = {str(image.get("id")): image for image in document["images"] if isinstance(image, dict)}
        if not any(isinstance(note, dict) and named_columns(tuple(note), sides).second for note in notes):
            raise BibridgeError(
                f"{path} is a COCO file, but no annotation has a {sides.second.column or 'caption'!r}. "
                "Name a captions file, such as annotations/captions_train2017.json."
            )

        def joined(image: dict[str, Any], note: dict[str, Any]) -> dict[str, Any]:
            of_image, of_note = named_columns(tuple(image), sides), named_columns(tuple(note), sides)
            texts = [note[name] for name in of_note.second]
            return sides.fields(image.get(of_image.first or ""), texts, image.get(of_image.split or ""))

        unused = dict(images)
        for number, note in enumerate(notes, start=1):
            if isinstance(note, dict):
                unused.pop(image_id := str(note.get("image_id")), None)
                note = joined(images.get(image_id, {}), note)
            yield f"annotation {number}", note
        yield from ((f"image {image_id}", joined(image, {})) for image_id, image in unused.items())


def _lines(text: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(lines_of(text), start=1):
        if line := line.strip().lstrip("\ufeff").rstrip(","):
            try:
                yield f"line {number}", parse_json(line, "The line")
            except ValueError:
                yield f"line {number}", None
