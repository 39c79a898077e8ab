"""The tabs of a model of two tables: one for each direction that it learned."""

from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import gradio as gr

from bibridge.core.direction import Direction
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.studio.table_preview import translate_with_preview, typical_row
from bibridge.studio.views import view
from bibridge.studio.workbench import UPLOAD_MEGABYTES, Workbench, result_pane

_TITLES = {Direction.FORWARD: "Source to target", Direction.REVERSE: "Target to source"}


def add_table_tabs(bench: Workbench) -> None:
    for direction in bench.model.predictor.directions:
        with gr.Tab(_TITLES[direction]), gr.Row():
            _fill(bench, direction)


def _fill(bench: Workbench, direction: Direction) -> None:
    def translate(typed: str, upload: str | None, count: int, **choices: Any) -> tuple:
        if upload is None and not typed.strip():
            raise BibridgeError("Type some rows, or choose a file.")
        sampling, folder = Sampling.of(bench.model, **choices), Path(mkdtemp(dir=bench.folder))
        table, out = Path(upload) if upload else folder / "rows.csv", folder / "samples.csv"
        if upload is None:
            table.write_text(typed, encoding="utf-8", errors="replace")
        preview = translate_with_preview(sampling, table, direction, count, out)
        return view("table", preview), gr.DownloadButton(value=str(out), visible=True)

    with gr.Column(scale=2):
        start = typical_row(direction.order(*bench.model.codecs)[0])
        typed = gr.Textbox(start, label="Rows, as CSV", lines=4, max_lines=10, elem_classes="numbers")
        label = f"Or a file of up to {UPLOAD_MEGABYTES} MB, which is used instead"
        upload = gr.File(label=label, height=130, elem_id=f"{direction}-file", elem_classes="table-file")
        count = gr.Slider(1, 256, 64, step=1, label="Samples for each row")
        button = gr.Button("Translate", variant="primary")
    with gr.Column(scale=3):
        result = result_pane(direction, "The model samples the other table's columns for each of your rows.")
        download = gr.DownloadButton("Download every sample", visible=False)
    bench.connect([button.click], translate, [typed, upload, count], [result, download])
