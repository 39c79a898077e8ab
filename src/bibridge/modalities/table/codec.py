"""The codec of one side of two paired tables."""

import json
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.data.matrices import Matrix, dense, stored_values
from bibridge.data.projection import Projection
from bibridge.modalities.cell.expression import LARGEST_LOG
from bibridge.modalities.table.fill_values import fill_value_error, find_codes, refuse_fill_values
from bibridge.modalities.table.ids import is_id_name
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.reading import open_numbers, pick_again
from bibridge.modalities.table.settings import Reading, TableSettings
from bibridge.modalities.table.sheet import Sheet
from bibridge.model.codec import Codec, CodecState

_LARGEST_EXPONENT = 80.0
"""Keeps a wild sample finite, even in float32."""
_FARTHEST = 10
"""In deviations of the training rows."""


class TableCodec(Codec):
    """log1p of counts, standardised columns, principal axes if there are many, then zeros up to `shape`."""

    kind = "vectors"
    modality = "table"
    used: Tensor
    """Which places of an endpoint are not padding."""

    def __init__(
        self,
        projection: Projection,
        logged: np.ndarray,
        non_negative: np.ndarray,
        columns: list[str] | None,
        slot: str | None,
        settings: TableSettings,
        trained_on: str,
        padded_width: int = 0,
        id_column: str | None = None,
        sketch: np.ndarray | None = None,
    ) -> None:
        """`id_column` is as --id-column. `sketch` sums up the training pairs, for tasks.tables.splitting."""
        super().__init__()
        self.projection, self.logged, self.non_negative = projection, logged, non_negative
        self.columns, self.slot, self.settings, self.trained_on = columns, slot, settings, trained_on
        self.id_column, self.sketch = id_column, sketch
        self.width, self.column_count = projection.width, len(logged)
        self.pad_to(padded_width)

    @classmethod
    def fit(cls, table: NumericTable, settings: TableSettings, trained_on: str = "") -> Self:
        """`table` holds the training rows only. `trained_on` is a digest of which rows they are."""
        wide = table.values.shape[1] > settings.max_width
        values = table.values if wide else dense(table.values)
        logged, non_negative, same_units = _judge_columns(values)
        if settings.logs == "none" or (settings.logs == "counts" and _are_levels(values)):
            logged = np.zeros_like(logged)
        values = _log(values, logged)
        # Among thousands of genes, standardising would let those seen in one cell outweigh the rest.
        projection = Projection.standardising(values, each_column=not (wide and same_units))
        if wide:
            projection = projection.reduced(values, min(settings.components, settings.max_width))
        ids = [*filter(None, table.id_columns)]
        id_column = ",".join(ids) if ids[1:] or not all(map(is_id_name, ids)) else None
        columns, slot = table.columns, table.slot
        return cls(projection, logged, non_negative, columns, slot, settings, trained_on, id_column=id_column)

    @classmethod
    def fitted(cls, items: Any, recipe: Recipe) -> Self:
        table = pick_again(items, "the table", None, None)
        if recipe[TableSettings].fill_values == "refuse":
            refuse_fill_values(table)
        return cls.fit(table, recipe[TableSettings])

    def checked(self, items: Any) -> np.ndarray:
        table = self.read(items)
        self.refuse_fill_values(table)
        return dense(table.values)

    def refuse_fill_values(self, table: NumericTable) -> None:
        """In new rows, which may be too few to judge by, and so are compared with the training rows."""
        if self.settings.fill_values == "keep":
            return
        rows, columns, codes = find_codes(table.values)
        logged, spread = self.logged[columns], self.projection.spread[columns]
        distance = np.abs(_log(codes[None], logged)[0] - self.projection.centre[columns])
        # Counts have long tails, and may reach 99 or 999 by chance.
        far = (distance > _FARTHEST * spread) & (np.abs(codes) > 9000 * (logged | (spread == 0)))
        if (found := np.flatnonzero(far | ((codes < 0) & self.non_negative[columns]))).size:
            raise fill_value_error(table, int(rows[found[0]]), int(columns[found[0]]))

    def pad_to(self, width: int) -> None:
        self.shape = (max(width, self.width),)
        self.register_buffer("used", torch.arange(self.shape[0]) < self.width)

    def read(self, data: Any, name: str = "the table", reading: Reading | None = None) -> NumericTable:
        """This side's slot of a file or an object, with its columns in the order of training."""
        if self.column_count > 1 and _is_one_row(data):
            data = np.asarray(data)[None]
        reading = replace(reading or Reading(), known_columns=[self.columns] if self.columns else [])
        content, name = open_numbers(data, name, reading)
        # Ids that were known by their place are not there in a table of just the model's width.
        is_bare = isinstance(content, Sheet) and content.width == self.column_count
        if not (reading.id_column or is_bare):
            reading = replace(reading, id_column=self.id_column)
        table = pick_again(content, name, self.slot, self.columns, reading)
        return replace(table.matching(self.columns, self.column_count), slot=self.slot)

    def store(self, raw: Any) -> np.ndarray:
        values = self.read(raw).values
        values = dense(values) if self.projection.axes is None else values
        codes = self.projection.encode(_log(values, self.logged))
        return np.pad(codes.astype(np.float32), [(0, 0), (0, self.shape[0] - self.width)])

    def decode(self, endpoints: Tensor) -> np.ndarray:
        """(..., column_count) float64, in the user's units."""
        values = self.projection.decode(endpoints[..., : self.width].detach().cpu().double().numpy())
        np.minimum(values, _LARGEST_EXPONENT, out=values, where=self.logged)
        np.expm1(values, out=values, where=self.logged)
        return np.maximum(values, 0, out=values, where=self.non_negative)

    def state(self) -> CodecState:
        config = {
            "slot": self.slot,
            "settings": self.settings.model_dump(),
            "trained_on": self.trained_on,
            "padded_width": self.shape[0],
        }
        if self.id_column:
            config["id_column"] = self.id_column
        tensors = {"logged": torch.tensor(self.logged), "non_negative": torch.tensor(self.non_negative)}
        if self.sketch is not None:
            tensors["sketch"] = torch.tensor(self.sketch)
        documents = {"columns.json": json.dumps(self.columns)}
        return CodecState(config, self.projection.tensors() | tensors, documents)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config: dict[str, Any] = state.config | {"settings": TableSettings(**state.config["settings"])}
        return cls(
            Projection.from_tensors(state.tensors),
            state.tensors["logged"].numpy(),
            state.tensors["non_negative"].numpy(),
            json.loads(state.documents["columns.json"]),
            sketch=state.tensors["sketch"].numpy() if "sketch" in state.tensors else None,
            **config,
        )


