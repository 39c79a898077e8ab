"""The report on a screen: which conditions have an effect, and how well each one's cells are predicted."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bibridge.core.direction import Direction
from bibridge.evaluation.bootstrap import Score, bootstrap
from bibridge.evaluation.conclusions import Question, counted
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.scatter_plots import Plane
from bibridge.evaluation.score_plots import change_panel
from bibridge.evaluation.scorer import EndpointScorer, Figures
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.cells.cell_data import CellData
from bibridge.tasks.cells.scoring.energy import ENERGY, difference_p_value, energy_terms
from bibridge.tasks.cells.scoring.predictors import SourceCells, model_predictor
from bibridge.tasks.cells.trajectories import Trajectory

EFFECT_FDR = 0.01
_FEWEST_REAL, _FEWEST_SOURCES, _MOST_SOURCES, _MOST_REAL = 4, 10, 300, 1000
_CELLS_TESTED, _CELLS_FOR_A_MEAN, _MOST_PANELS, _GENES_LISTED = 1000, 2000, 24, 10


@dataclass(frozen=True, eq=False)
class _Block:
    """One group under one condition. The arrays are places among the controls, and among the treated cells."""

    condition: int
    group: int
    sources: np.ndarray
    real: np.ndarray


class ScreenScorer(EndpointScorer):
    kind, resampled, metrics = "cells", "cells", (ENERGY,)
    questions = (Question("Does it predict what each condition does?", ENERGY.key, "cells"),)

    def __init__(self, name: str, data: CellData, split: str, seed: int) -> None:
        self.data, (self._controls, self._treated) = data, data.timepoints
        super().__init__(name, self._treated.splits, split, 1, seed)
        codec, settings = self._treated.codec, data.settings
        assert codec.conditions is not None
        self._names, self._scale = codec.conditions.names, codec.space.projection.unit
        self._members = self._treated.blocks()
        self._of_group = {group: np.flatnonzero(self._controls.groups == group) for _, group in self._members}
        self._blocks = [block for key in self._members if (block := self._block(*key))]
        if not self._blocks:
            raise BibridgeError(
                f"No condition has {_FEWEST_REAL} {self.split} cells in a group that has controls. "
                "Give more cells, or train with a larger cells.test_share."
            )
        real = self._treated.endpoints[np.concatenate([block.real for block in self._blocks])]
        conditions = len({block.condition for block in self._blocks})
        self.units, self.extent = len(real), f"{len(real):,} cells of {counted(conditions, 'conditions')}"
        self.planes = {"late": Plane("Real and predicted cells of all conditions", real, real)}
        self.settings |= {
            "condition_key": settings.key,
            "control": settings.control,
            "within": settings.within,
        }
        apart = f", for each {settings.within} apart" * bool(settings.within)
        self.notes += [
            f"Controls ({settings.control}) are carried to each {settings.key}{apart}, and compared with its real "
            f"cells. Distances are in the data's units, within the {data.space_name}. All the cells of a condition or "
            "a group that the model never saw count as held out.",
            "No cell is measured twice, so the scores show whether the right cells are predicted, and not what "
            "each control would have become.",
        ]

    def _block(self, condition: int, group: int) -> _Block | None:
        random = np.random.default_rng([condition, group])
        members, controls = self._members[condition, group], self._of_group[group]
        real = random.permutation(members[self._treated.splits[members] == self.split])[:_MOST_REAL]
        held_out = controls[self._controls.splits[controls] == self.split]
        sources = random.permutation(held_out if len(held_out) >= _FEWEST_SOURCES else controls)[
            :_MOST_SOURCES
        ]
        return (
            _Block(condition, group, sources, real)
            if len(real) >= _FEWEST_REAL and len(sources) > 1
            else None
        )

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        def predict(block: _Block) -> np.ndarray:
            trajectory = Trajectory.under(sampling.model, Direction.FORWARD, conditions, block.condition)
            sources = SourceCells.of(self._controls, block.sources)
            return model_predictor(lambda _: trajectory, sampling)(sources, Direction.FORWARD)

        conditions = self._treated.codec.conditions
        made = self._score(result, predict)
        result.examples["changes"] = {
            name: self._mean_over(
                blocks, lambda b: self._mean(made[b]) - self._mean(self._sources(b))
            ).tolist()
            for name, blocks in self._by_condition.items()
        }

    def score_baselines(self) -> list[Result]:
        unchanged = Result("identity", {"method": "The controls as they are"})
        shifted = Result(
            "mean shift",
            {
                "method": "The controls plus the mean change in training: that of their group, or else of the other "
                "groups under the condition, or else of all conditions"
            },
        )
        self._score(unchanged, self._sources)
        self._score(shifted, lambda block: self._sources(block) + self._shift(block))
        halves = Result("second half", {"method": "One half of the real cells against the other, as a floor"})
        terms = {}
        for block in self._blocks:
            one, other = np.array_split(self._treated.endpoints[block.real], 2)
            terms[block] = np.r_[energy_terms(other, one), energy_terms(one, other)]
        # Where the true distance is 0, resampling the terms would give far too narrow an interval.
        self._record(halves, terms, lambda rows: Score(float(rows.mean()), len(rows), ()))
        return [unchanged, shifted, halves]

    def report(
        self, models: Sequence[Result], baselines: Sequence[Result], against: str, **about: Any
    ) -> Report:
        report, results = super().report(models, baselines, against, **about), [*models, *baselines]
        subject = next(result for result in results if result.name == against)
        rows = [self._row(name, effect, subject, results) for name, effect in self._effects().items()]
        report["conditions"] = sorted(rows, key=lambda row: (not row["has_effect"], row["p_value"]))
        with_effect, without = (
            [row["name"] for row in report["conditions"] if row["has_effect"] == wanted]
            for wanted in (True, False)
        )
        answer = (
            f"At a false discovery rate of {EFFECT_FDR:.0%}, {len(with_effect):,} of "
            f"{counted(len(rows), 'conditions')} can be told from {self.data.settings.control}"
            + (f": {some_of(with_effect, 30)}." if with_effect else ".")
            + f" No effect can be detected for {some_of(without, 30)}." * bool(without)
            + " The test is of real cells, and cannot tell a condition from the well or the batch that it was in."
        )
        report["conclusion"]["answers"].append(
            {"question": "Which conditions have an effect?", "metric": None, "answer": answer}
        )
        return report

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        figures, columns = super().figures(report, results), self._treated.codec.columns
        subject = next(result for result in results if result.name == report["baseline"])
        changes = subject.examples.get("changes", {})
        rows = [row for row in report["conditions"] if row["name"] in changes][:_MOST_PANELS]
        panels = [
            change_panel(
                row["name"] + " (no effect found)" * (not row["has_effect"]),
                self._real_changes[row["name"]],
                np.array(changes[row["name"]]),
                columns,
            )
            for row in rows
        ]
        plots = {"Predicted against real changes of the mean": panels} if panels else {}
        return replace(figures, plots=plots | figures.plots, template="screen.html")

    def _row(
        self, name: str, effect: dict[str, Any], subject: Result, results: Sequence[Result]
    ) -> dict[str, Any]:
        blocks = self._by_condition.get(name, [])
        row = {"name": name, **effect, "scored_cells": sum(len(block.real) for block in blocks)}
        row[ENERGY.key] = {result.name: result.examples["conditions"][name] for result in results if blocks}
        if name not in subject.examples.get("changes", {}):
            return row | {"change_correlation": None, "largest_changes": []}
        real, predicted = self._real_changes[name], np.array(subject.examples["changes"][name])
        largest = [
            {
                "name": self._treated.codec.columns[gene],
                "predicted": float(predicted[gene]),
                "real": float(real[gene]),
            }
            for gene in np.argsort(-np.abs(predicted))[:_GENES_LISTED]
        ]
        varies = len(real) > 2 and real.std() > 0 and predicted.std() > 0
        correlation = float(np.corrcoef(real, predicted)[0, 1]) if varies else None
        return row | {"change_correlation": correlation, "largest_changes": largest}

    def _effects(self) -> dict[str, dict[str, Any]]:
        """No prediction enters, so the cells of every split may."""
        strata, random = defaultdict(list), np.random.default_rng(0)
        for (condition, group), members in self._members.items():
            if min(len(members), len(self._of_group[group])) > 1:
                strata[self._names[condition]].append((members, self._of_group[group]))

        def some(own: list[tuple[np.ndarray, np.ndarray]]) -> Any:
            share = min(1, _CELLS_TESTED / sum(len(members) for members, _ in own))
            for members, controls in own:
                count = max(2, round(share * len(members)))
                yield (
                    self._treated.endpoints[random.permutation(members)[:count]],
                    self._controls.endpoints[random.permutation(controls)[: min(_CELLS_TESTED, 4 * count)]],
                )

        p_values = [difference_p_value(some(own), random) for own in strata.values()]
        rates = stats.false_discovery_control(p_values).tolist()
        return {
            name: {
                "cells": sum(len(m) for m, _ in own),
                "p_value": p,
                "fdr": rate,
                "has_effect": rate <= EFFECT_FDR,
            }
            for (name, own), p, rate in zip(strata.items(), p_values, rates, strict=True)
        }

    def _score(self, result: Result, predict: Callable[[_Block], np.ndarray]) -> dict[_Block, np.ndarray]:
        made = {block: predict(block) for block in self._blocks}
        self._record(
            result, {b: energy_terms(made[b], self._treated.endpoints[b.real]) for b in self._blocks}
        )
        shown = [np.resize(made[b], (len(b.real), self._treated.codec.width)) for b in self._blocks]
        result.examples["late"] = self.planes["late"].place(np.concatenate(shown))
        return made

    def _record(
        self, result: Result, terms: dict[_Block, np.ndarray], mean: Callable[[np.ndarray], Score] = bootstrap
    ) -> None:
        result.scores[ENERGY.key] = mean(self._scale * np.concatenate(list(terms.values())))
        result.examples["conditions"] = {}
        for name, blocks in self._by_condition.items():
            score = mean(self._scale * np.concatenate([terms[block] for block in blocks]))
            interval = score.interval and list(score.interval)
            result.examples["conditions"][name] = {"value": score.value, "interval": interval}

    @cached_property
    def _by_condition(self) -> dict[str, list[_Block]]:
        blocks = defaultdict(list)
        for block in self._blocks:
            blocks[self._names[block.condition]].append(block)
        return dict(blocks)

    @cached_property
    def _real_changes(self) -> dict[str, np.ndarray]:
        """Of the cells' own values. The controls are not the sources, whose noise the predictions would share."""
        baselines = {}
        for group in {block.group for block in self._blocks}:
            controls = self._of_group[group]
            others = controls[self._controls.splits[controls] != self.split]
            some = np.random.default_rng(0).permutation(others if len(others) else controls)[
                :_CELLS_FOR_A_MEAN
            ]
            baselines[group] = self.data.values(np.sort(self._controls.rows[some])).mean(0)
        rows = np.sort(np.concatenate([self._treated.rows[block.real] for block in self._blocks]))
        values = self.data.values(rows)

        def change(block: _Block) -> np.ndarray:
            return (
                values[np.searchsorted(rows, self._treated.rows[block.real])].mean(0) - baselines[block.group]
            )

        return {name: self._mean_over(blocks, change) for name, blocks in self._by_condition.items()}

    @cached_property
    def _training_shifts(self) -> dict[tuple[int, int], tuple[np.ndarray, int]]:
        """The mean change of each block, and the number of its training cells."""
        shifts, treated, controls = {}, self._treated, self._controls
        before = {group: own[controls.splits[own] == "train"] for group, own in self._of_group.items()}
        means = {group: controls.endpoints[own].mean(0) for group, own in before.items() if len(own)}
        for key, members in self._members.items():
            if len(after := members[treated.splits[members] == "train"]) and key[1] in means:
                shifts[key] = treated.endpoints[after].mean(0) - means[key[1]], len(after)
        return shifts

    def _shift(self, block: _Block) -> np.ndarray | float:
        shifts = self._training_shifts
        if (block.condition, block.group) in shifts:
            return shifts[block.condition, block.group][0]
        alike = [shift for key, shift in shifts.items() if key[0] == block.condition] or list(shifts.values())
        return np.average([shift for shift, _ in alike], 0, [size for _, size in alike]) if alike else 0.0

    def _sources(self, block: _Block) -> np.ndarray:
        return self._controls.endpoints[block.sources]

    def _mean(self, endpoints: np.ndarray) -> np.ndarray:
        """Before it is clipped at 0, which would turn a sample's blur into a rise of every sparse gene."""
        return self._treated.codec.space.projection.decode(endpoints.mean(0, dtype=np.float64))

    @staticmethod
    def _mean_over(blocks: list[_Block], of_block: Callable[[_Block], np.ndarray]) -> np.ndarray:
        return np.average([*map(of_block, blocks)], 0, [len(block.real) for block in blocks])
