"""From two paired tables to what the trainer and the evaluation read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.holding_out import count_splits
from bibridge.data.matrices import digest
from bibridge.data.shuffling import ShuffledRows
from bibridge.data.sources import SPLITS
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.fill_values import refuse_fill_values
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.reading import require_id_column
from bibridge.modalities.table.settings import READING_KEYS, TableSettings
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.tables.lining_up import line_up
from bibridge.tasks.tables.pairing import are_apart, read_sides, read_sides_again
from bibridge.tasks.tables.splitting import overlap, pair_digests, sketch, split_pairs, stored_sketch

# The sum of the squares must be finite.
_LARGEST_VALUE = 1e140


@dataclass(frozen=True)
class TableData:
    source_codec: TableCodec
    target_codec: TableCodec
    source: NumericTable
    """In the user's units, as is `target`, whose rows are in the order of these."""
    target: NumericTable
    x0: np.ndarray
    x1: np.ndarray
    splits: np.ndarray
    """For each row, "train", "validation" or "test", or "copy" if it is left out for a held-out twin."""
    seed: int
    paired_by: str
    """In words."""

    @property
    def codecs(self) -> Codecs:
        return Codecs(self.source_codec, self.target_codec)

    def announce(self) -> None:
        say(f"Rows are paired by {self.paired_by}.")
        say(f"Pairs: {count_splits(self.splits)}.")
        say(f"Source: {described(self.source_codec)}. Target: {described(self.target_codec)}.")

    def require_unseen(self) -> None:
        """Refuse to score a model on rows that it was trained on."""
        codec, held_out = self.source_codec, np.flatnonzero(np.isin(self.splits, ("validation", "test")))
        if codec.sketch is None or codec.settings.copies == "apart":
            return
        if overlap(codec.sketch, sketch(pair_digests(self.source, self.target), held_out)):
            raise BibridgeError(
                "The model was trained on rows that would be held out here, so its scores would be too good. "
                "Give the rows of its training in their first order, or only new rows, or a split column that "
                "holds out new ones."
            )

    def training_data(self) -> TrainingData:
        train, validation = self.splits == "train", self.splits == "validation"
        # Of the input rather than its encoding, whose last digits depend on the machine.
        content = [part for table in (self.source, self.target) for part in (table.values, table.columns)]
        return TrainingData(
            self.codecs,
            ShuffledRows(self.x0[train], self.x1[train], self.seed),
            ShuffledRows(self.x0[validation], self.x1[validation], 0) if validation.any() else None,
            digest([*content, self.splits]),
            {
                **{f"{split}_pairs": int((self.splits == split).sum()) for split in SPLITS},
                "source": described(self.source_codec),
                "target": described(self.target_codec),
            },
            contents=[*content, self.splits],
        )


def prepare_tables(
    data: Any, recipe: Recipe, codecs: Codecs | None = None, fine_tuning: bool = False
) -> TableData:
    """`data` holds both slots, or is a pair of tables or files, or is None where the recipe names two files.

    With a trained model's `codecs`, nothing is fitted, and its settings stand where the recipe has defaults.
    For `fine_tuning` the recipe stands whole, and the codecs take note of the new rows and their split.
    """
    settings = recipe[TableSettings]
    fitted = [codec for codec in codecs or () if isinstance(codec, TableCodec)]
    if fitted and not fine_tuning:
        settings = fitted[0].settings.model_copy(update=settings.model_dump(exclude_defaults=True))
    source, target = read_sides_again(data, settings, fitted) if fitted else read_sides(data, settings)
    require_id_column(settings.reading, source, target)
    source, target, paired_by = line_up(source, target, settings, bool(fitted), are_apart(data))
    for table in (source, target) if settings.fill_values == "refuse" else ():
        refuse_fill_values(table)
    digests = pair_digests(source, target)
    splits = split_pairs(source, target, digests, settings)
    train = np.flatnonzero(splits == "train")
    trained_on = digest([len(source), train, source.ids and [source.ids[row] for row in train]])
    # What concerns these files stays out of the model, and each codec knows its own slot.
    unnamed = settings.model_copy(update=dict.fromkeys(("source", "target", *READING_KEYS)))
    if not fitted:
        fitted = _fit(source, target, train, unnamed, trained_on)
        fitted[0].sketch = stored_sketch(digests, train)
    elif fine_tuning:
        if trained_on != fitted[0].trained_on and fitted[0].sketch is not None:
            fitted[0].sketch = fitted[0].sketch + stored_sketch(digests, train)
        for codec in fitted:
            codec.settings, codec.trained_on = unnamed, trained_on
    elif trained_on != fitted[0].trained_on:
        warn(
            "These are not the rows and the split that the model was trained with. "
            "If they include its training rows, scores on held-out rows will be too good."
        )
    x0, x1 = fitted[0].store(source), fitted[1].store(target)
    return TableData(fitted[0], fitted[1], source, target, x0, x1, splits, recipe.train.seed, paired_by)


def _fit(
    source: NumericTable, target: NumericTable, train: np.ndarray, settings: TableSettings, trained_on: str
) -> list[TableCodec]:
    if len(train) < 2:
        raise BibridgeError(
            f"Only {len(train)} of the {len(source):,} rows of {source.name} can be trained on. "
            "Give more rows, one pair to a row, or hold fewer out."
        )
    for table in (source, target):
        if (largest := abs(table.values).max()) > _LARGEST_VALUE:
            raise BibridgeError(
                f"{table.name} has values as large as {largest:.3g}, too large to compute with. Check their units, "
                "and look for a number that stands for a missing value."
            )
    codecs = [TableCodec.fit(table.take(train), settings, trained_on) for table in (source, target)]
    for codec in codecs:
        codec.pad_to(max(each.width for each in codecs))
    return codecs


def described(codec: TableCodec) -> str:
    parts = [f"{codec.column_count:,} columns" + (f" in {codec.slot}" if codec.slot else "")]
    if codec.logged.any():
        parts.append(f"{codec.logged.sum():,} of them logged as counts")
    if codec.projection.axes is not None:
        parts.append(f"reduced to {codec.width} components")
    return ", ".join(parts)