def _is_one_row(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and not data.dtype.names
    return isinstance(data, list | tuple) and bool(data) and all(map(np.isscalar, data))


def _judge_columns(values: Matrix) -> tuple[np.ndarray, np.ndarray, bool]:
    """Which columns to log, which cannot be negative, and whether all are amounts of one kind."""
    lowest, highest = (dense(extreme).ravel() for extreme in (values.min(0), values.max(0)))
    stored = stored_values(values)
    if isinstance(values, np.ndarray):
        whole = (values == values.round()).all(0)
    else:
        whole = np.bincount(values.indices, stored != stored.round(), len(lowest)) == 0
    counts = whole & (lowest >= 0)
    mostly_zero = lowest.min() >= 0 and 2 * np.count_nonzero(stored) < np.prod(values.shape)
    # In a table of counts, raw or normalised, a gene that is rare in training need not be rare later.
    count_table = mostly_zero and highest.max() > (1 if counts.all() else LARGEST_LOG)
    # A logarithm does nothing for flags, nor for whole numbers that stay far from zero, such as years.
    logged = (counts & (highest > 2 * lowest + 1)) | (count_table & (lowest < highest))
    return logged, counts | (lowest == 0) | mostly_zero, bool(mostly_zero or counts.all())


def _are_levels(values: Matrix) -> bool:
    """Whether the columns fill one scale up to its top, as pixels do. Counts thin out long before theirs."""
    highest, stored = dense(values.max(0)).ravel(), stored_values(values)
    top, used = highest.max(), highest[highest > 0]
    if len(used) < 3 or top < 15 or stored.min() < 0 or np.median(used) < top / 2:
        return False
    # Dark pictures seldom come near the top, but then they stop at that of their bit depth.
    saturated = top in (255, 4095, 65535) and np.count_nonzero(stored == top) > 1
    return bool(saturated or np.count_nonzero(stored > 0.75 * top) > 0.05 * np.count_nonzero(stored))


def _log(values: Matrix, logged: np.ndarray) -> Matrix:
    """Mirrored at zero, in case new data is negative where the training data never was."""
    copy = values.copy()
    stored = stored_values(copy)
    where = logged if isinstance(copy, np.ndarray) else logged[copy.indices]
    np.copysign(np.log1p(np.abs(stored)), stored, out=stored, where=where)
    return copy
