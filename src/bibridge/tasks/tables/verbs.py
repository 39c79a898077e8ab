"""Translating the rows of one table into those of the other."""

from typing import Any

import torch

from bibridge.core.direction import Direction
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.numeric_table import NumericTable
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
        codec = direction.order(*self.model.codecs)[0]
        assert isinstance(codec, TableCodec)
        reading = Reading(**flags)
        table = codec.read(data, reading=reading)
        require_id_column(reading, table)
        if table.columns and not codec.columns:
            table = _by_position(table)
        return Sources(torch.from_numpy(codec.store(table)), table.ids)


def _by_position(table: NumericTable) -> NumericTable:
    """For a model that knows no names. The numbered ones of our own results still give an order."""
    numbered = [f"column_{number}" for number in range(table.values.shape[1])]
    if sorted(table.columns or ()) == sorted(numbered):
        return table.matching(numbered, len(numbered))
    warn(
        f"The model was trained without column names, so it reads the columns of {table.name} by position, "
        f"whatever the header says. Check that their order ({some_of(table.columns or ())}) is that of training."
    )
    return table
