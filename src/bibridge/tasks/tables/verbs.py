"""Translating the rows of one table into those of the other."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.ids import are_distinct, id_keys
from bibridge.modalities.table.numeric_table import NumericTable, numbered_columns
from bibridge.modalities.table.reading import require_id_column
from bibridge.modalities.table.samples import Samples, in_pieces
from bibridge.modalities.table.settings import Reading
from bibridge.modalities.table.writing import require_result_format, write_results
from bibridge.runtime.errors import some_of, warn
from bibridge.runtime.files import require_free
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Crossing, Sources, sample_targets
from bibridge.tasks.verbs import SidedVerbs


@dataclass
class TableVerbs(SidedVerbs):
    instead = "use translate"
    varies_to_files = False

    encoding: str | None = None
    id_column: str | None = None
    decimal: str | None = None
    header: bool | None = None

    def translate(self, data: Any, count: int) -> np.ndarray:
        return translate_sources(
            self._sampling(count), self.sources(data, self.direction), self.direction, count
        )

    def translate_to_file(self, data: Any, out: Path, count: int, overwrite: bool) -> None:
        require_free(out, overwrite, [data])
        require_result_format(out)
        sampling, sources = self._sampling(count), self.sources(data, self.direction)
        samples = _samples(sampling, sources, self.direction, count)
        write_results(out, samples, self.columns(self.direction), sources.id_columns or sources.ids)

    def vary(self, source: Any, strength: float, count: int) -> np.ndarray:
        """(count, rows, columns)"""
        require_amount(Limit.COUNT, "count", count)
        sampling, away = Sampling.along_path(self.model, *self.choices), self.direction.opposite

        def there_and_back(rows: Tensor, _: Direction, first_row: int, *__: Any) -> Tensor:
            return sampling.round_trip(rows, away, strength, first_row)

        return (
            _samples(sampling, self.sources(source, away), away, count, there_and_back).whole().swapaxes(0, 1)
        )

    def columns(self, direction: Direction) -> list[str] | None:
        codec: Any = direction.order(*self.model.codecs)[1]
        return codec.columns

    def _sampling(self, count: int) -> Sampling:
        require_amount(Limit.COUNT, "count", count)
        self.model.require(self.direction)
        return Sampling.of(self.model, *self.choices)

    def sources(self, data: Any, direction: Direction) -> Sources:
        """The user's rows, encoded."""
        codec, other = direction.order(*self.model.codecs)
        assert isinstance(codec, TableCodec) and isinstance(other, TableCodec)
        reading = Reading(self.encoding, self.id_column, self.decimal, self.header)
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


def translate_sources(sampling: Sampling, sources: Sources, direction: Direction, count: int) -> np.ndarray:
    """(rows, count, columns), in the user's units."""
    return _samples(sampling, sources, direction, count).whole()


def _samples(
    sampling: Sampling, sources: Sources, direction: Direction, count: int, round_trip: Crossing | None = None
) -> Samples:
    codec = direction.order(*sampling.model.codecs)[0 if round_trip else 1]
    columns = codec.decode(torch.zeros(1, *codec.shape)).shape[1]
    pieces = (
        codec.decode(piece)
        for _, targets in sample_targets(sampling, sources, direction, count, cross=round_trip)
        for piece in in_pieces(targets.flatten(0, 1), columns)
    )
    return Samples((len(sources.endpoints), count, columns), pieces)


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
