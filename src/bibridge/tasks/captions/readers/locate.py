"""Finding the file that a table means, although the table was written on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bibridge.data.folders import list_files
from bibridge.data.sources import Split
from bibridge.data.split_names import split_of_folders
from bibridge.modalities.picture.files import MISSING_FILE, UNSUPPORTED_IMAGE, is_image_name, may_be_image
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.file_names import is_companion

_EXACT = float("inf")
_LINK = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|~/|[a-z]:/", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"image|img|photo|picture|flicke?r", re.IGNORECASE)


class NotFound(NamedTuple):
    reason: str


def is_link(name: str) -> bool:
    return _LINK.match(name) is not None


class ImageLocator:
    """Looks in `folder`. With `look_around`, also beside it, as from COCO's annotations/ to val2017/."""

    def __init__(self, folder: Path, split: Split | None, *, look_around: bool) -> None:
        self._folder = os.path.abspath(folder)  # noqa: PTH100 - resolving would follow a cache's links away
        self._split = split
        self._look_around = look_around

    def find_all(self, names: Iterable[str]) -> dict[str, str | NotFound]:
        """The absolute path for each name, or why there is none."""
        matches = {name: self._find(name) for name in dict.fromkeys(names)}
        found = {name: path for name, (path, _) in matches.items()}
        # cats/1.jpg, if absent, must not lend its caption to the file that dogs/1.jpg means.
        claims: dict[object, dict[str, float]] = defaultdict(dict)
        if any(fit < _EXACT for _, fit in matches.values()):
            for name, (path, fit) in matches.items():
                claims[path][_folder_of(name)] = fit
            for name, (path, fit) in matches.items():
                rivals = (other for folder, other in claims[path].items() if folder != _folder_of(name))
                if fit < _EXACT and any(other >= fit for other in rivals):
                    found[name] = NotFound(MISSING_FILE)
        return found

    def _find(self, name: str) -> tuple[str | NotFound, float]:
        """The path, and how many parts of the name agree with it unless all do."""
        if is_link(name):
            return NotFound(reasons.IMAGE_IS_LINK), _EXACT
        if path := _existing(self._folder, name):
            return path, _EXACT
        if self._look_around and (path := _existing(self._parent, name)) and not self._own_images:
            return path, _EXACT
        parts = [part for part in _comparable(name).split("/") if part not in ("", ".")]
        for start in range(len(parts)):
            if not (paths := self._by_ending.get("/".join(parts[start:]))):
                continue
            paths = [path for path in paths if not is_companion(self._relative(path))] or paths
            if len(paths) > 1:
                paths = [path for path in paths if split_of_folders(self._relative(path)) == self._split]
            if len(paths) != 1:
                return NotFound(reasons.AMBIGUOUS_NAME if not start else MISSING_FILE), _EXACT
            # Leading folders may differ only if they are another machine's, or lie above ours.
            depth = self._relative(paths[0]).count("/") + 1
            if not start or depth == len(parts) - start or _ABSOLUTE.match(_comparable(name)):
                return paths[0], len(parts) - start if start else _EXACT
            break
        unsupported = parts and parts[-1] in self._other_formats
        return NotFound(UNSUPPORTED_IMAGE if unsupported else MISSING_FILE), _EXACT

    @property
    def _parent(self) -> str:
        return str(Path(self._folder).parent)

    def _relative(self, path: str) -> str:
        base = self._folder if path.startswith(self._folder + os.sep) else self._parent
        return path[len(base) :].replace(os.sep, "/").lstrip("/")

    @cached_property
    def _own_images(self) -> list[str]:
        return _images_in(Path(self._folder))

    @cached_property
    def _other_formats(self) -> set[str]:
        """The names of files that may be images of unknown formats, with and without their suffixes."""
        names = (_comparable(name).rpartition("/")[2] for name in list_files(Path(self._folder)))
        return {form for name in names if may_be_image(name) for form in (name, name.rpartition(".")[0])}

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Image paths under each ending of their names: c.jpg, b/c.jpg, a/b/c.jpg, and those without .jpg."""
        images = self._own_images
        if not images and self._look_around:
            # Only likely folders, since the parent may be a whole home folder.
            images = [
                path
                for sibling in sorted(Path(self._parent).glob("*/"))
                if _IMAGE_FOLDER.search(sibling.name) or split_of_folders(f"{sibling.name}/")
                for path in _images_in(sibling)
            ]
        index = defaultdict(list)
        for path in images:
            parts = _comparable(self._relative(path)).split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                index[ending].append(path)
                index[ending.rpartition(".")[0]].append(path)
        return index


def _existing(folder: str, name: str) -> str | None:
    # Strings, because pathlib would take most of the time on a million rows.
    path = os.path.normpath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH118
    return path if os.path.isfile(path) else None  # noqa: PTH113


def _images_in(folder: Path) -> list[str]:
    return [os.path.normpath(f"{folder}/{name}") for name in list_files(folder) if is_image_name(name)]


def _folder_of(name: str) -> str:
    return _comparable(name).rpartition("/")[0]


def _comparable(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()
