"""Under torchrun, one process speaks for all."""

import os
import sys


def show(result: object) -> None:
    if _rank() == "0":
        print(result)


def show_warning(message: object, *_: object, **__: object) -> None:
    if _rank() == "0":
        print(f"Warning: {message}", file=sys.stderr)


def show_error(message: str) -> None:
    """From every process, since one may fail alone."""
    print(
        f"Error: {message}" if _rank() == "0" else f"Error in process {_rank()}: {message}", file=sys.stderr
    )


def _rank() -> str:
    return os.environ.get("RANK", "0")
