"""The tabs of a model of text and images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from bibridge.runtime.errors import BibridgeError
from bibridge.studio.views import view
from bibridge.studio.workbench import UPLOAD_MEGABYTES, Workbench, result_pane
from bibridge.tasks.captions.abilities import missing_abilities

_LONGEST_TEXT = 2000
_EMOJI_HINT = "An emoji's name: fox, or man cook: dark skin tone"
_WORDS_SHOWN = 24
# In the browser, so that dragging the slider never waits for the server.
_TIME_SLIDER = """
const show = index => {
    element.querySelector('.time').value = index;
    element.querySelectorAll('.state').forEach((state, at) => { state.hidden = at != index; });
};
// Gradio reuses the slider for a new path, and it would stay where it was dragged.
watch('value', () => {
    const slider = element.querySelector('.time');
    if (slider) show(slider.max);
});
element.addEventListener('input', event => show(event.target.value));
element.addEventListener('click', event => {
    const stop = event.target.closest('[data-state]');
    if (stop) show(stop.dataset.state);
});
"""


def add_caption_tabs(bench: Workbench) -> None:
    _Tabs(bench).add()


class _Tabs:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.pipeline, self.missing = bench, bench.pipeline, missing_abilities(bench.model)
        self.pictures: list[gr.Image] = []
        # Anything but a tab directly among the tabs upsets their order.
        self.drawn = gr.State(render=False)
        self.reuse = gr.Button("Use the first picture in the other tabs", interactive=False, render=False)

    def add(self) -> None:
        tabs: list[tuple[str, list[str], Callable[[], None]]] = [
            ("Draw", ["imagine"], self._draw),
            ("Caption", ["caption"], self._caption),
            ("Vary", ["vary image", "vary text"], self._vary),
            ("Edit", ["edit"], self._edit),
            ("Bridge", ["trace text", "trace image"], self._bridge),
        ]
        # The page opens on a tab that works.
        for title, abilities, fill in sorted(tabs, key=lambda tab: self._lacks(tab[1])):
            with gr.Tab(title):
                if self._lacks(abilities):
                    gr.HTML(view("note", "absent", self.missing[abilities[0]]), js_on_load=None)
                else:
                    with gr.Row():
                        fill()
        self.reuse.visible = bool(self.pictures)
        if self.pictures and "imagine" not in self.missing:
            self.reuse.click(self._hand_on, self.drawn, self.pictures, api_visibility="private")

    def _lacks(self, abilities: list[str]) -> bool:
        return all(ability in self.missing for ability in abilities)

    def _hand_on(self, image: Any) -> dict[gr.Image, Any]:
        gr.Info("The other tabs now hold this picture.", duration=3)
        return dict.fromkeys(self.pictures, image)

    def _draw(self) -> None:
        def draw(prompt: str, count: int, **choices: Any) -> tuple:
            images = self.pipeline.imagine(prompt, count=count, **choices)
            return view("pictures", images, [prompt] * count), images[0], gr.Button(interactive=True)

        of_emoji = str(self.bench.model.history.get("data")).split()[:1] == ["emoji"]
        with gr.Column(scale=2):
            prompt = _text("Prompt", _EMOJI_HINT if of_emoji else "A caption like those that it learned from")
            # An emoji's name has one picture, so more would only repeat it.
            count = gr.Slider(1, 8, 1 if of_emoji else 4, step=1, label="Pictures")
            button = gr.Button("Draw", variant="primary")
            self.reuse.render()
            self.drawn.render()
            if words := getattr(self.bench.model.x0, "words", None):
                gr.HTML(view("words", words.words, _WORDS_SHOWN), js_on_load=None, apply_default_css=False)
        with gr.Column(scale=3):
            result = result_pane("draw", "The model crosses from your text to pictures.")
        self.bench.connect(
            [button.click, prompt.submit], draw, [prompt, count], [result, self.drawn, self.reuse]
        )

    def _caption(self) -> None:
        def caption(path: str | None, count: int, **choices: Any) -> str:
            return view("texts", self.pipeline.caption([_given(path)] * count, **choices))

        with gr.Column(scale=2):
            picture, count = self._picture("caption"), gr.Slider(1, 8, 3, step=1, label="Captions")
            button = gr.Button("Caption", variant="primary")
        with gr.Column(scale=3):
            result = result_pane("caption", "The same bridge, backwards: from a picture to text.")
        self.bench.connect([button.click], caption, [picture, count], [result])

    def _vary(self) -> None:
        def vary(kind: str, path: str | None, text: str, strength: float, count: int, **choices: Any) -> str:
            source = text if kind == "text" else _given(path)
            found = self.pipeline.vary(
                source, strength=strength, count=count, as_text=kind == "text", **choices
            )
            return view("texts", found) if kind == "text" else view("pictures", found, [""] * count)

        with gr.Column(scale=2):
            source = self._either("vary", first="image")
            strength = gr.Slider(
                0,
                1,
                0.5,
                step=0.05,
                label="Strength",
                info="0 is the source itself, and 1 a whole round trip.",
            )
            count, button = (
                gr.Slider(1, 8, 4, step=1, label="Variations"),
                gr.Button("Vary", variant="primary"),
            )
        with gr.Column(scale=3):
            result = result_pane("vary", "The model goes part of the way across, and comes back.")
        self.bench.connect([button.click, source[2].submit], vary, [*source, strength, count], [result])

    def _edit(self) -> None:
        def read(path: str | None, **choices: Any) -> tuple:
            if path is None:
                return view("hint", hint), "", ""
            (caption,) = self.pipeline.caption(Path(path), **choices)
            return view("hint", "Now change some words of the new caption."), caption, caption

        def edit(path: str | None, before: str, after: str, frames: int, **choices: Any) -> str:
            done = self.pipeline.edit(
                _given(path), caption=before or None, to=after, frames=frames, **choices
            )
            return view("edit", done)

        hint, infers = "Change a picture by changing its caption.", "caption" not in self.missing
        with gr.Column(scale=2):
            picture = self._picture("edit")
            before = _text(
                "Its caption", "Inferred from the picture" if infers else "Say what the picture shows"
            )
            after, frames = _text("New caption", ""), gr.Slider(2, 8, 4, step=1, label="Frames")
            button = gr.Button("Edit", variant="primary")
        with gr.Column(scale=3):
            result = result_pane("edit", hint)
        if infers:
            self.bench.connect([picture.change], read, [picture], [result, before, after])
        self.bench.connect([button.click, after.submit], edit, [picture, before, after, frames], [result])

    def _bridge(self) -> None:
        def trace(kind: str, path: str | None, text: str, **choices: Any) -> str:
            source = text if kind == "text" else _given(path)
            return view("bridge", self.pipeline.trace(source, as_text=kind == "text", **choices))

        with gr.Column(scale=2):
            source, button = self._either("trace", first="text"), gr.Button("Cross", variant="primary")
        with gr.Column(scale=3):
            result = result_pane(
                "bridge", "Every state on the way is both a picture and a text.", _TIME_SLIDER
            )
        self.bench.connect([button.click, source[2].submit], trace, source, [result])

    def _picture(self, name: str) -> gr.Image:
        picture = gr.Image(
            label="Picture",
            sources=["upload", "clipboard"],
            placeholder=f"Drop a picture of up to {UPLOAD_MEGABYTES} MB here, or click",
            format="png",
            height=230,
            buttons=[],
            elem_id=f"{name}-picture",
            elem_classes="source",
        )
        # Gradio would open the file itself, and fail without a reason. The pipeline says what is wrong with it.
        picture.preprocess = lambda upload: upload and upload.path
        self.pictures.append(picture)
        return picture

    def _either(self, ability: str, first: str) -> tuple[gr.Radio, gr.Image, gr.Textbox]:
        """A choice between a picture and a text, as far as the model has one."""
        names = {"image": "a picture", "text": "a text"}
        kinds = [kind for kind in names if f"{ability} {kind}" not in self.missing]
        first = first if first in kinds else kinds[0]
        choice = gr.Radio([(names[kind], kind) for kind in kinds], value=first, label="Start from")
        # Hiding the picture itself would make Gradio build it anew, without our way of reading uploads.
        with gr.Column(visible=first == "image") as holder:
            picture = self._picture(ability)
        text = _text("Text", "", first == "text")
        choice.change(
            lambda kind: (gr.update(visible=kind == "image"), gr.update(visible=kind == "text")),
            choice,
            [holder, text],
            api_visibility="private",
            show_progress="hidden",
        )
        return choice, picture, text


def _text(label: str, placeholder: str, visible: bool = True) -> gr.Textbox:
    return gr.Textbox("", label=label, placeholder=placeholder, max_length=_LONGEST_TEXT, visible=visible)


def _given(path: str | None) -> Path:
    if path is None:
        raise BibridgeError("Choose a picture first.")
    return Path(path)
