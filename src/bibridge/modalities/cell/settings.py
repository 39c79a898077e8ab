"""The [cells] section of a recipe."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt, field_validator

from bibridge.data.holding_out import HoldOutSettings

TREATED = "any condition"
"""A screen has two times: the control, and this."""


class CellSettings(HoldOutSettings):
    section = "cells"
    kept = (
        "time_key",
        "from_time",
        "to_time",
        "times",
        "label_key",
        "context_key",
        "condition_key",
        "control",
        "rep",
        "tidy",
        "genes",
        "components",
        "protocol",
    )
    not_inherited = ("expression", "layer")

    time_key: str | None = None
    """The obs column of times. This and the other keys are found by their usual names."""
    from_time: str | None = None
    """The time of the progenitors. By default it is the first."""
    to_time: str | None = None
    """The time of the descendants. By default it is the last."""
    times: Literal["all"] | tuple[str, ...] | None = None
    """The times of one model. By default, data without clones uses all, and data with clones the two ends."""
    coupling: Literal["auto", "clones", "ot", "both"] = "auto"
    """How cells are paired. `auto` is `both` where clones link the times, and else `ot`."""
    all_cells: bool = True
    """Whether cells outside the linking clones are read, and the noise of genes measured. `ot` and `both` always do."""
    within: str | None = None
    """An obs column. Only cells of one of its groups are paired."""
    growth: str | None = None
    """An obs column of descendants in a unit of time, or `clones` to estimate them."""
    clone_key: str | None = None
    """The obs column or obsm matrix of clones."""
    giant_clones: Literal["keep", "drop"] = "drop"
    """`drop` takes up to three values that are far commoner than any other clone to mean no clone."""
    label_key: str | None = None
    """The obs column of cell types."""
    context_key: str | None = None
    """An obs column that the network is told of each early cell. If late cells have it too, pairs keep to it."""
    condition_key: str | None = None
    """The obs column of a screen's conditions, which one model learns from shared controls."""
    control: str | None = None
    """The value in that column that marks the controls. By default it is found by its usual names."""
    split_key: str | None = "split"
    """The obs column that says train, validation or test, if there is one."""
    split_by: Literal["values", "position"] = "values"
    """With `values`, a cell's split follows from its own values, so that copies of it and subsets of the file agree."""
    rep: str | None = None
    """An obsm embedding to use in place of the genes."""
    layer: str | None = None
    """The layer of the genes, or `raw`. By default it is X."""
    expression: Literal["auto", "counts", "logged"] = "auto"
    """What that matrix holds."""
    tidy: bool = True
    """Leaves out features that are not genes, passes over a z-scored X, and reads a type called NA as none."""
    genes: PositiveInt = 2000
    """How many of the most variable genes are kept."""
    components: PositiveInt = 64
    """How many principal components they are reduced to."""
    protocol: Literal["clean", "paper"] = "clean"
    """`paper` prepares the cells as the paper's appendix N does, with its leaks."""

    @field_validator("times", mode="before")
    @classmethod
    def _listed(cls, times: Any) -> Any:
        """The command line gives a list as 2,4,6."""
        if times is None or (isinstance(times, str) and times.casefold() == "all"):
            return times and "all"
        listed = times.split(",") if isinstance(times, str) else times if np.iterable(times) else [times]
        return tuple(str(time).strip() for time in listed if str(time).strip())

    @property
    def key(self) -> str:
        """The obs column of the times, or of the conditions."""
        return str(self.condition_key or self.time_key)

    @property
    def observed_times(self) -> tuple[str, ...]:
        """In order, once the times are filled in."""
        if self.condition_key:
            return str(self.control), TREATED
        return self.times if isinstance(self.times, tuple) else (str(self.from_time), str(self.to_time))
