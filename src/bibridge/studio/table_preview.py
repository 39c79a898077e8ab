"""Translating a small table for someone who is watching: a file of all the samples, and a glance at them."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.data.delimited import write_rows
from bibridge.modalities.table.writing import write_results
from bibridge.model.codec import Codec
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.row_verbs import translate_sources
from bibridge.tasks.tables.verbs import TableVerbs

_MOST_VALUES = 5_000_000
_MOST_TYPED_COLUMNS = 60
_ROWS_SHOWN, _COLUMNS_SHOWN = 12, 8


@dataclass(frozen=True)
class Preview:
    shape: tuple[int, ...]
    """(rows, count, columns) of all the samples. The rest describes their first rows and columns."""
    ids: list[str]
    columns: list[str]
    quantiles: np.ndarray
    """(rows, columns, 3): 5%, 50% and 95%."""


def typical_row(codec: Codec) -> str:
    """The centre of the training rows as CSV, to start from. Empty where there are too many columns to type."""
    (values,), text = codec.decode(torch.zeros(1, *codec.shape)), io.StringIO()
    if len(values) <= _MOST_TYPED_COLUMNS:
        write_rows(text, [_names(codec, len(values)), [float(f"{value:.6g}") for value in values]])
    return text.getvalue()


def translate_with_preview(
    sampling: Sampling, table: Path, direction: Direction, count: int, out: Path
) -> Preview:
    require_count("count", count)
    sources = TableVerbs(sampling.model).sources(table, direction)
    codec = direction.order(*sampling.model.codecs)[1]
    rows, width = len(sources.endpoints), codec.decode(torch.zeros(1, *codec.shape)).shape[1]
    if rows * count * width > _MOST_VALUES:
        raise BibridgeError(
            f"{rows:,} rows x {count:,} samples x {width:,} columns is more than {_MOST_VALUES:,} numbers. "
            "Ask for fewer, or use `bibridge translate`."
        )
    values, columns = translate_sources(sampling, sources, direction, count), _names(codec, width)
    write_results(out, values, columns, sources.ids)
    quantiles = np.quantile(values[:_ROWS_SHOWN, :, :_COLUMNS_SHOWN], [0.05, 0.5, 0.95], axis=1)
    ids = sources.ids or [str(row) for row in range(rows)]
    return Preview(values.shape, ids[:_ROWS_SHOWN], columns[:_COLUMNS_SHOWN], np.moveaxis(quantiles, 0, -1))


def _names(codec: Codec, width: int) -> list[str]:
    return getattr(codec, "columns", None) or [f"column_{number}" for number in range(width)]
