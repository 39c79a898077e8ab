"""The tabs of a model of cells: one for each direction that it learned."""

from typing import Any

import gradio as gr
import numpy as np

from bibridge.core.direction import Direction
from bibridge.sampling.sampling import Sampling
from bibridge.studio.views import view
from bibridge.studio.workbench import Workbench, result_pane
from bibridge.tasks.cells.cell_map import CellMap, Kin
from bibridge.tasks.verbs import FATE_SAMPLES

_MOST_DOTS = 1500
_CANVAS, _MARGIN = np.array([640, 420]), 24
_WORDS = {Direction.FORWARD: ("Progenitor", "descendants"), Direction.REVERSE: ("Descendant", "progenitors")}
# A click on the map fills in the cell's number and presses the button, so that there is one way to sample.
_PICK_A_CELL = """
element.addEventListener('click', event => {
    if (!event.target.dataset.cell) return;
    const tab = element.closest('.cell-tab'), number = tab.querySelector('input[type=number]');
    number.value = event.target.dataset.cell;
    number.dispatchEvent(new Event('input', {bubbles: true}));
    setTimeout(() => tab.querySelector('button.primary').click());
});
"""


def add_cell_tabs(bench: Workbench) -> None:
    for direction in bench.model.predictor.directions:
        with gr.Tab(_WORDS[direction][1].capitalize()), gr.Row(elem_classes="cell-tab"):
            _fill(bench, CellMap(bench.model, direction))


def _fill(bench: Workbench, cells: CellMap) -> None:
    (noun, kin), picture = _WORDS[cells.direction], _Picture(cells)

    def sample(cell: int, count: int, to_time: str, **choices: Any) -> str:
        return picture.draw(cell, cells.sample(Sampling.of(bench.model, **choices), cell, count, to_time))

    with gr.Column(scale=1):
        known, times = len(cells.endpoints), [codec.time for codec in (*cells.sources, cells.target)]
        info = f"One of the model's {known:,} training cells of time {', '.join(times[:-1])}."
        cell = gr.Slider(0, max(1, known - 1), 0, step=1, label=noun, info=info)
        count = gr.Slider(8, 512, FATE_SAMPLES, step=8, label="Samples")
        to_time = gr.Dropdown(times[1:], value=times[-1], label="To time", visible=len(times) > 2)
        button = gr.Button(f"Sample {kin}", variant="primary")
    with gr.Column(scale=2):
        result = result_pane(kin, "", _PICK_A_CELL)
        result.value = picture.draw(None, None)
    bench.connect([button.click], sample, [cell, count, to_time], [result])


class _Picture:
    """The map in the units of the drawing."""

    def __init__(self, cells: CellMap) -> None:
        self.cells = cells
        sources, targets = cells.places(cells.endpoints), cells.places(cells.target.reference)
        both = np.concatenate([sources, targets])
        self.low, self.span = both.min(0), np.maximum(np.ptp(both, axis=0), 1e-9)
        self.sources, self.targets = self._fit(sources), self._fit(targets)

    def draw(self, cell: int | None, kin: Kin | None) -> str:
        noun, plural = _WORDS[self.cells.direction]
        shown = {
            "sources": _some(self.sources),
            "targets": _some(self.targets),
            "noun": noun,
            "plural": plural,
        }
        chosen = None
        if cell is not None and kin is not None:
            chosen = {
                "cell": cell,
                "label": self.cells.label(cell),
                "place": self.sources[cell],
                "samples": list(zip(self._fit(kin.places), kin.types.tolist(), strict=True)),
                "fates": sorted(enumerate(kin.probabilities.items()), key=lambda fate: -fate[1][1]),
            }
        return view("cell_map", self.cells, _CANVAS, chosen=chosen, **shown)

    def _fit(self, places: np.ndarray) -> list[list[float]]:
        """A sample beyond the real cells is drawn at the edge."""
        fitted = _MARGIN + (places - self.low) / self.span * (_CANVAS - 2 * _MARGIN)
        return fitted.clip(4, _CANVAS - 4).round(1).tolist()


def _some(places: list[list[float]]) -> list[tuple[int, list[float]]]:
    return list(enumerate(places))[:: -(-len(places) // _MOST_DOTS)]
