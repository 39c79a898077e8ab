"""The command line: parse, call, show. Commands import what they need, so that --help is instant."""

import atexit
import gc
import sys
import warnings
from functools import cache
from typing import Annotated

import typer

from bibridge.cli import captions, cells_and_tables, data, evaluating, studio, training
from bibridge.cli.options import as_command
from bibridge.cli.printing import show, show_error, show_warning
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.runtime.registry import import_plugin
from bibridge.runtime.shortages import memory_explained
from bibridge.runtime.version import VERSION

_OBJECTS_PER_COLLECTION = 100_000

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)

for command in (
    training.demo,
    data.inspect,
    data.prepare,
    training.train,
    training.distill,
    captions.imagine,
    captions.caption,
    captions.vary,
    captions.edit,
    cells_and_tables.translate,
    cells_and_tables.fates,
    evaluating.evaluate,
    evaluating.compare,
    training.import_,
    studio.studio,
):
    app.command(command.__name__.removesuffix("_"))(as_command(command))


def _show_version(asked: bool) -> None:
    if asked:
        show(f"bibridge {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE|FILE.py", help="Import this first, for its networks, codecs or tasks. Repeatable."
        ),
    ] = None,
) -> None:
    """Bidirectional diffusion bridges: train on pairs, translate both ways."""
    for name in plugin or ():
        import_plugin(name)


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends with status 2 and a short message, never a traceback."""
    keep_freed_memory()
    if arguments is None:
        _collect_garbage_seldom()
    with warnings.catch_warnings():
        warnings.simplefilter("always", BibridgeWarning)
        show_once = cache(show_warning)
        warnings.showwarning = lambda message, *_, **__: show_once(str(message))
        try:
            with memory_explained():
                app(arguments, prog_name="bibridge")
        except BibridgeError as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.strerror}: {error.filename}" if error.strerror and error.filename else str(error))


def _collect_garbage_seldom() -> None:
    """Importing torch makes many objects and no garbage, and Python would go through them again and again."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def _fail(message: str) -> None:
    show_error(message)
    sys.exit(2)
