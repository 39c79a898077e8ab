"""Pictures of a cell model: fate maps, sampled paths, real beside generated cells, and gene trends."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.expression import read_embedding
from bibridge.modalities.cell.times import clock
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fates.genes import FateGenes
from bibridge.tasks.cells.fates.handoff import fate_colours
from bibridge.tasks.cells.fates.probabilities import Cohort, Fates
from bibridge.tasks.cells.fates.query import FateQuery

PLOT_FILES = ("fate-maps.png", "paths.png", "real-and-generated.png", "gene-trends.png")
_USUAL_BASES = ("X_umap", "X_spring", "X_emb", "X_draw_graph_fa", "X_tsne", "X_phate")
_MOST_CELLS = 8_000
_NEIGHBOURS, _MOST_TICKS = 5, 6
_PATHS_PER_CELL, _MOST_PATH_CELLS, _PATH_STEPS = 12, 6, 40
_PATH_SMOOTHING = 2.0
# With a colour scale all of its own, a fate of 2% would look as sure as one of 99%.
_LEAST_COLOUR_RANGE = 0.25
_GREY = "#d9d9d9"


@dataclass(frozen=True)
class Embedding:
    """Some of the user's cells, both in the model's space and on a 2-D embedding."""

    name: str
    adata: Any
    rows: np.ndarray
    endpoints: Tensor
    codec: CellCodec
    basis: str | None

    @classmethod
    def of(cls, adata: Any, codec: CellCodec, basis: str | None, expression: dict[str, Any]) -> "Embedding":
        rep = codec.space.rep if isinstance(codec.space, EmbeddingSpace) else None
        usual = [key for key in _USUAL_BASES if key in adata.obsm]
        basis = basis or (rep if rep and (codec.width == 2 or not usual) else next(iter(usual), None))
        rows = _some(np.arange(adata.n_obs))
        endpoints = torch.from_numpy(codec.store(adata, rows, **expression))
        return cls(basis or "the first two components", adata, rows, endpoints, codec, basis)

    def of_cells(self, rows: np.ndarray, endpoints: Tensor) -> np.ndarray:
        if self.basis is None:
            return _two_columns(endpoints.numpy())
        return _two_columns(read_embedding(self.adata, self.basis, rows).values)

    def of_states(self, states: Tensor) -> np.ndarray:
        """(N, 2). An embedding that the model does not know is reached through the nearest real cells."""
        states = states.cpu()
        if self.basis is None:
            return _two_columns(states.numpy())
        if isinstance(self.codec.space, EmbeddingSpace) and self.basis == self.codec.space.rep:
            return _two_columns(self.codec.decode(states))
        count = min(_NEIGHBOURS, len(self.rows))
        nearest = [
            torch.cdist(some, self.endpoints).topk(count, largest=False).indices
            for some in states.split(1024)
        ]
        return np.median(self.of_cells(self.rows, self.endpoints)[torch.cat(nearest).numpy()], axis=1)

    def panels(self, titles: list[str], heading: str, columns: int = 4) -> tuple[Figure, list[Axes]]:
        columns = min(columns, len(titles))
        lines = -(-len(titles) // columns)
        figure = Figure(figsize=(max(6, 3.3 * columns), 3.1 * lines + 0.4), layout="constrained")
        figure.suptitle(f"{heading}, on {self.name}", parse_math=False)
        background, panels = self.of_cells(self.rows, self.endpoints), []
        for number, title in enumerate(titles, start=1):
            axes = figure.add_subplot(lines, columns, number)
            axes.scatter(*_xy(background), s=_dot_size(background), color=_GREY, linewidths=0)
            axes.set_title(title, fontsize=10, parse_math=False)
            axes.set_axis_off()
            panels.append(axes)
        return figure, panels


def require_basis(adata: Any, basis: str | None) -> None:
    if basis is not None and basis not in adata.obsm:
        raise BibridgeError(
            f"The cells have no obsm[{basis!r}] for --basis. They have: {', '.join(adata.obsm)}."
        )


def write_plots(
    folder: Path,
    embedding: Embedding,
    sampling: Sampling,
    query: FateQuery,
    fates: Fates,
    real: np.ndarray,
    genes: FateGenes | None,
) -> None:
    """`real` are the endpoints of the user's cells of the time that is reached."""
    first, colours = query.cohorts[0], fate_colours(query.adata, query.trajectory.target, len(fates.names))
    figures = [
        _fate_maps(embedding, query, fates),
        _paths(embedding, sampling, first, fates),
        _real_and_generated(embedding, sampling, first, dict(zip(fates.names, colours, strict=True)), real),
    ]
    if genes and len(genes.trends):
        figures.append(
            _gene_trends(
                genes.trends, first.trajectory.source.time_key, dict(zip(fates.names, colours, strict=True))
            )
        )
    for name, figure in zip(PLOT_FILES, figures, strict=False):
        with atomic(folder / name) as scratch:
            figure.savefig(scratch, dpi=110)


