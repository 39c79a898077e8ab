"""What scoring cells and scoring tables have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from bibridge.data.projection import Projection
from bibridge.data.sources import SPLITS
from bibridge.evaluation.bootstrap import FEWEST_ROWS
from bibridge.evaluation.results import Metric, Report, Result, build_report
from bibridge.evaluation.score_plots import cloud_panels
from bibridge.evaluation.score_tables import score_tables
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, did_you_mean
from bibridge.sampling.sampling import Sampling, require_count
from bibridge.workflows.data_kinds import DataKind
from bibridge.workflows.pages import ReportFiles, data_uri

_MOST_POINTS_SHOWN = 1500
_SPLIT_WARNINGS = {
    "train": "NOT HELD OUT: --split train scores what was trained on, so these scores measure memory.",
    "validation": "The validation split may have chosen when to stop training, so these scores may be too good.",
}


class Plane:
    """Where one side is drawn: its own axes, or the first two principal axes of its training rows."""

    def __init__(self, title: str, train: np.ndarray, real: np.ndarray) -> None:
        self._projection = None
        if train.shape[1] > 2:
            values = train.astype(np.float64)
            self._projection = Projection.standardising(values, each_column=False).reduced(values, 2)
            title += ", on two principal axes"
        self.title, self.real = title, np.array(self.place(real))

    def place(self, points: np.ndarray) -> list[list[float]]:
        """Some of the points. One axis alone is spread out at random on the second."""
        random = np.random.default_rng(0)
        points = points[random.permutation(len(points))[:_MOST_POINTS_SHOWN]].astype(np.float64)
        places = points if self._projection is None else self._projection.encode(points)
        return np.c_[places, random.random(len(places))][:, :2].round(3).tolist()


class VectorScorer(ABC):
    """Scores models and trivial baselines on one split. Subclasses fill in what the report says."""

    kind: DataKind
    metrics: Sequence[Metric]
    resampled: str
    """What the independent units are, of which there are `units`."""
    units: int
    extent: str
    """How much is scored, in words."""
    planes: dict[str, Plane]
    """By the key of the points in a result's examples."""

    def __init__(self, splits: np.ndarray, split: str, count: int, seed: int) -> None:
        if split not in SPLITS:
            raise BibridgeError(
                f"There is no split {split!r} of {self.kind}. {did_you_mean(str(split), SPLITS)}"
            )
        require_count("count", count)
        self.split = "validation" if split == "test" and split not in splits else split
        if self.split not in splits:
            raise BibridgeError(
                f"These {self.kind} have no {split} split. Mark one in a split column, or train with "
                f"--set {self.kind}.{'validation' if split == 'validation' else 'test'}_share=0.1 on enough data."
            )
        self.count, self.seed = int(count), seed
        self.settings: dict[str, Any] = {"count": self.count}
        self.notes = ["There is no test split, so the validation split is scored."] * (self.split != split)
        self.warnings = [_SPLIT_WARNINGS[self.split]] if self.split in _SPLIT_WARNINGS else []

    @abstractmethod
    def score_baselines(self) -> list[Result]: ...

    @abstractmethod
    def _score_samples(self, result: Result, sampling: Sampling) -> None: ...

    def score_model(self, name: str, sampling: Sampling) -> Result:
        say(f"Scoring {name} on {self.extent}.")
        facts = {key: getattr(sampling, key) for key in ("sampler", "steps", "guidance", "seed")}
        result = Result(name, facts)
        self._score_samples(result, sampling)
        return result

    def report(
        self, data: str, models: Sequence[Result], baselines: Sequence[Result], against: str, **about: Any
    ) -> Report:
        """All results are tested against the model named `against`."""
        notes = list(self.notes)
        if self.units < FEWEST_ROWS:
            notes.append(
                f"Intervals and tests need {FEWEST_ROWS} {self.resampled}, and there are {self.units}."
            )
        about |= {
            "kind": self.kind,
            "data": data,
            "split": self.split,
            "summary": f"{self.extent} of {data} (split: {self.split}).",
            "warnings": list(self.warnings),
            "notes": notes,
            "settings": self.settings,
            "resampled": self.resampled,
        }
        return build_report(about, self.metrics, [*models, *baselines], against)

    def write(self, files: ReportFiles, report: Report, results: Sequence[Result]) -> None:
        files.write_json(report)
        plots = {}
        for key, plane in self.planes.items():
            if clouds := {
                each.name: np.array(each.examples[key]) for each in results if key in each.examples
            }:
                plots[plane.title] = data_uri(cloud_panels(plane.real, clouds))
        files.write_page(
            "scores.html", report, results=results, tables=score_tables(report), folded_tables=[], plots=plots
        )


@contextmanager
def unless_impossible(result: Result, keys: Iterable[str]) -> Iterator[None]:
    """What a method cannot do leaves those of `keys` that are still unscored missing, with the reason."""
    try:
        yield
    except BibridgeError as error:
        reason = f"not applicable. {error}".rstrip(".")
        result.missing |= {key: reason for key in keys if key not in result.scores}


def finite(samples: np.ndarray) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise BibridgeError("The model's samples are not finite. Train it longer, or sample in more steps.")
    return samples
