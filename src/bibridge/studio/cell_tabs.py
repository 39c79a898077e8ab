"""The tabs of a model of cells: one for each direction that it learned."""

from functools import partial
from math import ceil, floor
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import to_hex

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import open_annotated
from bibridge.data.delimited import write_rows
from bibridge.evaluation.defaults import COUNT
from bibridge.modalities.cell.obs import Categories
from bibridge.modalities.cell.times import clock
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.studio.forms import Job, Page, Shown, Tab, choice, slider, text
from bibridge.studio.workbench import Workbench, seeded_stem
from bibridge.tasks.cells.cell_map import CellMap, Relatives, SimulatedCells, UsersCells
from bibridge.tasks.cells.fates.handoff import own_colours

_RELATIVES = {Direction.FORWARD: "descendants", Direction.REVERSE: "progenitors"}
_ABOUT = {
    Direction.FORWARD: "Pick a cell, and the model samples what it could become.",
    Direction.REVERSE: "Pick a cell, and the model samples what it could have come from.",
}
_OF_SCREEN = {
    Direction.FORWARD: (
        "treated cells",
        "Pick a control cell and a condition, and the model samples its response.",
    ),
    Direction.REVERSE: (
        "untreated cells",
        "Pick a treated cell, and the model samples what it was without treatment.",
    ),
}
_GREY, _MARGIN, _PLACES_ACROSS = "#8b90a0", 0.06, 10_000


def cell_page(bench: Workbench) -> Page:
    model, data = bench.model, bench.data
    cells = SimulatedCells(model) if data is None else UsersCells(model, open_annotated(data), bench.basis)
    tabs = _Tabs(bench, cells)
    first, *_, last = map(tabs.named, tabs.times)
    every = [tabs.tab(direction) for direction in model.predictor.directions]
    return Page(f"cells between {first} and {last}", every, {"map": Job(tabs.atlas)})