def _gene_trends(trends: Any, time_key: str, colours: dict[str, str]) -> Figure:
    """A line of panels for each fate, with its own trend drawn over those of the others."""
    times, lines = list(trends.time.unique()), list(trends.groupby("chosen_for", sort=False))
    numbers = clock(times)
    places = dict(zip(times, range(len(times)) if numbers is None else numbers, strict=True))
    columns = max(own.gene.nunique() for _, own in lines)
    figure = Figure(figsize=(max(7, 3 * columns), 2.3 * len(lines) + 1.1), layout="constrained")
    figure.suptitle("Mean expression along each fate, with 95% bands over cells")
    for line, (driven, own) in enumerate(lines):
        for column, (gene, rows) in enumerate(own.groupby("gene", sort=False), start=1):
            axes = figure.add_subplot(len(lines), columns, line * columns + column)
            for fate, trend in rows.groupby("fate", sort=False):
                x, mean, margin = trend.time.map(places), trend["mean"], 1.96 * trend.standard_error
                is_own, colour = fate == driven, colours[fate]
                axes.plot(x, mean, "o-", color=colour, ms=3, lw=2.2 if is_own else 0.9, zorder=2 + is_own)
                axes.fill_between(
                    x, mean - margin, mean + margin, color=colour, alpha=0.3 if is_own else 0.12, lw=0
                )
            passed = "" if rows.passes.iloc[0] else " (not significant)"
            axes.set_title(f"{gene}, for {driven}{passed}", fontsize=9, parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            if numbers is None or len(times) <= _MOST_TICKS:
                axes.set_xticks([*places.values()], times, parse_math=False)
            axes.set_xlabel(time_key if line == len(lines) - 1 else "", parse_math=False)
            axes.set_ylabel("log expression" if column == 1 else "")
    _add_legend(figure, colours)
    return figure


def _add_legend(figure: Figure, colours: dict[str, str]) -> None:
    marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours.values()]
    legend = figure.legend(marks, colours, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _fate_maps(embedding: Embedding, query: FateQuery, fates: Fates) -> Figure:
    error = np.sqrt(np.square(fates.errors).mean())
    figure, panels = embedding.panels(
        fates.names,
        f"The probability of each type at {query.trajectory.target.title} (standard error {error:.2f})",
    )
    places = embedding.of_cells(query.rows, torch.from_numpy(query.endpoints))
    for axes, values in zip(panels, fates.probabilities.T, strict=True):
        order, top = values.argsort(), max(values.max(), _LEAST_COLOUR_RANGE)
        dots = axes.scatter(
            *_xy(places[order]),
            c=values[order],
            s=_dot_size(places),
            vmin=0,
            vmax=top,
            linewidths=0,
            cmap="viridis",
        )
        figure.colorbar(dots, ax=axes, shrink=0.6)
    return figure


def _paths(embedding: Embedding, sampling: Sampling, cohort: Cohort, fates: Fates) -> Figure:
    """From the cell that leans most to each of the commonest types."""
    trajectory, sources = cohort
    assert sources.rows is not None
    chances = fates.probabilities[: len(sources.rows)]
    commonest = np.argsort(-chances.mean(0), kind="stable")[:_MOST_PATH_CELLS]
    titles = [f"Leaning most to {fates.names[fate]} ({chances[:, fate].max():.0%})" for fate in commonest]
    figure, panels = embedding.panels(titles, "Sampled paths, smoothed", 3)
    moments = np.linspace(trajectory.start, trajectory.end, _PATH_STEPS)
    for axes, cell in zip(panels, chances.argmax(0)[commonest], strict=True):
        states = trajectory.paths(sampling, _chosen(sources, np.full(_PATHS_PER_CELL, cell)), moments)
        places = embedding.of_states(states.flatten(0, 1)).reshape(len(states), -1, 2)
        places[0] = embedding.of_cells(sources.rows[[cell]], sources.endpoints[[cell]])
        places = _smoothed(places)
        axes.plot(places[..., 0], places[..., 1], color="tab:blue", linewidth=0.9, alpha=0.5)
        axes.scatter(*_xy(places[-1]), s=16, color="tab:red", zorder=3, label="end")
        axes.scatter(*_xy(places[0, 0]), s=110, marker="*", color="black", zorder=4, label="start")
    panels[0].legend(frameon=False, fontsize=8)
    return figure


def _real_and_generated(
    embedding: Embedding, sampling: Sampling, cohort: Cohort, colours: dict[str, str], cells: np.ndarray
) -> Figure:
    """Both kinds are placed in the same way, so that the placing favours neither.

    Each has the colour of the type that the classifier gives it, which also shows what a k-means cluster is.
    """
    trajectory, sources = cohort
    codec = trajectory.target
    real = torch.from_numpy(
        cells[_some(np.arange(len(cells)))] if len(cells) else codec.population.simulate()
    )
    some = _chosen(
        sources, np.resize(np.random.default_rng(0).permutation(len(sources.endpoints)), len(real))
    )
    generated = torch.cat([targets[:, 0] for _, targets in trajectory.targets(sampling, some, 1)])
    known = "Real" if len(cells) else "Simulated from clusters of the training cells"
    figure, panels = embedding.panels([known, "Generated"], f"Cells of {codec.title}")
    for axes, states in zip(panels, (real, generated), strict=True):
        places, types = (
            embedding.of_states(states),
            codec.population.probabilities(states.cpu()).argmax(1).numpy(),
        )
        shades = np.array([*colours.values()])[types]
        axes.scatter(*_xy(places), s=_dot_size(places), c=shades, linewidths=0, alpha=0.8)
    _add_legend(figure, colours)
    figure.set_size_inches(9, 4.6 + 0.2 * len(colours) / 4)
    panels[1].sharex(panels[0])
    panels[1].sharey(panels[0])
    return figure


def _chosen(sources: Sources, places: np.ndarray) -> Sources:
    return Sources(
        sources.endpoints[places], contexts=None if sources.contexts is None else sources.contexts[places]
    )


def _smoothed(paths: np.ndarray) -> np.ndarray:
    """(steps, paths, 2), with the same ends. Placed by their neighbours, states jump from cell to cell."""
    margin = int(4 * _PATH_SMOOTHING)
    padded = np.pad(paths, [(margin, margin), (0, 0), (0, 0)], "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, _PATH_SMOOTHING, axis=0, radius=margin)[margin:-margin]


def _some(rows: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_CELLS])


def _two_columns(values: np.ndarray) -> np.ndarray:
    return np.pad(values[:, :2], [(0, 0), (0, max(0, 2 - values.shape[1]))])


def _xy(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return places[..., 0], places[..., 1]


def _dot_size(places: np.ndarray) -> float:
    return float(np.clip(8000 / len(places), 1.5, 14))
