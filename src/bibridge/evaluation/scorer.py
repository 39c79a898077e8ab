"""What every task's scorer does, for `evaluate` and for `compare` alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from bibridge.data.sources import SPLITS
from bibridge.evaluation.bootstrap import FEWEST_ROWS
from bibridge.evaluation.conclusions import Question, conclusion
from bibridge.evaluation.results import Metric, Report, Result, build_report
from bibridge.evaluation.scatter_plots import Plane, cloud_plots
from bibridge.evaluation.score_tables import ScoreTable, score_tables
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, require_choice, warn
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling

T = TypeVar("T")
ROUND_TRIPS = "Round trips"
"""The title of the paper's Figure 3, which the page shows larger than other plots."""
_SPLIT_WARNINGS = {
    "train": "NOT HELD OUT: --split train scores what was trained on, so these scores measure memory.",
    "validation": "The validation split may have chosen when to stop training, so these scores may be too good.",
}


@dataclass(frozen=True)
class Figures:
    """What a report's page shows beside its text."""

    tables: list[ScoreTable]
    plots: dict[str, list[bytes]]
    """By title, the PNG panels of each. The page sets as many side by side as stay legible."""
    folded_tables: list[ScoreTable] = field(default_factory=list)
    template: str = "scores.html"
    galleries: dict[str, list[tuple[str, list[str]]]] = field(default_factory=dict)
    """By title, named rows of pictures as data URIs."""


class Scorer(ABC):
    """Scores models, and baselines that need no network, on one split of the data."""

    metrics: Sequence[Metric]
    questions: Sequence[Question] = ()
    """What the report opens with, the user's foremost first."""
    extent: str
    """How much is scored, in words."""
    shares_work = False
    """Whether every process takes part in scoring. Otherwise the main one does it alone."""
    sole_model_name: str | None = "model"
    """What a model that is scored only once is called. None names it by its guidance all the same."""

    def __init__(self, data: str, split: str) -> None:
        self.data_name, self.split = data, split
        self.settings: dict[str, Any] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []

    @abstractmethod
    def score_samples(self, result: Result, sampling: Sampling) -> None: ...

    @abstractmethod
    def score_baselines(self) -> list[Result]: ...

    @abstractmethod
    def figures(self, report: Report, results: Sequence[Result]) -> Figures: ...

    def announce(self, noted: Iterable[str]) -> None:
        """Give the warnings now. The report also keeps those `noted` in opening the data."""
        for warning in self.warnings:
            warn(warning)
        self.warnings += noted

    def export(self) -> Report | None:
        """Where the user asked only for the rows, so that other models can be scored on them: what was written."""
        return None

    def deciding(self, data_fingerprint: str) -> dict[str, Any]:
        """All that a model's scores depend on, but for the model and how it samples."""
        return self.settings | {"split": self.split, "data": data_fingerprint}

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        """The report's words about itself. `results` are the `models` and then the baselines."""
        return {
            "data": self.data_name,
            "split": self.split,
            "summary": f"{self.extent} of {self.data_name} (split: {self.split}).",
            "warnings": list(self.warnings),
            "notes": list(self.notes),
            "settings": self.settings,
        }

    def score_model(self, name: str, sampling: Sampling) -> Result:
        say(f"Scoring {name} on {self.extent}.")
        result = Result(
            name, {key: getattr(sampling, key) for key in ("sampler", "steps", "guidance", "seed")}
        )
        result.facts |= {"sampler": "distilled", "steps": sampling.stages} if sampling.stages else {}
        self.score_samples(result, replace(sampling, checks_sources=False))
        return result

    def report(
        self, models: Sequence[Result], baselines: Sequence[Result], against: str, **about: Any
    ) -> Report:
        """All results are tested against the one named `against`."""
        results = [*models, *baselines]
        report = build_report(about | self.describe(models, results), self.metrics, results, against)
        return report | {"conclusion": conclusion(report, self.questions)}

    def running(self, processes: Processes, job: Callable[[], T]) -> T:
        """Do some scoring on the processes that take part in it. All get the result."""
        return job() if self.shares_work else processes.on_main(job)


class EndpointScorer(Scorer):
    """For data that lies in memory as endpoints, with a split for each row or clone."""

    kind: str
    """The task's name, which is also that of its section of settings."""
    resampled: str
    """What the independent units are, of which there are `units`."""
    units: int
    planes: dict[str, Plane]
    """By the key of the points in a result's examples."""

    def __init__(self, data: str, splits: np.ndarray, split: str, count: int, seed: int) -> None:
        require_choice("split", split, SPLITS)
        super().__init__(data, "validation" if split == "test" and split not in splits else split)
        if self.split not in splits:
            raise BibridgeError(
                f"These {self.kind} have no {split} split. Mark one in a split column, or train with "
                f"--set {self.kind}.{'validation' if split == 'validation' else 'test'}_share=0.1 on enough data."
            )
        self.count, self.seed = int(count), seed
        self.settings["count"] = self.count
        self.notes += ["There is no test split, so the validation split is scored."] * (self.split != split)
        self.warnings += [_SPLIT_WARNINGS[self.split]] if self.split in _SPLIT_WARNINGS else []

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        about: dict[str, Any] = (
            {"kind": self.kind} | super().describe(models, results) | {"resampled": self.resampled}
        )
        if self.units < FEWEST_ROWS:
            about["notes"].append(
                f"Intervals and tests need {FEWEST_ROWS} {self.resampled}, "
                f"and there {'is' if self.units == 1 else 'are'} {self.units}."
            )
        return about

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        return Figures(score_tables(report), cloud_plots(self.planes, results))


@contextmanager
def unless_impossible(result: Result, keys: Iterable[str]) -> Iterator[None]:
    """What a method cannot do leaves those of `keys` that are still unscored missing, with the reason."""
    try:
        yield
    except BibridgeError as error:
        reason = f"not applicable. {error}".rstrip(".")
        result.missing |= {key: reason for key in keys if key not in result.scores}
