"""The [tables] section of a recipe, and what it says of how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from bibridge.data.holding_out import HoldOutSettings
from bibridge.modalities.table.ids import name_key
from bibridge.runtime.errors import BibridgeError

READING_KEYS = ("encoding", "id_column", "decimal", "header")


@dataclass(frozen=True)
class Reading:
    """The user's word on what a file may leave open."""

    encoding: str | None = None
    id_column: str | None = None
    decimal: str | None = None
    header: bool | None = None
    known_columns: Sequence[Sequence[str]] = ()
    """A row that has all the names of one of these is a header, although the names may be numbers."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise BibridgeError(f"--decimal must be point or comma, not {self.decimal!r}.")

    @property
    def id_keys(self) -> list[str]:
        """Several columns may name a row together, and two tables may name their ids differently."""
        names = [self.id_column, *map(str.strip, self.id_column.split(","))] if self.id_column else []
        return list(dict.fromkeys(map(name_key, filter(None, names))))


class TableSettings(HoldOutSettings):
    section = "tables"
    free_to_change = ("source", "target", *READING_KEYS)
    not_inherited = (*free_to_change, "copies", "fill_values")
    kept = ("max_width", "components", "logs")

    source: str | None = None
    """As --source."""
    target: str | None = None
    """As --target."""
    pair_by: Literal["id", "position"] = "id"
    """With `position`, row n of one table belongs with row n of the other, whatever their ids."""
    copies: Literal["together", "apart"] = "together"
    """With `apart`, equal rows count as separate observations, and may fall into different splits."""
    fill_values: Literal["refuse", "keep"] = "refuse"
    """With `keep`, a number such as -9999 is a measurement, however far it lies from the others."""
    max_width: PositiveInt = 256
    """A side with more columns is reduced to principal components."""
    components: PositiveInt = 64
    """How many components that leaves."""
    logs: Literal["counts", "whole-numbers", "none"] = "counts"
    """Which columns get log1p. `whole-numbers` includes those that fill a common scale, as pixels do."""
    encoding: str | None = None
    """As --encoding."""
    id_column: str | None = None
    """As --id-column."""
    decimal: Literal["point", "comma"] | None = None
    """As --decimal."""
    header: bool | None = None
    """As --header and --no-header."""

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, self.id_column, self.decimal, self.header)
