"""The command that opens a model in the browser."""

from typing import Annotated

import bibridge
from bibridge import keywords
from bibridge.cli.printing import show
from bibridge.model.hub import PORTRAITS, built_in_folder
from bibridge.runtime.console import say
from bibridge.runtime.errors import require_between
from bibridge.runtime.signatures import Help


def studio(
    *,
    port: Annotated[int | None, Help("The port to listen on.", "the first free one from 7860")] = None,
    model: Annotated[str | None, Help("A model folder, a hub id, or a built-in model.", PORTRAITS)] = None,
    seed: keywords.Seed = 0,
    device: keywords.Device = None,
    data: Annotated[str | None, Help("Your cells to explore, or your pictures to offer as examples.")] = None,
    basis: Annotated[
        str | None, Help("Cells: the obsm embedding of the map.", "a usual one, such as X_umap")
    ] = None,
) -> None:
    """Try a model in the browser, on this machine only."""
    from bibridge.studio.server import serve, wait_for_interrupt

    require_between("port", 1 if port is None else port, 1, 65535)
    pipeline = bibridge.Pipeline.from_pretrained(model or str(built_in_folder(PORTRAITS)), device=device)
    with serve(pipeline, model or PORTRAITS, port, seed, data, basis) as url:
        show(url)
        say("Open that address in a browser. Ctrl+C stops the studio.")
        wait_for_interrupt()
