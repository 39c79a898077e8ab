"""Plots of a report's scores, with their intervals, and of its samples, as PNG."""

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from bibridge.evaluation.results import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "osD^vPX"
_SQUARE = (2.6, 2.7)
_NAMED_POINTS = 5


def curve_panel(report: Report, title: str, keys: Mapping[float, str]) -> bytes:
    """`keys` has the key of the score at each strength."""
    figure, lines = _figure((4.2, 3.3)), {}
    axes = _plain(figure.add_subplot())
    for number, result in enumerate(report["results"]):
        if points := {x: result["scores"][key] for x, key in keys.items() if key in result["scores"]}:
            values, colour = [score["value"] for score in points.values()], f"C{number}"
            marker = _MARKERS[number % len(_MARKERS)]
            (lines[result["name"]],) = axes.plot(list(points), values, color=colour, marker=marker, ms=4)
            bounds = [score["interval"] or [score["value"]] * 2 for score in points.values()]
            lows, highs = zip(*bounds, strict=True)
            axes.fill_between(list(points), lows, highs, color=colour, alpha=0.15, linewidth=0)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel("strength", fontsize=10)
    legend = figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    return _png(figure)


def cloud_panels(real: np.ndarray, generated: Mapping[str, np.ndarray]) -> list[bytes]:
    """Real points (N, 2), and then each method's over them. The frame is set by the real ones."""
    margin = 0.2 * np.ptp(real, axis=0) + 0.1
    low, high = real.min(0) - margin, real.max(0) + margin
    size, panels = float(np.clip(4000 / len(real), 4, 16)), []
    for place, (name, points) in enumerate([("real", real), *generated.items()]):
        figure = _figure(_SQUARE, layout=None)
        axes = figure.add_axes((0.02, 0.02, 0.96, 0.85), xticks=[], yticks=[])
        axes.scatter(real[:, 0], real[:, 1], s=size, color="#d0d0d0", linewidths=0)
        axes.scatter(
            points[:, 0], points[:, 1], s=size, color="C0" if place else "black", alpha=0.7, linewidths=0
        )
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axes.spines[:].set_color("#d0d0d0")
        axes.set_title(name, fontsize=13, parse_math=False)
        if (outside := ((points < low) | (points > high)).any(1).mean()) >= 0.01:
            axes.text(0.03, 0.03, f"{outside:.0%} out of frame", fontsize=12, transform=axes.transAxes)
        panels.append(_png(figure))
    return panels


def calibration_panels(curves: Mapping[str, np.ndarray]) -> list[bytes]:
    """A panel for each method's (bins, 3): the mean probability, the share that was observed, and their number."""
    panels = []
    for name, curve in curves.items():
        figure = _figure(_SQUARE)
        axes = _plain(figure.add_subplot(aspect="equal", xlabel="predicted", ylabel="observed"))
        axes.plot([0, 1], [0, 1], color="#d0d0d0", linewidth=1, zorder=0)
        sizes = np.clip(8 * np.sqrt(curve[:, 2]), 20, 150)
        axes.scatter(curve[:, 0], curve[:, 1], s=sizes, linewidths=0, alpha=0.8)
        axes.set_title(name, fontsize=13, parse_math=False)
        panels.append(_png(figure))
    return panels


def change_panel(title: str, real: np.ndarray, predicted: np.ndarray, names: Sequence[str]) -> bytes:
    """A dot for each column, of which those with the largest predicted changes are named."""
    figure, reach = _figure((3.0, 3.1)), 1.15 * float(np.abs([real, predicted]).max()) or 1.0
    axes = _plain(figure.add_subplot(aspect="equal", xlabel="real", ylabel="predicted"))
    axes.axline((0, 0), slope=1, color="#d0d0d0", linewidth=1, zorder=0)
    axes.scatter(real, predicted, s=float(np.clip(2000 / len(real), 5, 20)), linewidths=0, alpha=0.7)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    heights: list[float] = []
    for column in np.argsort(-np.abs(predicted))[:_NAMED_POINTS]:
        if all(abs(predicted[column] - height) > 0.12 * reach for height in heights):
            heights.append(predicted[column])
            side = -1 if real[column] > 0 else 1
            place, offset = (real[column], heights[-1]), (4 * side, 0)
            label = axes.annotate(names[column], place, offset, textcoords="offset points", parse_math=False)
            label.set(ha="right" if side < 0 else "left", va="center", fontsize=9)
    axes.set_title(title, fontsize=11, parse_math=False)
    return _png(figure)


def _figure(inches: tuple[float, float], layout: Literal["constrained"] | None = "constrained") -> "Figure":
    from matplotlib.figure import Figure  # It is slow to import, and sampling has no need of it.

    return Figure(inches, layout=layout)


def _plain(axes: "Axes") -> "Axes":
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=10)
    return axes


def _png(figure: "Figure") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150)
    return file.getvalue()
