"""The command that opens a model in the browser."""

from typing import Annotated

from typer import Option

from bibridge.cli import options
from bibridge.cli.printing import show
from bibridge.model.hub import PORTRAITS, built_in_folder, showcase
from bibridge.runtime.console import say


def studio(
    port: Annotated[
        int | None,
        Option(min=1, max=65535, help="The port to listen on.", show_default="the first free one from 7860"),
    ] = None,
    model: Annotated[
        str | None, Option(help="A model folder, a hub id, or a built-in model.", show_default=PORTRAITS)
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    data: Annotated[
        str | None, Option(help="Your cells to explore, or your pictures to offer as examples.")
    ] = None,
    basis: Annotated[
        str | None,
        Option(help="Cells: the obsm embedding of the map.", show_default="a usual one, such as X_umap"),
    ] = None,
) -> None:
    """Try a model in the browser, on this machine only."""
    from bibridge.studio.server import serve, wait_for_interrupt

    pipeline = options.open_pipeline(model or str(built_in_folder(showcase())), device)
    with serve(pipeline, model or showcase(), port, seed, data, basis) as url:
        show(url)
        say("Open that address in a browser. Ctrl+C stops the studio.")
        wait_for_interrupt()
