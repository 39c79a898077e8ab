"""What all tabs share: the model, the sampling settings, and how a click becomes a result or a message."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.console import console
from bibridge.runtime.errors import BibridgeError, BibridgeWarning, first_line
from bibridge.studio.views import view

UPLOAD_MEGABYTES = 20
_MOST_STEPS = 1000
_OWN = "the model's own"


class Workbench:
    def __init__(self, pipeline: Pipeline, seed: int, folder: Path) -> None:
        """`folder` is the only one that the server hands files out of."""
        self.pipeline, self.model, self.folder = pipeline, as_model(pipeline, None), folder
        samplers = [(_OWN, ""), *((name, name) for name in self.model.transport.samplers)]
        self.settings = [
            gr.Textbox(str(seed), label="Seed", max_lines=1, render=False),
            gr.Dropdown(samplers, value="", label="Sampler", render=False),
            gr.Textbox(label="Steps", placeholder=_OWN, max_lines=1, render=False),
            gr.Textbox(label="Guidance", placeholder=_OWN, max_lines=1, render=False),
        ]

    def connect(
        self, triggers: Sequence[Any], work: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> None:
        """`work` takes the inputs, and the sampling settings as keywords.

        It returns HTML for the first output, which also shows warnings and errors, and a value for each other one.
        """

        def respond(seed: str, sampler: str, steps: str, guidance: str, *values: Any) -> Any:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", BibridgeWarning)
                try:
                    results = work(*values, **_choices(seed, sampler, steps, guidance))
                except Exception as error:
                    results = (view("note", "error", self._explain(error)), *[gr.skip()] * len(outputs[1:]))
            html, *others = results if isinstance(results, tuple) else (results,)
            said = dict.fromkeys(str(item.message) for item in caught if item.category is BibridgeWarning)
            if said:
                html = view("note", "warning", self._without_folders("\n".join(said))) + html
            return (html, *others) if others else html

        # One job at a time across the tabs: they share a model, and catching warnings is not thread-safe.
        gr.on(
            list(triggers),
            respond,
            [*self.settings, *inputs],
            list(outputs),
            concurrency_id="model",
            concurrency_limit=1,
            api_visibility="private",
            show_progress_on=outputs[0],
        )

    def _explain(self, error: Exception) -> str:
        if isinstance(error, BibridgeError):
            return self._without_folders(str(error))
        console.print_exception()
        return f"This failed unexpectedly: {first_line(error)}. The terminal has the details."

    def _without_folders(self, message: str) -> str:
        """Users know an upload by its name, and not by where it was put."""
        for folder in self.folder.iterdir():
            message = message.replace(str(folder / "_")[:-1], "")
        return message


def result_pane(name: str, hint: str, script: str | None = None) -> gr.HTML:
    return gr.HTML(
        view("hint", hint),
        elem_id=f"{name}-result",
        elem_classes="result",
        js_on_load=script,
        apply_default_css=False,
    )


def _choices(seed: str, sampler: str, steps: str, guidance: str) -> dict[str, Any]:
    count = _number("Steps", steps, int)
    if count is not None and count > _MOST_STEPS:
        raise BibridgeError(f"The studio takes at most {_MOST_STEPS:,} steps, since a job cannot be stopped.")
    return {
        "seed": _number("The seed", seed, int) or 0,
        "sampler": sampler or None,
        "steps": count,
        "guidance": _number("Guidance", guidance, float),
    }


def _number(name: str, text: str | None, kind: type) -> Any:
    try:
        return kind(text) if text and text.strip() else None
    except ValueError:
        raise BibridgeError(f"{name} must be a {'whole ' * (kind is int)}number, not {text!r}.") from None
