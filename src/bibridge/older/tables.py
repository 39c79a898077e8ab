"""The tables of a run of version 1 or 2, which a new run may read otherwise."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.model.folder import load_model
from bibridge.older.runs import fingerprint
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.tables.table_data import TableData, prepare_tables
from bibridge.training.run_folder import RunFolder


def as_begun(run: Path, data: Any, recipe: Recipe) -> TableData | None:
    """With the columns that its codecs know, and paired as it was. None if that gives other data than it had.

    They took a label such as class_id for ids, and paired by position where several columns name a row.
    """
    begun_on = RunFolder(run).header().get("data")
    for settings in (recipe, changed(recipe, {"tables.pair_by": "position"})):
        with suppress(BibridgeError):
            found = prepare_tables(data, settings, load_model(run).codecs, fine_tuning=True)
            if begun_on in ((pairs := found.training_data()).fingerprint, fingerprint(run, pairs)):
                return found
    return None
