"""The README of a model folder."""

from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.registry import NETWORKS, TASKS


def model_card(model: BridgeModel) -> str:
    config, directions = model.config, model.predictor.directions
    size = f", {config.network.depth} blocks of width {config.network.width}"
    if NETWORKS.provider(config.network.kind):
        size = "".join(f", {name} = {value}" for name, value in config.network_options.items())
    facts = {
        "translates": " and ".join(model.describe(direction) for direction in directions),
        "transport": config.transport.kind,
        "network": config.network.kind + size,
        "parameters": sum(parameter.numel() for parameter in model.predictor.parameters()),
        "codecs": " and ".join(codec.kind for codec in model.codecs),
        "default sampling": f"{config.sampling.sampler}, {config.sampling.steps} steps",
        **({"default sampling": "distilled, 2 steps; it can take 1 to 4"} if model.student else {}),
        **{name: value for name, value in model.history.items() if not isinstance(value, dict)},
    }
    return "\n".join(
        [
            "---\nlibrary_name: bibridge\ntags: [diffusion-bridge]\n---\n",
            "# A bibridge model\n",
            "BIT is described by Guo et al., arXiv:2608.27885. A model knows only what its pairs showed it.\n",
            "```python\nimport bibridge\n",
            'pipe = bibridge.Pipeline.from_pretrained("FOLDER")  # this folder, or its id on the hub',
            *(TASKS[model.task].usage[direction] for direction in directions),
            "```\n",
            *(f"- {name.replace('_', ' ').capitalize()}: {_shown(value)}" for name, value in facts.items()),
            "",
        ]
    )


def _shown(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"
