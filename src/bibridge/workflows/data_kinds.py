"""Telling captioned images, cells and tables apart, and choosing the recipe that suits each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import torch

from bibridge.config.presets import load_recipe, written_settings
from bibridge.config.recipe import Recipe
from bibridge.data.anndata_files import is_annotated
from bibridge.data.larry import is_larry_folder
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.download import LARRY

DataKind = Literal["images", "cells", "tables"]

KIND_OF_MODALITY: dict[str, DataKind] = {"text": "images", "cells": "cells", "vectors": "tables"}
"""The data of a model, by the modality of its first codec."""
CELL_KEYS = ("time_key", "from_time", "to_time", "clone_key", "label_key", "rep")
_NUMERIC_SUFFIXES = (".npy", ".npz")


def kind_of(data: Any, recipe: str | Path | None, overrides: Mapping[str, Any]) -> DataKind:
    """By what the user asked for, and otherwise by what the data is."""
    # Not validated yet: a file may make sense only with its overrides, or over the preset for its kind.
    asked = {key for key, value in written_settings(recipe, overrides).items() if value not in (None, "")}
    tables = "tables.source" in asked or "tables.target" in asked
    cells = any(f"cells.{key}" in asked for key in CELL_KEYS)
    if tables and cells:
        raise BibridgeError(
            "--source and --target pair rows, and the cell flags pair clones. Give one or the other."
        )
    path = Path(data).expanduser() if isinstance(data, str | Path) else None
    two_tables = isinstance(data, tuple) and len(data) == 2 and all(hasattr(side, "shape") for side in data)
    if tables or two_tables or (path and path.suffix.lower() in _NUMERIC_SUFFIXES):
        return "tables"
    if data is None:
        raise BibridgeError("Give DATA, or two tables as --source and --target.")
    is_larry = path is not None and (is_larry_folder(path) if path.is_dir() else str(data) == LARRY)
    return (
        "cells"
        if cells or is_annotated(data) or is_larry or (path and path.suffix.lower() == ".h5ad")
        else "images"
    )


def default_preset(kind: DataKind, device: torch.device) -> str:
    return kind if kind != "images" else "gpu" if device.type == "cuda" else "laptop"


def recipe_for(kind: DataKind, name: str | Path, overrides: Mapping[str, Any]) -> Recipe:
    """A file that names no base builds on the CPU preset for this kind of data."""
    recipe = load_recipe(name, overrides, default_base=default_preset(kind, torch.device("cpu")))
    if (recipe.network.kind == "ditxa") != (kind == "images"):
        suitable = "ditxa" if kind == "images" else "mlp or vector-dit"
        raise BibridgeError(
            f"The recipe {name} has the network {recipe.network.kind}, but {kind} need {suitable}. "
            "Leave out --recipe, or choose one for this kind of data."
        )
    if recipe.repa.weight and kind != "images":
        raise BibridgeError(f"REPA needs images, and this data is {kind}. Set repa.weight to 0.")
    return recipe
