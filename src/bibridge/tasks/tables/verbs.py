"""Translating the rows of one table into those of the other."""

from typing import Any

import torch

from bibridge.core.direction import Direction
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.reading import require_id_column
from bibridge.modalities.table.settings import Reading
from bibridge.runtime.errors import BibridgeError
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
        return Sources(torch.from_numpy(codec.store(table)), table.ids)
