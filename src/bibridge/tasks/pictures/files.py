"""Where translations of pictures are written: the one file that is named, or a file for each in a folder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from bibridge.layouts.sides import is_path
from bibridge.layouts.two_folders import files_in
from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.files import (
    LOSSLESS_SUFFIXES,
    WRITTEN_SUFFIXES,
    is_image_name,
    lossless_suffix,
    save_image,
)
from bibridge.modalities.picture.picture import Picture
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_folder, require_free
from bibridge.runtime.limits import require_result
from bibridge.tasks.pictures.given import pictures_for
from bibridge.tasks.pictures.reading import picture_sides


@dataclass(frozen=True)
class Destination:
    sources: list[Any]
    stems: list[str]
    """Of each source, below the folder."""
    out: Path
    endings: list[str]
    """Of the names of each source's results."""
    searched: bool
    """Whether the sources were found in a folder, and not named one by one."""

    @classmethod
    def of(cls, data: Any, content: Content, out: Path, endings: list[str], count: int) -> Self:
        data = Path(data).expanduser() if is_path(data) else data
        if searched := is_path(data) and data.is_dir():
            names = files_in(data, picture_sides().files)
            if out.resolve().is_relative_to(data.resolve()):
                raise BibridgeError(f"{out} lies in {data}, which holds the input. Choose another --out.")
            sources: list[Any] = [data / name for name in names]
        else:
            sources = pictures_for(content, data)
            names = [Path(each).name if is_path(each) else str(n) for n, each in enumerate(sources, start=1)]
        require_result(len(sources), "pictures", count, (1, 1, 1), streamed=True)  # No size is known yet.
        stems = [name.rpartition(".")[0] or name for name in names]
        uses = Counter((stem + ending).casefold() for stem in stems for ending in endings)
        stems = [
            stem if all(uses[(stem + ending).casefold()] == 1 for ending in endings) else f"{stem} ({n})"
            for n, stem in enumerate(stems, start=1)
        ]
        destination = cls(sources, stems, out, endings, searched)
        if destination.is_file and (pictures := len(sources) * count) != 1:
            raise BibridgeError(f"{out} can hold one picture, and there are {pictures:,}. Name a folder.")
        return destination

    @property
    def is_file(self) -> bool:
        return is_image_name(self.out.name) and not self.out.is_dir()

    def require_free(self, overwrite: bool) -> None:
        if not self.is_file:
            require_folder(self.out)
            taken = (path for suffix in LOSSLESS_SUFFIXES for path in self._paths(suffix) if path.exists())
            require_free(taken, overwrite, self.sources)
        elif self.out.suffix.lower() not in WRITTEN_SUFFIXES:
            raise BibridgeError(f"{self.out} cannot be written. End it in {', '.join(WRITTEN_SUFFIXES)}.")
        else:
            require_free(self._paths(self.out.suffix), overwrite, self.sources)

    def of_only(self, kept: Sequence[Any]) -> Self:
        own = set(map(id, kept))
        stems = [stem for stem, source in zip(self.stems, self.sources, strict=True) if id(source) in own]
        return replace(self, sources=list(kept), stems=stems)

    def write(self, pictures: Iterable[Picture]) -> None:
        paths = self._paths(self.out.suffix if self.is_file else ".png")
        for picture, path in zip(pictures, paths, strict=True):
            save_image(picture, path if self.is_file else path.with_suffix(lossless_suffix(picture)))

    def _paths(self, suffix: str) -> list[Path]:
        folder, stems = (self.out.parent, [self.out.stem]) if self.is_file else (self.out, self.stems)
        return [folder / f"{stem}{ending}{suffix}" for stem in stems for ending in self.endings]
