"""The [tables] section of a recipe, and what it says of how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from bibridge.data.holding_out import HoldOutSettings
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
    def id_columns(self) -> list[str]:
        """Two tables may name their ids differently."""
        return [self.id_column, *map(str.strip, self.id_column.split(","))] if self.id_column else []


class TableSettings(HoldOutSettings):
    section = "tables"
    free_to_change = not_inherited = ("source", "target", *READING_KEYS)
    kept = ("max_width", "components", "logs")

    source: str | None = None
    target: str | None = None
    pair_by: Literal["id", "position"] = "id"
    max_width: PositiveInt = 256
    components: PositiveInt = 64
    logs: Literal["counts", "whole-numbers", "none"] = "whole-numbers"
    encoding: str | None = None
    id_column: str | None = None
    decimal: Literal["point", "comma"] | None = None
    header: bool | None = None

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, self.id_column, self.decimal, self.header)
