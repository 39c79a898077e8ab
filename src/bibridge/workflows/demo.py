"""A first look: a page of what the built-in models do, or a model of the emoji that is trained on the spot."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bibridge.modalities.picture.inline import picture_uri
from bibridge.model.hub import PORTRAITS, STARTER, built_in_folder
from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.files import write_text
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.trajectory import sample_trajectory, share_of_the_way
from bibridge.tasks.captions.examples import example_edit, example_prompts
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
_PROMPTS, _DRAWS, _STRENGTHS, _PATH_FRAMES = 3, 4, (0.5, 0.8, 1.0), 8


def run_demo(out: Path, minutes: float | None = None, device: str | None = None) -> Path:
    """Returns the page. With `minutes`, a new model is trained in place of the built-in ones, or one is reused."""
    page = out / "index.html"
    require_replaceable([page])
    if minutes is None:
        emoji = Pipeline.from_pretrained(built_in_folder(STARTER), device=device)
        content: dict[str, Any] = {"free": dict(zip(_FREE, _uris(emoji.imagine(_FREE)), strict=True))}
        content |= _of_portraits(Pipeline.from_pretrained(built_in_folder(PORTRAITS), device=device))
    else:
        from bibridge.workflows.train import train  # It takes seconds to import.

        # A few thousand pictures with a name each are a catalogue, which this recipe learns soonest.
        trained = train(BUILT_IN_EMOJI, out / "model", recipe="compact", minutes=minutes, device=device)
        content = _of_emoji(trained) | {"model": out / "model"}
    absent: dict[str, Any] = {"model": None, "free": {}, "draws": {}, "examples": {}}
    write_text(page, render_page("demo.html", title="bibridge: one model, both ways", **absent | content))
    return page


def _of_portraits(pipeline: Pipeline) -> dict[str, Any]:
    prompts, (before, after) = example_prompts(pipeline._model)[:_PROMPTS], example_edit(pipeline._model)
    drawn = pipeline.imagine(prompts, count=_DRAWS)
    cards = list(zip(_uris(drawn), pipeline.caption(drawn), strict=True))
    draws = {prompt: cards[place * _DRAWS : (place + 1) * _DRAWS] for place, prompt in enumerate(prompts)}
    (source,) = pipeline.imagine(before)
    return {"draws": draws} | _along_the_bridge(pipeline, source, source, before, after)


def _of_emoji(pipeline: Pipeline) -> dict[str, Any]:
    pairs = list(read_pairs(BUILT_IN_EMOJI))
    originals = {pair.text: pair.image for pair in pairs}
    held_out = [pair.text for pair in pairs if pair.split == "test"]
    groups = {
        "Emoji that it was trained on": _SEEN,
        "Combinations that it never saw": held_out[:: -(-len(held_out) // len(_SEEN))],
    }
    examples = {
        title: _both_ways(pipeline, {name: originals[name] for name in names})
        for title, names in groups.items()
    }
    return {"examples": examples} | _along_the_bridge(
        pipeline, originals["fox"], originals[_SOURCE], _SOURCE, _EDITED
    )


def _both_ways(pipeline: Pipeline, originals: dict[str, Image.Image]) -> list[dict[str, str]]:
    results = zip(originals, pipeline.imagine(originals), pipeline.caption(originals.values()), strict=True)
    return [
        {"text": text, "original": _uri(originals[text]), "drawn": _uri(image), "read": caption}
        for text, image, caption in results
    ]


def _along_the_bridge(
    pipeline: Pipeline, to_vary: Image.Image, to_edit: Image.Image, before: str, after: str
) -> dict[str, Any]:
    edit = pipeline.edit(to_edit, caption=before, to=after, frames=_DRAWS)
    return {
        "varied": _uri(to_vary),
        "variations": {
            each: _uris(pipeline.vary(to_vary, strength=each, count=_DRAWS)) for each in _STRENGTHS
        },
        "edit": edit,
        "frames": _uris(edit.images),
        "path": _path(pipeline, before),
        "history": pipeline._model.history,
    }


def _path(pipeline: Pipeline, text: str) -> list[dict[str, str]]:
    model = pipeline._model
    path = sample_trajectory(Sampling.along_path(model), *caption_verbs(model).departure(text, True))
    kept = np.linspace(0, len(path.progress) - 1, _PATH_FRAMES).round().astype(int).tolist()
    states, targets = (_uris(model.x1.decode(each[kept])) for each in (path.states, path.targets))
    return [
        {"share": share_of_the_way(path.progress[moment]), "state": state, "expected": target}
        for moment, state, target in zip(kept, states, targets, strict=True)
    ]


def _uri(image: Image.Image) -> str:
    return picture_uri(np.asarray(image))


def _uris(images: list[Image.Image]) -> list[str]:
    return [*map(_uri, images)]
