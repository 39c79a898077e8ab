"""The example prompts that a model's author put into its folder, under `history.examples` in config.json."""

from bibridge.model.bridge_model import BridgeModel


def example_prompts(model: BridgeModel) -> list[str]:
    return [str(prompt) for prompt in model.history.get("examples", {}).get("prompts", [])]


def example_edit(model: BridgeModel) -> tuple[str, str]:
    """A caption, and what an edit turns it into."""
    before, after = model.history["examples"]["edit"]
    return before, after
