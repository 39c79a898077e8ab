"""Listing the files of a folder, without what systems and editors leave there."""

import os
from pathlib import Path

from bibridge.runtime.errors import warn

_LITTER = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "lost+found"}
    | {"system volume information", ".ipynb_checkpoints", ".appledouble"}
)


def list_files(folder: Path) -> list[str]:
    """The sorted relative names of all files below a folder, without hidden files and system litter."""
    names: list[str] = []

    def visit(directory: str, prefix: str, ancestors: frozenset[str]) -> None:
        real = os.path.realpath(directory)
        if real in ancestors:  # A link that leads back up.
            return
        try:
            with os.scandir(directory) as scan:
                children = [child for child in scan if not is_litter(child.name)]
        except OSError as error:
            warn(f"Cannot look inside {directory}: {error.strerror}.")
            return
        for child in children:
            if os.path.isdir(child) if child.is_symlink() else child.is_dir():  # noqa: PTH112
                visit(child.path, f"{prefix}{child.name}/", ancestors | {real})
            else:
                names.append(prefix + child.name)

    visit(str(folder), "", frozenset())
    return sorted(names)


def is_litter(name: str, *, hidden: bool = True) -> bool:
    """Whether a system or an editor left this file or folder. With `hidden`, all dot names count."""
    return name.startswith(("." if hidden else "._", "~$")) or name.lower() in _LITTER