class _Tabs:
    def __init__(self, bench: Workbench, cells: CellMap) -> None:
        self.bench, self.cells, self.times = bench, cells, [codec.time for codec in cells.codecs]
        self.words = (
            _OF_SCREEN if cells.conditions else {way: (_RELATIVES[way], _ABOUT[way]) for way in Direction}
        )
        self.low, self.span = cells.places.min(0), np.maximum(np.ptp(cells.places, axis=0), 1e-9)

    def named(self, time: str) -> str:
        """A bare number gets the name of its column, as in "day 2"."""
        key = self.cells.codecs[0].time_key
        return time if any(map(str.isalpha, time)) else f"{key if key.isalpha() else 'time'} {time}"

    def tab(self, direction: Direction) -> Tab:
        (relatives, about), starts = self.words[direction], self.cells.starting_times(direction)
        ends, label = direction.order(self.times[:0:-1], self.times[:-1])[0], "To"
        if self.cells.conditions and direction is Direction.FORWARD:
            ends, label = self.cells.conditions.names, "Condition"
        fields = [
            text("cell", "Cell", "cell", placeholder="Search by name"),
            *[choice("to_time", label, {time: self.named(time) for time in ends})] * (len(ends) > 1),
            slider("count", "Samples", 8, 512, COUNT, 8),
        ]
        absent = (
            f"None of these cells is of a time that has {relatives} in this model. They are of "
            f"{some_of(self.cells.times.names)}, and the model knows {some_of(self.times, 30)}."
        )
        if self.cells.conditions:
            absent = "No cell here can go this way. Start the studio with --data, and both controls and treated cells."
        looks = {
            "map": {"times": starts},
            "invitation": "Click one of the larger dots, or search for a cell by name.",
        }
        job = Job(partial(self.follow, direction), fields)
        return Tab(
            relatives,
            relatives.capitalize(),
            about,
            f"Sample {relatives}",
            job,
            None if starts else absent,
            looks,
        )

    def atlas(self, _: Choices) -> Shown:
        """In a random order, so that the first cells in any view are a fair sample of it."""
        cells = self.cells
        order = np.random.default_rng(0).permutation(len(cells.names))
        count = len(cells.times.names)
        shades = (
            own_colours(count)
            if cells.conditions
            else [*matplotlib.colormaps["plasma"](np.linspace(0.2, 0.85, count))]
        )

        def colouring(own: Categories, names: list[str], colours: list[str], blank: str) -> Shown:
            legend = [*zip(names, colours, strict=True), *[(blank, _GREY)] * bool((own.ids < 0).any())]
            return {"of": own.ids[order].tolist(), "legend": legend}

        times = colouring(
            cells.times, [*map(self.named, cells.times.names)], [*map(to_hex, shades)], "no time"
        )
        types = colouring(cells.types, cells.types.names, cells.colours, "no type")
        return self._on_map(cells.places[order]) | {
            "names": [cells.names[cell] for cell in order],
            "colourings": ({"type": types} if (cells.types.ids >= 0).any() else {}) | {"time": times},
            "range": [[-_MARGIN * _PLACES_ACROSS, (1 + _MARGIN) * _PLACES_ACROSS]] * 2,
            "about": cells.about,
            "noun": "condition" if cells.conditions else "time",
        }

    def follow(
        self, direction: Direction, choices: Choices, cell: str, count: int, to_time: str | None = None
    ) -> Shown:
        if not (name := cell.strip()):
            raise BibridgeError("Choose a cell first: click one on the map, or type its name.")
        relatives = self.cells.follow(
            Sampling.of(self.bench.model, *choices), name, direction, to_time, count
        )
        # Without labels the fates are clusters, which the map has no colours for.
        colours = dict(zip(relatives.probabilities, own_colours(len(relatives.probabilities)), strict=True))
        colours |= zip(self.cells.types.names, self.cells.colours, strict=True)
        fates = sorted(relatives.probabilities.items(), key=lambda fate: -fate[1])
        own_type, labels = self.cells.types.ids[self.cells.names.index(name)], self._labels(relatives)
        facts = [self.cells.types.names[own_type]] if own_type >= 0 else []
        noun, (source, target) = (
            self.words[direction][0],
            (relatives.trajectory.source, relatives.trajectory.target),
        )
        stem = seeded_stem(f"{name} {noun}", choices)
        rows: list[list] = [
            ["cell", f"from_{source.time_key}", f"to_{source.time_key}", "type", "probability"]
        ]
        rows += [[name, source.time, target.time, *fate] for fate in fates]
        return {
            "kind": "kin",
            "title": f"{noun.capitalize()} of {name} ({', '.join([*facts, labels[0]])})",
            "stem": stem,
            "moments": [
                {"label": label} | self._on_map(at)
                for label, at in zip(labels, relatives.places, strict=True)
            ],
            "colours": [colours[each] for each in relatives.types],
            "types": relatives.types,
            "heading": f"The chance of each type at {labels[-1]}",
            "fates": [{"name": fate, "chance": chance, "colour": colours[fate]} for fate, chance in fates],
            "saves": [self.bench.offer("Save the chances", f"{stem}.csv", partial(_write_table, rows))],
            "cover": {"text": f"{fates[0][0]} {fates[0][1]:.0%}"},
        }

    def _labels(self, relatives: Relatives) -> list[str]:
        """Between times that are no numbers, such as two conditions, there is only a share of the way."""
        labels, forward = [], relatives.trajectory.direction is Direction.FORWARD
        times = self.times
        if self.cells.conditions:
            times = [
                codec.time
                for codec in relatives.trajectory.direction.order(
                    relatives.trajectory.source, relatives.trajectory.target
                )
            ]
        for moment, position in zip(relatives.moments, relatives.positions, strict=True):
            ahead = ceil(position) if forward else floor(position)
            if position == ahead:
                labels.append(self.named(times[ahead]))
            elif clock(self.times) is None:
                labels.append(f"{1 - abs(ahead - position):.0%} to {times[ahead]}")
            else:
                labels.append(self.named(f"{moment:.4g}"))
        return labels

    def _on_map(self, places: np.ndarray) -> Shown:
        """Whole numbers keep a map of many cells small."""
        x, y = np.rint((places - self.low) / self.span * _PLACES_ACROSS).astype(int).T.tolist()
        return {"x": x, "y": y}


def _write_table(rows: list[list], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        write_rows(file, rows)
