"""Keeping the places of a user's files out of a model that they pass on."""

import re
from pathlib import PureWindowsPath
from typing import Any

# From the root, a drive, a network share, a home or a parent folder. A hub id such as owner/name is none.
_PATH = re.compile(r"(/|\\\\|[A-Za-z]:[/\\]|~[\w.-]*[/\\]|\.\.[/\\]|file://)[^\n]+")
_HOMES = ("home", "users")


def without_paths(content: Any) -> Any:
    """JSON in which each path is cut down to its last name, as in .../cells.h5ad."""
    if isinstance(content, dict):
        return {key: without_paths(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return type(content)(map(without_paths, content))
    if not (isinstance(content, str) and _PATH.fullmatch(content)):
        return content
    path = PureWindowsPath(content)  # It takes either kind of slash.
    return "..." if path.parent.name.lower() in _HOMES else f".../{path.name}"
