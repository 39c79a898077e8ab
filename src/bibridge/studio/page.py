"""The whole page: a heading, the tabs that suit the model, and the sampling settings."""

from pathlib import Path
from typing import Any

import gradio as gr

from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.errors import BibridgeError
from bibridge.studio.caption_tabs import add_caption_tabs
from bibridge.studio.cell_tabs import add_cell_tabs
from bibridge.studio.table_tabs import add_table_tabs
from bibridge.studio.views import view
from bibridge.studio.workbench import Workbench
from bibridge.tasks.task import task_of

_TABS = {"captions": add_caption_tabs, "cells": add_cell_tabs, "tables": add_table_tabs}

LOOKS: dict[str, Any] = {
    # The system's fonts, since a theme may fetch its own from another host.
    "theme": gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        radius_size="lg",
        font=[gr.themes.Font(name) for name in ("system-ui", "sans-serif")],
        font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "monospace")],
    ),
    "css_paths": Path(__file__).with_name("templates") / "studio.css",
}


def build_page(pipeline: Pipeline, name: str, seed: int, folder: Path) -> gr.Blocks:
    if (task := task_of(as_model(pipeline, None))).name not in _TABS:
        raise BibridgeError(f"The studio has no page for a model of {task.description}. Use it from Python.")
    with gr.Blocks(title="bibridge studio", analytics_enabled=False) as page:
        bench = Workbench(pipeline, seed, folder)
        gr.HTML(view("heading", name, bench.model), js_on_load=None, apply_default_css=False)
        with gr.Tabs():
            _TABS[bench.model.task](bench)
        with gr.Row(elem_id="settings"):
            for setting in bench.settings:
                setting.render()
    return page
