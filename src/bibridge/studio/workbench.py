"""What all tabs share: the model, the user's data, and the private folder of uploads and results."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import quote

from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import file_stem
from bibridge.sampling.sampling import Choices

FILE_ROUTE = "/files/"
_LONGEST_NAME = 60


class Workbench:
    def __init__(self, pipeline: Pipeline, folder: Path, data: Any, basis: str | None) -> None:
        """`folder` is the only one that the server hands files out of."""
        self.pipeline, self.model, self.folder = pipeline, as_model(pipeline, None), folder
        self.data, self.basis = data, basis
        if basis is not None and (data is None or self.model.task != "cells"):
            raise BibridgeError(
                "--basis names an embedding of the cells in --data. Give those, or leave it out."
            )

    def new_path(self, name: str) -> Path:
        """In a folder of its own, so that nothing is ever replaced."""
        return Path(mkdtemp(dir=self.folder), name)

    def keep(self, name: str, content: bytes) -> Path:
        """An upload, under as much of its own name as is safe on any system. Readers go by its suffix."""
        name = re.sub(r"[^\w .,()+-]", "_", re.split(r"[/\\]", name)[-1])[-_LONGEST_NAME:].strip(". ")
        (path := self.new_path(name or "upload")).write_bytes(content)
        return path

    def own(self, path: str) -> Path:
        if not (
            path.isprintable()
            and (found := Path(path).resolve()).is_relative_to(self.folder)
            and found.is_file()
        ):
            raise BibridgeError("The studio does not have this file. Upload it again.")
        return found

    def url(self, path: Path) -> str:
        return FILE_ROUTE + quote(str(path))

    def offer(self, label: str, name: str, write: Callable[[Path], object]) -> dict[str, str]:
        """A Save button for the file that `write` makes."""
        write(path := self.new_path(name))
        return {"label": label, "name": name, "url": self.url(path)}

    def offer_lines(self, name: str, lines: list[str]) -> dict[str, str]:
        content = "".join(f"{line}\n" for line in lines).encode(errors="replace")
        return self.offer("Save as text", f"{name}.txt", lambda path: path.write_bytes(content))


def seeded_stem(words: str, choices: Choices) -> str:
    return f"{file_stem(words)}-seed{choices.seed}"
