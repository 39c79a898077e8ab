"""The task of cells of several times or conditions, which clones or optimal transport pair."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.data.anndata_files import is_annotated, is_cell_path
from bibridge.data.batches import TrainingData
from bibridge.evaluation.scorer import Scorer
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import place_among
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.download import LARRY
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.methods import cell_methods
from bibridge.tasks.cells.scoring.interpolation import InterpolationScorer
from bibridge.tasks.cells.scoring.scorer import CellScoreOptions, CellScorer
from bibridge.tasks.cells.scoring.screen import ScreenScorer
from bibridge.tasks.cells.verbs import CellVerbs
from bibridge.tasks.methods import Methods
from bibridge.tasks.task import Claim, Dataset, Inheritance, Inspection, Request, Task, Workspace, data_name

_KEYS = (
    *("time_key", "from_time", "to_time", "times", "clone_key", "within", "growth", "label_key", "rep"),
    *("condition_key", "control", "condition_features"),
)
_SECTIONS = ("cells", "transport", "network", "times", "train", "sampling")


class _Described(NamedTuple):
    """DATA with the features of its conditions, which are data too, and no setting."""

    cells: Any
    features: Any

    @classmethod
    def of(cls, data: Any) -> "_Described":
        return data if isinstance(data, cls) else cls(data, None)


class PairedCells(Dataset):
    def __init__(self, request: Request, recipe: Recipe) -> None:
        data, features = _Described.of(request.data)
        self.recipe, self.name = recipe, data_name(data)
        self.cells = prepare_cells(data, recipe, request.trained_codecs, request.origin is not None, features)
        # A comparison on clones alone may have kept scores from before, and all its methods must have the same.
        self._thorough = request.scored is not None or self.cells.settings.all_cells

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        return self.cells.training_data()

    def scorer(self, options: CellScoreOptions, seed: int) -> Scorer:
        if options.leave_out is not None:
            return InterpolationScorer(self.name, self.cells, str(options.leave_out), seed)
        if self.cells.settings.condition_key and options.protocol == "clean":
            return ScreenScorer(self.name, self.cells, options.split, seed)
        return CellScorer(self.name, self.cells, options, seed, self._thorough)


class CellTask(Task):
    name = noun = description = "cells"
    verbs, rank = CellVerbs, 1
    usage = (
        "cells = pipe.translate(adata)  # a screen takes to=CONDITION",
        "origins = pipe.translate(adata, reverse=True)",
    )
    preset = "cells"
    flags = MappingProxyType({key: f"cells.{key}" for key in _KEYS})
    own_settings = ("cells",)
    own_presets = ("cells", "tables", "paper-larry")
    score_options = CellScoreOptions

    def claim(self, data: Any, flagged: bool) -> Claim:
        if not isinstance(data, str | Path):
            recognised = is_annotated(data)
        else:
            recognised = is_cell_path(data) or (str(data) == LARRY and not Path(data).is_dir())
        # With data that cannot be cells, it is the flag that is refused.
        if flagged and (recognised or _may_be_cells(data)):
            return Claim.ASKED
        return Claim.LIKELY if recognised else Claim.NONE

    def settings_for(self, data: Any, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """`times` may be a list."""
        settings = {
            self.flags[name]: value if name == "times" else str(value) for name, value in flags.items()
        }
        if settings.pop(self.flags["condition_features"], None) is None:
            return data, settings
        return _Described(data, flags["condition_features"]), settings

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        return PairedCells(request, recipe)

    def open_for_scoring(self, request: Request, recipe: Recipe) -> Dataset:
        """The keys and times that are left out are the model's."""
        if request.data is None:
            raise BibridgeError("Give DATA: the cells to score on.")
        rep = recipe[CellSettings].rep
        if request.scored and rep is not None and rep != (own := _settings_of(request.scored).rep):
            raise BibridgeError(f"This model reads {own or 'genes'}, not {rep}. Leave out --rep.")
        return self.open(request, recipe)

    def retraining(self, model: BridgeModel, options: CellScoreOptions) -> dict[str, Any] | None:
        """A model that saw the time to leave out has a twin trained without it, for as many steps."""
        if options.leave_out is None:
            return None
        own = _settings_of(model)
        if own.condition_key:
            raise BibridgeError(
                "--leave-out names a time. To leave out a condition, train without its cells."
            )
        times = own.observed_times
        if (place := place_among(times, options.leave_out, "--leave-out")) % 1:
            return None
        if place in (0, len(times) - 1):
            raise BibridgeError(f"Give --leave-out a time between {times[0]} and {times[-1]}.")
        recipe = {name: model.history["recipe"][name] for name in _SECTIONS} | {"cells": own.model_dump()}
        kept = [time for time in times if time != times[int(place)]]
        changes = {"cells.times": kept, "network.labels": 0, "train.steps": model.history["steps"]}
        return flatten(recipe) | changes | {"train.minutes": None, "train.tracker": None}

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        data, features = _Described.of(data)
        cells = prepare_cells(data, recipe, features=features)
        cells.require_pairs()
        facts = cells.facts()
        return Inspection("cells", facts.pop("train_pairs"), facts)

    def inheritance(self, origin: Origin, data: Any) -> Inheritance:
        return Inheritance("cells", flatten({"cells": _settings_of(origin.model).model_dump()}))

    def methods(self, recipe: Recipe) -> Methods:
        return cell_methods(recipe)


CELLS = CellTask()


def _may_be_cells(data: Any) -> bool:
    """An HDF5 file of any name, or a name that was mistyped."""
    if not isinstance(data, str | Path) or data == "emoji" or (path := Path(data).expanduser()).is_dir():
        return False
    if not path.exists():
        return True
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"


def _settings_of(model: BridgeModel) -> CellSettings:
    assert isinstance(model.x0, CellCodec)
    return model.x0.settings
