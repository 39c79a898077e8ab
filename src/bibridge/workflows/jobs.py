"""What `evaluate` and `compare` hand to the module for a kind of data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bibridge.config.recipe import Recipe
from bibridge.evaluation.results import Result
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.methods import Method
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.data_kinds import DataKind, recipe_for


@dataclass(frozen=True)
class Evaluation:
    data: Any
    model: BridgeModel | None
    """None where only other models' samples are dealt with."""
    model_name: str
    out: Path | None
    split: str
    choices: dict[str, Any]
    """The seed, sampler and steps."""
    guidances: list[float]
    processes: Processes

    def samplings(self) -> list[Sampling]:
        assert self.model is not None
        guidances = self.guidances or [self.model.config.sampling.guidance]
        return [Sampling.of(self.model, guidance=each, **self.choices) for each in guidances]


@dataclass(frozen=True)
class Comparison:
    data: Any
    kind: DataKind
    folder: ComparisonFolder
    preset: str
    recipe_name: str | Path
    """The user's, or else `preset`."""
    overrides: dict[str, Any]
    methods: str | Sequence[str]
    train_only: bool
    split: str
    choices: dict[str, Any]
    """The sampler, steps and guidance."""
    device: str | None

    def recipe(self, changes: Mapping[str, Any] | None = None) -> Recipe:
        return recipe_for(self.kind, self.recipe_name, {**self.overrides, **(changes or {})})

    def score_each(
        self,
        methods: Sequence[Method],
        deciding: Mapping[str, Any],
        score: Callable[[str, Sampling], Result],
    ) -> list[Result]:
        """`deciding` is all that the scores depend on, but for the model and how it samples."""
        choices: dict[str, Any] = self.choices | {"seed": self.recipe().train.seed}

        def score_model(name: str, model: BridgeModel) -> Result:
            fixed: dict[str, Any] = (
                {} if model.config.transport.is_bridge else {"sampler": None, "guidance": None}
            )
            return score(name, Sampling.of(model, **choices | fixed))

        settings = {**deciding, "sampling": choices}
        return [self.folder.score(each, settings, partial(score_model, each.name)) for each in methods]
