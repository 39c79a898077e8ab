"""Translating the rows of one table into those of the other."""

from itertools import combinations
from typing import Any

import torch

from bibridge.core.direction import Direction
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.ids import are_distinct, id_keys
from bibridge.modalities.table.numeric_table import NumericTable, numbered_columns
from bibridge.modalities.table.reading import require_id_column
from bibridge.modalities.table.settings import Reading
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.sampling.targets import Sources
from bibridge.tasks.row_verbs import RowVerbs


class TableVerbs(RowVerbs):
    instead = "use translate"

    def sources(
        self,
        data: Any,
        direction: Direction,
        expression: str = "auto",
        layer: str | None = None,
        **flags: Any,
    ) -> Sources:
        if layer or expression != "auto":
            raise BibridgeError(
                "--expression and --layer are for cells, and this model reads a table. Leave them out."
            )
        codec, other = direction.order(*self.model.codecs)
        assert isinstance(codec, TableCodec) and isinstance(other, TableCodec)
        reading = Reading(**flags)
        table = codec.read(data, reading=reading)
        require_id_column(reading, table)
        if not reading.id_column:
            table = _with_spare_ids(table, [*(table.columns or ()), *(other.columns or ())])
        codec.refuse_fill_values(table)
        if table.columns and not codec.columns and table.columns != numbered_columns(codec.column_count):
            warn(
                f"The model was trained without column names, so it reads the columns of {table.name} by position, "
                f"whatever the header says. Check that their order ({some_of(table.columns)}) is that of training."
            )
        return Sources(torch.from_numpy(codec.store(table)), table.ids, id_columns=table.id_columns)


def _with_spare_ids(table: NumericTable, modelled: list[str]) -> NumericTable:
    """Where no ids tell the rows apart, results get the fewest other columns that do, or else the first."""
    if table.has_ids and are_distinct(table.ids or []):
        return table
    spare = {name: id_keys(cells) for name, cells in table.candidates.items() if name not in modelled}
    own = tuple(name for name in table.id_columns if name in spare)
    others = [name for name in spare if name not in own][:6]
    for names in (own + more for size in (1, 2, 3) for more in combinations(others, size)):
        if are_distinct([*zip(*(spare[name] for name in names), strict=True)]):
            return table.with_ids_from(names)
    is_grouping = others and not table.has_ids and len({*spare[others[0]]}) > 2
    return table.with_ids_from(others[:1]) if is_grouping else table
