"""A first look: train on the built-in emoji, and write a page of what the model does."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bibridge.data.readers import BUILT_IN_EMOJI, read_pairs
from bibridge.files import write_text
from bibridge.model.bridge_model import BridgeModel
from bibridge.pipeline.sampling import Sampling
from bibridge.process.direction import Direction
from bibridge.workflows.pages import picture_uri, render_page, require_replaceable
from bibridge.workflows.train import train

_SEEN = ("fox", "pizza", "flag: Japan", "red heart", "grinning face", "rocket", "panda", "sunflower")
_PATH_PROMPT = "woman farmer"
_PATH_FRAMES, _STEPS_PER_FRAME = 9, 6


def run_demo(out: Path, minutes: float, device: str | None = None) -> Path:
    """Returns the page. A second call reuses the model."""
    page = out / "index.html"
    require_replaceable([page])
    pipeline = train(BUILT_IN_EMOJI, out / "model", recipe="laptop", minutes=minutes, device=device)

    pairs = list(read_pairs(BUILT_IN_EMOJI))
    held_out = [pair for pair in pairs if pair.split == "test"]
    groups = {
        "Emoji that it was trained on": [pair for name in _SEEN for pair in pairs if pair.text == name],
        "Combinations that it never saw": held_out[:: -(-len(held_out) // len(_SEEN))],
    }
    examples = {}
    for title, group in groups.items():
        drawn, read = (
            pipeline.imagine(pair.text for pair in group),
            pipeline.caption(pair.image for pair in group),
        )
        examples[title] = [
            {"text": pair.text, "original": _uri(pair.image), "drawn": _uri(image), "read": caption}
            for pair, image, caption in zip(group, drawn, read, strict=True)
        ]
    model = pipeline._model
    content = {"examples": examples, "path": _path(model), "history": model.history, "model": out / "model"}
    write_text(page, render_page("demo.html", title="bibridge: one model, both ways", **content))
    return page


def _path(model: BridgeModel) -> list[dict[str, object]]:
    """States from a text to its image, each decoded both ways."""
    sampling = Sampling.along_path(model, steps=(_PATH_FRAMES - 1) * _STEPS_PER_FRAME)
    states = sampling.path(model.x0.encode([_PATH_PROMPT]), Direction.FORWARD)[::_STEPS_PER_FRAME, 0]
    frames = zip(
        torch.linspace(0, 1, _PATH_FRAMES).tolist(),
        model.x1.decode(states),
        model.x0.decode(states),
        strict=True,
    )
    return [{"time": time, "image": _uri(image), "text": text} for time, image, text in frames]


def _uri(image: Image.Image) -> str:
    return picture_uri(np.asarray(image))
