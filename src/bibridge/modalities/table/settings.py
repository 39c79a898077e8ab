"""The [tables] section of a recipe."""

from typing import Literal

from pydantic import PositiveInt

from bibridge.data.holding_out import HoldOutSettings


class TableSettings(HoldOutSettings):
    section = "tables"
    free_to_change = not_inherited = ("source", "target")
    kept = ("max_width", "components")
    always_hashed = (
        *("validation_share", "test_share", "split_seed"),
        *("source", "target", "pair_by", "max_width", "components"),
    )

    source: str | None = None
    target: str | None = None
    pair_by: Literal["id", "position"] = "id"
    max_width: PositiveInt = 256
    components: PositiveInt = 64
