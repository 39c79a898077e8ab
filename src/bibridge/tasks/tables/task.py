"""The task of two tables whose rows belong together."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.data.anndata_files import is_cell_path
from bibridge.data.batches import TrainingData
from bibridge.data.sources import SPLITS
from bibridge.evaluation.row_scorer import PairedRows, RowScoreOptions, RowScorer
from bibridge.evaluation.scorer import Scorer
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.table.settings import READING_KEYS, TableSettings
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import MIGRATIONS
from bibridge.tasks.tables.pairing import read_sides
from bibridge.tasks.tables.table_data import described, prepare_tables
from bibridge.tasks.tables.verbs import TableVerbs
from bibridge.tasks.task import Claim, Dataset, Inheritance, Inspection, Request, Task, Workspace, data_name

_ARRAY_SUFFIXES = (".npy", ".npz")


class PairedTables(Dataset):
    def __init__(self, request: Request, recipe: Recipe) -> None:
        data, settings = request.data, recipe[TableSettings]
        self.recipe = recipe
        self.name = data_name((settings.source, settings.target) if data is None else data)
        if request.scored and data is not None and (settings.source or settings.target):
            data = read_sides(data, settings)  # In place of the slots that the model was trained on.
        begun = request.older_run and MIGRATIONS["tables"](request.older_run, data, recipe)
        self.tables = begun or prepare_tables(data, recipe, request.trained_codecs, bool(request.origin))
        self.tables.announce()

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        return self.tables.training_data()

    def scorer(self, options: RowScoreOptions, seed: int) -> Scorer:
        tables, source, target = self.tables, self.tables.source_codec, self.tables.target_codec
        tables.require_unseen()
        sides = source.slot or "source", target.slot or "target"
        widths = source.width, target.width
        rows = PairedRows(self.name, (tables.x0, tables.x1), widths, tables.splits, sides)
        scales = (
            f"Scores are on standardised values. Source: {described(source)}. Target: {described(target)}."
        )
        return RowScorer("tables", rows, options, seed, [scales])


class TableTask(Task):
    name, noun, description = "tables", "tables", "two tables"
    verbs, rank, knows_its_data = TableVerbs, 1, True
    usage = "targets = pipe.translate(sources)", "sources = pipe.translate(targets[:, 0], reverse=True)"
    preset = "tables"
    flags = MappingProxyType({key: f"tables.{key}" for key in ("source", "target", *READING_KEYS)})
    own_settings = ("tables",)
    own_presets = ("cells", "tables", "paper-larry")
    score_options = RowScoreOptions

    def claim(self, data: Any, flagged: bool) -> Claim:
        # A folder of pictures holds no tables, so with one it is the flag that is refused.
        is_folder = isinstance(data, str | Path) and (data == "emoji" or Path(data).expanduser().is_dir())
        if flagged and (not is_folder or is_cell_path(data)):
            return Claim.ASKED
        two_tables = isinstance(data, tuple) and [hasattr(side, "shape") for side in data] == [True, True]
        arrays = isinstance(data, str | Path) and Path(data).suffix.lower() in _ARRAY_SUFFIXES
        return Claim.LIKELY if two_tables or arrays else Claim.NONE

    def settings_for(self, data: Any, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Names are settings, and arrays in Python are data."""
        sides = {name: side for name, side in flags.items() if name not in READING_KEYS}
        if all(isinstance(side, str | Path) for side in sides.values()):
            return super().settings_for(data, flags)
        if data is not None or sides.keys() != {"source", "target"}:
            raise BibridgeError("Give source and target as two tables alone, or as two names in the data.")
        reading = {name: value for name, value in flags.items() if name in READING_KEYS}
        return super().settings_for((sides["source"], sides["target"]), reading)

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        return PairedTables(request, recipe)

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        tables = prepare_tables(data, recipe)
        facts = {"paired_by": tables.paired_by, **tables.training_data().facts}
        splits = {split: facts.pop(f"{split}_pairs") for split in SPLITS}
        return Inspection("two tables", sum(splits.values()), {"splits": splits, **facts})

    def inheritance(self, origin: Origin, data: Any) -> Inheritance:
        source, target = origin.model.codecs
        assert isinstance(source, TableCodec) and isinstance(target, TableCodec)
        # With DATA these name its slots, which the codecs know. Without it they name two files.
        slots = {} if data is None else {"tables.source": source.slot, "tables.target": target.slot}
        return Inheritance("tables", flatten({"tables": source.settings.model_dump()}), pinned=slots)


TABLES = TableTask()
