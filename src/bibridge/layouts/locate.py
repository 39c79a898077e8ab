"""Finding the file that a table means, although the table was written on another machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from bibridge.data.folders import list_files
from bibridge.data.sources import Skip, Split
from bibridge.data.split_names import split_of_folders
from bibridge.layouts import skips
from bibridge.layouts.file_names import comparable, is_companion
from bibridge.layouts.sides import FileModality

_EXACT = float("inf")
_LINK = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|~/|[a-z]:/", re.IGNORECASE)
_LIKELY_FOLDER = re.compile(r"image|img|photo|picture|flicke?r", re.IGNORECASE)


def is_link(name: str) -> bool:
    return _LINK.match(name) is not None


class Locator:
    """Looks in `folder`. With `look_around`, also beside it, as from COCO's annotations/ to val2017/."""

    def __init__(self, modality: FileModality, folder: Path, split: Split | None, look_around: bool) -> None:
        self._folder = os.path.abspath(folder)  # noqa: PTH100 - resolving would follow a cache's links away
        self._parent = str(Path(self._folder).parent)
        self._modality, self._split, self._look_around = modality, split, look_around

    def find_all(self, names: Iterable[str]) -> dict[str, str | Skip]:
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
                    found[name] = Skip(name, skips.MISSING_FILE)
        return found

    def _find(self, name: str) -> tuple[str | Skip, float]:
        """The path, and how many parts of the name agree with it unless all do."""
        if is_link(name):
            return Skip(name, skips.LINK.format(self._modality.noun)), _EXACT
        if path := _existing(self._folder, name):
            return path, _EXACT
        if self._look_around and (path := _existing(self._parent, name)) and self._is_bare:
            return path, _EXACT
        parts = [part for part in comparable(name).split("/") if part not in ("", ".")]
        for start in range(len(parts)):
            if not (paths := self._by_ending.get("/".join(parts[start:]))):
                continue
            paths = list(filter(self._modality.is_file, paths)) or paths
            paths = [path for path in paths if not is_companion(self._relative(path))] or paths
            if len(paths) > 1:
                paths = [path for path in paths if split_of_folders(self._relative(path)) == self._split]
            if len(paths) != 1:
                return Skip(name, skips.MISSING_FILE if start else skips.AMBIGUOUS_NAME), _EXACT
            # Leading folders may differ only if they are another machine's, or lie above ours.
            depth = self._relative(paths[0]).count("/") + 1
            if not start or depth == len(parts) - start or _ABSOLUTE.match(comparable(name)):
                return paths[0], len(parts) - start if start else _EXACT
            break
        return Skip(name, skips.MISSING_FILE), _EXACT

    def _relative(self, path: str) -> str:
        base = self._folder if path.startswith(self._folder + os.sep) else self._parent
        return path[len(base) :].replace(os.sep, "/").lstrip("/")

    @cached_property
    def _is_bare(self) -> bool:
        return not any(map(self._modality.is_file, list_files(Path(self._folder))))

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Paths under each ending of their names: c.jpg, b/c.jpg, a/b/c.jpg, and those without .jpg."""
        folders = [Path(self._folder)]
        if (
            self._look_around and self._is_bare
        ):  # Only likely ones, since the parent may be a whole home folder.
            siblings = sorted({*Path(self._parent).glob("*/")} - {*folders})
            folders += [
                s for s in siblings if _LIKELY_FOLDER.search(s.name) or split_of_folders(f"{s.name}/")
            ]
        # Files of unknown formats count, so that they are skipped as such and not as missing.
        files = (
            os.path.normpath(f"{folder}/{name}")
            for folder in folders
            for name in list_files(folder)
            if self._modality.is_file(name) or self._modality.may_be_file(name)
        )
        index = defaultdict(list)
        for path in files:
            parts = comparable(self._relative(path)).split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                index[ending].append(path)
                index[ending.rpartition(".")[0]].append(path)
        return index


def _existing(folder: str, name: str) -> str | None:
    # Strings, because pathlib would take most of the time on a million rows.
    path = os.path.normpath(os.path.join(folder, name.replace("\\", "/")))  # noqa: PTH118
    return path if os.path.isfile(path) else None  # noqa: PTH113


def _folder_of(name: str) -> str:
    return comparable(name).rpartition("/")[0]
