"""The tabs of a model of two tables: one for each direction that it learned."""

import io
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch

from bibridge.core.direction import Direction
from bibridge.data.delimited import write_rows
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.numeric_table import numbered_columns
from bibridge.modalities.table.writing import write_results
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.studio.forms import Job, Page, Shown, Tab, choice, slider, text, upload
from bibridge.studio.jobs import TYPED_FILE
from bibridge.studio.workbench import Workbench, seeded_stem
from bibridge.tasks.tables.verbs import TableVerbs, translate_sources

_MOST_VALUES = 5_000_000
_MOST_TYPED_COLUMNS, _LONGEST_SIDE_NAME = 60, 24
_ROWS_SHOWN, _COLUMNS_SHOWN = 12, 24


def table_page(bench: Workbench) -> Page:
    if bench.data is not None:
        raise BibridgeError(
            "A model of tables takes its rows in the page. Leave out --data, and upload the file there."
        )
    codecs = [codec for codec in bench.model.codecs if isinstance(codec, TableCodec)]
    names = [*map(_side_name, codecs)]
    if names[0] == names[1] or not all(names):
        names = ["source", "target"]
    tabs = [
        _tab(bench, way, *way.order(*zip(codecs, names, strict=True)))
        for way in bench.model.predictor.directions
    ]
    return Page(f"between {names[0]} and {names[1]}", tabs)


def _tab(
    bench: Workbench, direction: Direction, source: tuple[TableCodec, str], target: tuple[TableCodec, str]
) -> Tab:
    (codec, given), (made_by, made) = source, target
    typed, ways = codec.column_count <= _MOST_TYPED_COLUMNS, {"typed": "typed rows", "file": "a file"}
    order = "in any order" if codec.columns else "in the order of training, since it had no names"
    hint = f"The model reads {codec.column_count:,} columns, {order}."
    fields = [
        choice("start", "Start from", ways if typed else dict(reversed(ways.items()))),
        text(
            "rows",
            "Rows, as CSV",
            "rows",
            None,
            value=_typical_row(codec) if typed else "",
            hint=hint,
            when=["start", "typed"],
        ),
        upload("file", "file", "File", bench.own, hint=hint, when=["start", "file"]),
        slider("count", "Samples for each row", 1, 256, 64),
    ]
    about = f"Give rows of {given}, and the model samples the {made} that could go with each."
    work = partial(_translate, bench, direction, _columns(made_by), made)
    return Tab(str(direction), f"{given} to {made}", about, "Translate", Job(work, fields))


def _translate(
    bench: Workbench,
    direction: Direction,
    columns: list[str],
    made: str,
    choices: Choices,
    start: str,
    rows: str,
    file: Path,
    count: int,
) -> Shown:
    if start == "typed":
        if not rows.strip():
            raise BibridgeError("Type some rows first.")
        (file := bench.new_path(TYPED_FILE)).write_text(rows, encoding="utf-8", errors="replace")
    sampling, sources = Sampling.of(bench.model, *choices), TableVerbs(bench.model).sources(file, direction)
    length = len(sources.endpoints)
    if length * count * len(columns) > _MOST_VALUES:
        raise BibridgeError(
            f"{length:,} rows x {count:,} samples x {len(columns):,} columns is more than {_MOST_VALUES:,} numbers. "
            "Ask for fewer, or use `bibridge translate`."
        )
    values = translate_sources(sampling, sources, direction, count)
    quantiles = np.quantile(values[:_ROWS_SHOWN, :, :_COLUMNS_SHOWN], [0.05, 0.5, 0.95], axis=1)
    stem = seeded_stem(f"{made} from {file.stem}", choices)
    ids = sources.id_columns or {"row": [str(row + 1) for row in range(length)]}

    def offer(label: str, suffix: str, numbers: np.ndarray) -> Shown:
        return bench.offer(label, stem + suffix, lambda path: write_results(path, numbers, columns, ids))

    return {
        "kind": "table",
        "title": f"{made} from {'your rows' if start == 'typed' else file.name}",
        "idName": " / ".join(name or "id" for name in ids),
        "ids": (sources.ids or ids["row"])[:_ROWS_SHOWN],
        "columns": columns[:_COLUMNS_SHOWN],
        "cells": np.vectorize(_short)(np.moveaxis(quantiles, 0, -1)).tolist(),
        "shape": values.shape,
        "saves": [
            offer("Save every sample", ".csv", values),
            offer("Save the medians", "-medians.csv", np.median(values, axis=1, keepdims=True)),
        ],
        "cover": {"text": f"{length:,} \N{MULTIPLICATION SIGN} {len(columns):,}"},
    }


def _short(number: float) -> str:
    return f"{number:.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.5g}"


def _side_name(codec: TableCodec) -> str:
    """Its slot, or else its columns if they are few, or else what they all start with. It may be empty."""
    columns = codec.columns or []
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*columns, strict=False))
    start = "".join(letters[0] for letters in shared)
    for name in (codec.slot or "", ", ".join(columns), start.rstrip("0123456789")):
        if 0 < len(name := name.strip("*_-. ")) <= _LONGEST_SIDE_NAME:
            return name
    return ""


def _typical_row(codec: TableCodec) -> str:
    """The centre of the training rows as CSV, to start from."""
    (values,), file = codec.decode(torch.zeros(1, *codec.shape)), io.StringIO()
    write_rows(file, [_columns(codec), [float(f"{value:.6g}") for value in values]])
    return file.getvalue()


def _columns(codec: TableCodec) -> list[str]:
    return codec.columns or numbered_columns(codec.column_count)
