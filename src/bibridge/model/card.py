"""The README of a model folder. It is handled as bytes, so that its author's words stay in any encoding."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from bibridge.model.privacy import without_paths
from bibridge.runtime.registry import NETWORKS, TASKS

if TYPE_CHECKING:  # The command line's help reaches this module, and must not wait for torch.
    from bibridge.model.bridge_model import BridgeModel

CARD_FILE = "README.md"
_FACT = re.compile(rb"^- (?P<name>[\w ]+): (?P<value>`[^`\n]*`|[-+\d.,e]+)(?=\r?$)", re.MULTILINE)
_CHANGED_BY_TRAINING = ("steps", "minutes", "distilling_steps", "distilling_minutes", "default sampling")


def model_card(model: "BridgeModel", earlier: bytes | None = None) -> bytes:
    """A new card, or the `earlier` one with only the figures that training changes brought up to date."""
    facts = _facts(model)
    if earlier is None:
        return _new_card(model, facts).encode(errors="replace")
    current = {_label(name).encode(): facts[name] for name in _CHANGED_BY_TRAINING if name in facts}
    return _FACT.sub(
        lambda line: (
            f"- {line['name'].decode()}: {_shown(current[line['name']])}".encode()
            if line["name"] in current
            else line[0]
        ),
        earlier,
    )


def read_card(folder: Path) -> bytes | None:
    return path.read_bytes() if (path := folder / CARD_FILE).is_file() else None


def lines_lost(old: bytes, new: bytes) -> list[str]:
    """What a person wrote in the `old` card, and the `new` one lacks."""
    kept = {line.strip() for line in new.splitlines()}
    return [
        line.decode(errors="replace")
        for line in map(bytes.strip, old.splitlines())
        if line and line not in kept and not _FACT.match(line) and b"= pipe." not in line
    ]


def _facts(model: "BridgeModel") -> dict[str, object]:
    config = model.config
    size = f", {config.network.depth} blocks of width {config.network.width}"
    if NETWORKS.provider(config.network.kind):
        size = "".join(f", {name} = {value}" for name, value in without_paths(config.network_options).items())
    return {
        "translates": " and ".join(map(model.describe, model.predictor.directions)),
        "transport": config.transport.kind,
        "network": config.network.kind + size,
        "parameters": sum(parameter.numel() for parameter in model.predictor.parameters()),
        "codecs": " and ".join(codec.kind for codec in model.codecs),
        "default sampling": f"{config.sampling.sampler}, {config.sampling.steps} steps",
        **({"default sampling": "distilled, 2 steps; it can take 1 to 4"} if model.student else {}),
        **{name: without_paths(fact) for name, fact in model.history.items() if not isinstance(fact, dict)},
    }


def _new_card(model: "BridgeModel", facts: dict[str, object]) -> str:
    return "\n".join(
        [
            "---\nlibrary_name: bibridge\ntags: [diffusion-bridge]\n---\n",
            "# A bibridge model\n",
            "BIT is described by Guo et al., arXiv:2608.27885. A model knows only what its pairs showed it.\n",
            "```python\nimport bibridge\n",
            'pipe = bibridge.Pipeline.from_pretrained("FOLDER")  # this folder, or its id on the hub',
            *(direction.order(*TASKS[model.task].usage)[0] for direction in model.predictor.directions),
            "```\n",
            *(f"- {_label(name)}: {_shown(value)}" for name, value in facts.items()),
            "",
        ]
    )


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"
