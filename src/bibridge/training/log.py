"""The losses of a run, as JSON Lines and as a plot."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from bibridge.runtime.files import atomic, write_text
from bibridge.training.trackers import Tracker

_MOST_POINTS = 200
_LARGEST_SHARE_SPENT_PLOTTING = 0.03


class LossLog:
    def __init__(self, folder: Path, step: int, tracker: Tracker | None = None) -> None:
        """Lines after `step` belong to work that was lost, and are dropped."""
        self._path, self._plot = folder / "log.jsonl", folder / "loss.png"
        self._tracker = tracker
        self._plotted_at = self._plot_took = 0.0
        self._records: list[dict[str, float]] = []
        self._recent: dict[str, list[float]] = defaultdict(list)
        for line in self._path.read_text(errors="replace").splitlines() if self._path.exists() else []:
            with suppress(ValueError):  # A kill can cut the last line.
                if (record := json.loads(line))["step"] <= step:
                    self._records.append(record)
        write_text(self._path, "".join(json.dumps(record) + "\n" for record in self._records))

    def add(self, values: dict[str, float]) -> None:
        for name, value in values.items():
            self._recent[name].append(value)

    def flush(self, step: int, seconds: float, extra: dict[str, float]) -> dict[str, float]:
        """Write the mean of what was added since the last line."""
        means = {name: fmean(values) for name, values in self._recent.items()}
        record = {"step": step, "seconds": round(seconds, 2), **means, **extra}
        self._recent.clear()
        self._records.append(record)
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        if self._tracker:
            self._tracker.log(record)
        return record

    def show(self, samples: Path, step: int) -> None:
        if self._tracker:
            self._tracker.show(samples, step)

    def plot(self, is_last: bool = True) -> None:
        """In a run of seconds, ten plots would take as long as the training, so some are left out."""
        if (
            is_last
            or (time.monotonic() - self._plotted_at) * _LARGEST_SHARE_SPENT_PLOTTING >= self._plot_took
        ):
            began = time.monotonic()
            self._draw()
            self._plotted_at = time.monotonic()
            self._plot_took = self._plotted_at - began

    def _draw(self) -> None:
        terms = [key.removeprefix("train/") for key in self._records[-1] if key.startswith("train/")]
        if not terms:
            return
        figure = Figure(figsize=(4 * len(terms), 3), layout="constrained")
        for axes, term in zip(figure.subplots(1, len(terms), squeeze=False)[0], terms, strict=True):
            for split, style in (("train", "-"), ("validation", "o-")):
                points = [(r["step"], r[f"{split}/{term}"]) for r in self._records if f"{split}/{term}" in r]
                if points:
                    thinned = points[:: max(1, len(points) // _MOST_POINTS)]
                    axes.plot(*zip(*thinned, strict=True), style, markersize=3, label=split)
            axes.set(title=f"{term} loss", xlabel="step", yscale="log")
            axes.legend(frameon=False)
        with atomic(self._plot) as scratch:
            figure.savefig(scratch, dpi=100)
