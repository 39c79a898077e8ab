"""All that a command prints. Under torchrun, one process speaks for all."""

import os
import sys
from typing import TextIO

from bibridge.runtime.errors import printable


def show(*results: object) -> None:
    """A line for each."""
    if _rank() == "0":
        for result in results:
            _write(result, sys.stdout)


def show_warning(message: object) -> None:
    if _rank() == "0":
        _write(f"Warning: {message}", sys.stderr)


def show_error(message: str) -> None:
    """From every process, since one may fail alone."""
    _write(f"Error: {message}" if _rank() == "0" else f"Error in process {_rank()}: {message}", sys.stderr)


def _write(text: object, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n")
    stream.flush()


def _rank() -> str:
    return os.environ.get("RANK", "0")
