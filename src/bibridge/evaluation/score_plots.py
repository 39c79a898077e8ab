"""Plots of a report's scores, with their intervals, and of its samples, as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bibridge.evaluation.results import REPORT_MARK, Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "osD^vPX"
_PANELS_PER_ROW = 4
_MOST_CLOUDS_PER_ROW = 5


def bar_panels(report: Report, metrics: Sequence[Mapping[str, Any]]) -> bytes:
    """A panel for each metric, with a bar for each result."""
    rows, results = -(-len(metrics) // _PANELS_PER_ROW), report["results"]
    figure = _figure((11, rows * (0.9 + 0.24 * len(results))))
    for place, metric in enumerate(metrics):
        axes = _plain(figure.add_subplot(rows, _PANELS_PER_ROW, place + 1))
        for row, result in enumerate(results):
            if score := result["scores"].get(metric["key"]):
                axes.barh(row, score["value"], color=f"C{row}")
                axes.plot(score["interval"] or [], [row, row] if score["interval"] else [], color="black")
        names = [result["name"] if place % _PANELS_PER_ROW == 0 else "" for result in results]
        axes.set_yticks(range(len(results)), names, parse_math=False)
        axes.update_datalim([(0, 0)])
        axes.set_xlim(left=axes.dataLim.x0)
        axes.locator_params("x", nbins=4)
        axes.set_ylim(len(results) - 0.4, -0.6)
        axes.set_title(f"{metric['label']} ({metric['better']} is better)", fontsize=9)
    return _png(figure)


def curve_panels(report: Report, panels: Mapping[str, Mapping[float, str]], along: str) -> bytes:
    """Two panels a row. Each has a title, and the key of the score at each place `along` its axis."""
    rows = -(-len(panels) // 2)
    figure, lines = _figure((9.5, 3.1 * rows + 0.5)), {}
    for place, (title, keys) in enumerate(panels.items()):
        axes = _plain(figure.add_subplot(rows, 2, place + 1))
        for number, result in enumerate(report["results"]):
            if points := {x: result["scores"][key] for x, key in keys.items() if key in result["scores"]}:
                values, colour = [score["value"] for score in points.values()], f"C{number}"
                marker = _MARKERS[number % len(_MARKERS)]
                (lines[result["name"]],) = axes.plot(list(points), values, color=colour, marker=marker, ms=4)
                bounds = [score["interval"] or [score["value"]] * 2 for score in points.values()]
                lows, highs = zip(*bounds, strict=True)
                axes.fill_between(list(points), lows, highs, color=colour, alpha=0.15, linewidth=0)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel(along, fontsize=9)
    legend = figure.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def cloud_panels(real: np.ndarray, generated: Mapping[str, np.ndarray]) -> bytes:
    """Real points (N, 2), and then each method's over them. The frame is set by the real ones."""
    clouds = [("real", real), *generated.items()]
    rows = -(-len(clouds) // _MOST_CLOUDS_PER_ROW)
    columns = max(_PANELS_PER_ROW, -(-len(clouds) // rows))
    figure = _figure((11, 11 / columns * rows))
    margin = 0.2 * np.ptp(real, axis=0) + 0.1
    low, high = real.min(0) - margin, real.max(0) + margin
    size = float(np.clip(4000 / len(real), 4, 16))
    for place, (name, points) in enumerate(clouds):
        axes = figure.add_subplot(rows, columns, place + 1, xticks=[], yticks=[])
        axes.scatter(real[:, 0], real[:, 1], s=size, color="#d0d0d0", linewidths=0)
        axes.scatter(
            points[:, 0], points[:, 1], s=size, color="C0" if place else "black", alpha=0.5, linewidths=0
        )
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axes.spines[:].set_color("#d0d0d0")
        outside = ((points < low) | (points > high)).any(1).mean()
        title = f"{name} ({outside:.0%} out of frame)" if outside >= 0.01 else name
        axes.set_title(title, fontsize=9, parse_math=False)
    return _png(figure)


def _figure(inches: tuple[float, float]) -> "Figure":
    from matplotlib.figure import Figure  # It is slow to import, and sampling has no need of it.

    return Figure(inches, layout="constrained")


def _plain(axes: "Axes") -> "Axes":
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return axes


def _png(figure: "Figure") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=130, metadata={"Software": REPORT_MARK})
    return file.getvalue()
