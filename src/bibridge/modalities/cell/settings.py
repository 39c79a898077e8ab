"""The [cells] section of a recipe."""

from typing import Literal

from pydantic import PositiveInt

from bibridge.data.holding_out import HoldOutSettings


class CellSettings(HoldOutSettings):
    section = "cells"
    kept = (
        "time_key",
        "from_time",
        "to_time",
        "label_key",
        "context_key",
        "rep",
        "tidy",
        "genes",
        "components",
        "protocol",
    )
    not_inherited = ("expression", "layer")
    always_hashed = (
        *("validation_share", "test_share", "split_seed", "time_key", "from_time", "to_time", "clone_key"),
        *(
            "label_key",
            "context_key",
            "split_key",
            "rep",
            "layer",
            "expression",
            "genes",
            "components",
            "protocol",
        ),
    )

    time_key: str | None = None
    from_time: str | None = None
    to_time: str | None = None
    clone_key: str | None = None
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
