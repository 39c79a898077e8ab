"""The whole job of predicting fates: an annotated copy of the cells, and plots."""

from pathlib import Path
from typing import Any, Literal

from bibridge.core.direction import Direction
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.shortages import memory_explained
from bibridge.sampling.sampling import Choices
from bibridge.tasks.verbs import FATE_SAMPLES, CellOptions, verbs_of


@memory_explained()
def annotate_fates(
    cells: Any,
    model: str | Path | Pipeline,
    *,
    out: str | Path | None = None,
    plots: str | Path | None = None,
    reverse: bool = False,
    from_time: str | float | None = None,
    to_time: str | float | None = None,
    to: Any = None,
    count: int = FATE_SAMPLES,
    state_key: str | None = None,
    basis: str | None = None,
    expression: Literal["auto", "counts", "logged"] = "auto",
    layer: str | None = None,
    seed: int = 0,
    sampler: str | None = None,
    steps: int | None = None,
    guidance: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Any:
    """A copy of `cells` (an AnnData or a file) with each progenitor's fates. docs/cells.md lists the new slots.

    `reverse` gives the likely progenitors of the late cells instead. `out` names an .h5ad file for the copy,
    and `plots` a folder for pictures on obsm[`basis`]. `state_key` groups the state-to-fate table.
    The times and `to` are those of `Pipeline.fates`.
    """
    return (
        verbs_of(as_model(model, device))
        .for_cells(CellOptions(from_time, to_time, to))
        .annotate_fates(
            cells,
            Direction.of(reverse),
            count,
            Choices(seed, sampler, steps, guidance),
            out=out,
            plots=plots,
            state_key=state_key,
            basis=basis,
            expression=expression,
            layer=layer,
            overwrite=overwrite,
        )
    )
