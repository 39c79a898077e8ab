"""Where translations of pictures are written: the one file that is named, or a file for each in a folder."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from PIL import Image

from bibridge.layouts.sides import is_path
from bibridge.layouts.two_folders import files_in
from bibridge.modalities.picture.files import (
    LOSSLESS_SUFFIXES,
    WRITTEN_SUFFIXES,
    UnreadableImage,
    is_image_name,
    lossless_suffix,
    open_as_stored,
    save_image,
)
from bibridge.modalities.picture.inputs import ImageInput, as_images
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import require_folder, require_free
from bibridge.runtime.limits import require_result
from bibridge.tasks.pictures.reading import picture_sides


@dataclass(frozen=True)
class Destination:
    sources: list[ImageInput]
    stems: list[str]
    """Of each source, below the folder."""
    out: Path
    count: int
    searched: bool
    """Whether the sources were found in a folder, and not named one by one."""

    @classmethod
    def of(cls, data: Any, out: Path, count: int) -> Self:
        if searched := is_path(data) and Path(data).expanduser().is_dir():
            names = files_in(folder := Path(data).expanduser(), picture_sides().files)
            if out.resolve().is_relative_to(folder.resolve()):
                raise BibridgeError(
                    f"{out} lies in {data}, whose pictures are the input. Choose another --out."
                )
            sources: list[ImageInput] = [folder / name for name in names]
        else:
            sources = as_images(Path(data).expanduser() if is_path(data) else data)
            names = [
                Path(each).name if isinstance(each, str | Path) else f"{n}.png"
                for n, each in enumerate(sources, start=1)
            ]
        require_result(
            len(sources), "pictures", count, (1, 1, 1), streamed=True
        )  # Their sizes are not known yet.
        stems = [name.rpartition(".")[0] or name for name in names]
        uses = Counter(stem.casefold() for stem in stems)
        stems = [
            stem if uses[stem.casefold()] == 1 else f"{stem} ({n})" for n, stem in enumerate(stems, start=1)
        ]
        return cls(sources, stems, out, count, searched)

    @property
    def is_file(self) -> bool:
        return is_image_name(self.out.name) and not self.out.is_dir()

    def require_free(self, overwrite: bool) -> None:
        if not self.is_file:
            require_folder(self.out)
            taken = (path for suffix in LOSSLESS_SUFFIXES for path in self._paths(suffix) if path.exists())
            require_free(taken, overwrite, self.sources)
        elif (pictures := len(self.sources) * self.count) != 1:
            raise BibridgeError(
                f"{self.out} can hold one picture, and there are {pictures:,}. Name a folder."
            )
        elif self.out.suffix.lower() not in WRITTEN_SUFFIXES:
            raise BibridgeError(f"{self.out} cannot be written. End it in {', '.join(WRITTEN_SUFFIXES)}.")
        else:
            require_free(self.out, overwrite, self.sources)

    def readable(self) -> Self:
        """A named file must be readable. In a folder, one bad file costs only its own translation."""
        if not self.searched:
            return self
        kept = [place for place, source in enumerate(self.sources) if _opens(source)]
        if not kept:
            raise BibridgeError("None of the pictures could be read.")
        return replace(self, sources=[self.sources[n] for n in kept], stems=[self.stems[n] for n in kept])

    def write(self, pictures: Iterable[Image.Image]) -> None:
        paths = self._paths(".png")
        for picture, path in zip(track(pictures, "Translating", len(paths)), paths, strict=True):
            save_image(picture, self.out if self.is_file else path.with_suffix(lossless_suffix(picture)))

    def _paths(self, suffix: str) -> list[Path]:
        endings = [f"-{number + 1}" for number in range(self.count)] if self.count > 1 else [""]
        return [self.out / f"{stem}{ending}{suffix}" for stem in self.stems for ending in endings]


def _opens(source: ImageInput) -> bool:
    try:
        open_as_stored(source)
    except UnreadableImage as error:
        warn(f"Skipped {source}: {error.reason}.")
        return False
    return True
