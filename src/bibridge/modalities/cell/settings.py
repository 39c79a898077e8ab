"""The [cells] section of a recipe."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt, field_validator

from bibridge.data.holding_out import HoldOutSettings


class CellSettings(HoldOutSettings):
    section = "cells"
    kept = (
        "time_key",
        "from_time",
        "to_time",
        "times",
        "label_key",
        "context_key",
        "rep",
        "tidy",
        "genes",
        "components",
        "protocol",
    )
    not_inherited = ("expression", "layer")

    time_key: str | None = None
    from_time: str | None = None
    to_time: str | None = None
    times: Literal["all"] | tuple[str, ...] | None = None
    coupling: Literal["auto", "clones", "ot", "both"] = "clones"
    all_cells: bool = False
    within: str | None = None
    growth: str | None = None
    clone_key: str | None = None
    giant_clones: Literal["keep", "drop"] = "keep"
    label_key: str | None = None
    context_key: str | None = None
    split_key: str | None = "split"
    rep: str | None = None
    layer: str | None = None
    expression: Literal["auto", "counts", "logged"] = "auto"
    tidy: bool = False
    genes: PositiveInt = 2000
    components: PositiveInt = 64
    protocol: Literal["clean", "paper"] = "clean"

    @field_validator("times", mode="before")
    @classmethod
    def _listed(cls, times: Any) -> Any:
        """The command line gives a list as 2,4,6."""
        if times is None or (isinstance(times, str) and times.casefold() == "all"):
            return times and "all"
        listed = times.split(",") if isinstance(times, str) else times if np.iterable(times) else [times]
        return tuple(str(time).strip() for time in listed if str(time).strip())

    @property
    def observed_times(self) -> tuple[str, ...]:
        """In order, once the times are filled in."""
        return self.times if isinstance(self.times, tuple) else (str(self.from_time), str(self.to_time))
