"""The README of a model folder."""

from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel

_USAGE = {
    ("text", Direction.FORWARD): 'images = pipe.imagine(["a prompt"])',
    ("text", Direction.REVERSE): 'captions = pipe.caption(["picture.png"])',
    ("cells", Direction.FORWARD): "fates = pipe.fates(adata)",
    ("cells", Direction.REVERSE): "progenitors = pipe.translate(adata, reverse=True)",
    ("vectors", Direction.FORWARD): "targets = pipe.translate(sources)",
    ("vectors", Direction.REVERSE): "sources = pipe.translate(targets[:, 0], reverse=True)",
}


def model_card(model: BridgeModel) -> str:
    config, directions = model.config, model.predictor.directions
    facts = {
        "translates": " and ".join(model.describe(direction) for direction in directions),
        "transport": config.transport.kind,
        "network": f"{config.network.kind}, {config.network.depth} blocks of width {config.network.width}",
        "parameters": sum(parameter.numel() for parameter in model.predictor.parameters()),
        "codecs": " and ".join(codec.kind for codec in model.codecs),
        "default sampling": f"{config.sampling.sampler}, {config.sampling.steps} steps",
        **{name: value for name, value in model.history.items() if not isinstance(value, dict)},
    }
    return "\n".join(
        [
            "---\nlibrary_name: bibridge\ntags: [diffusion-bridge]\n---\n",
            "# A bibridge model\n",
            "BIT is described by Guo et al., arXiv:2608.27885. A model knows only what its pairs showed it.\n",
            "```python\nimport bibridge\n",
            'pipe = bibridge.Pipeline.from_pretrained("FOLDER")  # this folder, or its id on the hub',
            *(_USAGE[model.x0.modality, direction] for direction in directions),
            "```\n",
            *(f"- {name.replace('_', ' ').capitalize()}: {_shown(value)}" for name, value in facts.items()),
            "",
        ]
    )


def _shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"
