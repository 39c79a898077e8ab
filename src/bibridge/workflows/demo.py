"""A first look: a page of what a model of the emoji does."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bibridge.modalities.picture.inline import picture_uri
from bibridge.model.hub import STARTER
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.files import write_text
from bibridge.sampling.crossing import watch_crossing
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.reading import BUILT_IN_EMOJI, read_pairs
from bibridge.tasks.captions.verbs import caption_verbs
from bibridge.workflows.pages import render_page, require_replaceable

_SEEN = ("fox", "pizza", "flag: Japan", "red heart", "grinning face", "rocket", "panda", "sunflower")
_SOURCE, _EDITED = "woman farmer: dark skin tone", "woman cook: light skin tone"
_FREE = (
    "a puppy",
    "something to drink",
    "happy cat",
    "fast car",
    "christmas",
    "scary monster",
    "doctor",
    "\N{ROSE}",
)
_VARIED, _STRENGTHS, _VARIATIONS = ("fox", "grinning face"), (0.25, 0.5, 0.9), 7
_PATH_FRAMES = 8


def run_demo(out: Path, minutes: float | None = None, device: str | None = None) -> Path:
    """Returns the page. With `minutes`, a new model is trained in place of the starter, or one is reused."""
    page = out / "index.html"
    require_replaceable([page])
    if minutes is None:
        pipeline = Pipeline.from_pretrained(STARTER, device=device)
    else:
        from bibridge.workflows.train import train  # It takes seconds to import.

        pipeline = train(BUILT_IN_EMOJI, out / "model", minutes=minutes, device=device)

    pairs = list(read_pairs(BUILT_IN_EMOJI))
    originals = {pair.text: pair.image for pair in pairs}
    held_out = [pair.text for pair in pairs if pair.split == "test"]
    groups = {
        "Emoji that it was trained on": _SEEN,
        "Combinations that it never saw": held_out[:: -(-len(held_out) // len(_SEEN))],
    }
    edit = pipeline.edit(originals[_SOURCE], to=_EDITED)
    free = _FREE if minutes is None else ()  # Only the starter has learned other ways to ask.
    content = {
        "examples": {
            title: _both_ways(pipeline, {name: originals[name] for name in names})
            for title, names in groups.items()
        },
        "free": {prompt: _uri(pipeline.imagine(prompt)[0]) for prompt in free},
        "variations": [
            _varied(pipeline, originals[name], strength) for name in _VARIED for strength in _STRENGTHS
        ],
        "edit": edit,
        "frames": list(map(_uri, edit.images)),
        "path": _path(pipeline, _SOURCE),
        "path_from": _SOURCE,
        "history": pipeline._model.history,
        "model": None if minutes is None else out / "model",
    }
    write_text(page, render_page("demo.html", title="bibridge: one model, both ways", **content))
    return page


def _both_ways(pipeline: Pipeline, originals: dict[str, Image.Image]) -> list[dict[str, str]]:
    results = zip(originals, pipeline.imagine(originals), pipeline.caption(originals.values()), strict=True)
    return [
        {"text": text, "original": _uri(originals[text]), "drawn": _uri(image), "read": caption}
        for text, image, caption in results
    ]


def _varied(pipeline: Pipeline, source: Image.Image, strength: float) -> dict[str, Any]:
    images = pipeline.vary(source, strength=strength, count=_VARIATIONS)
    return {"strength": strength, "source": _uri(source), "images": list(map(_uri, images))}


def _path(pipeline: Pipeline, text: str) -> list[dict[str, Any]]:
    model = pipeline._model
    crossing = watch_crossing(Sampling.along_path(model), *caption_verbs(model).departure(text, True))
    kept = np.linspace(0, len(crossing.progress) - 1, _PATH_FRAMES).round().astype(int).tolist()
    states, targets = (model.x1.decode(each[kept]) for each in (crossing.states, crossing.targets))
    return [
        {"share": crossing.progress[moment], "state": _uri(state), "expected": _uri(target)}
        for moment, state, target in zip(kept, states, targets, strict=True)
    ]


def _uri(image: Image.Image) -> str:
    return picture_uri(np.asarray(image))
