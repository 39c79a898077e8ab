"""The inputs and outputs of the authors' maths and network, and our models with their weights.

BIBRIDGE_REFERENCE_VECTORS names another file of the same scheme. Every size comes from its metadata.
"""

import json
import os
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from tiny_models import authors_checkpoint, save_tiny_vae, save_word_tokenizer

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.config.recipe import TransportSettings
from bibridge.model.predictor import NetworkPredictor
from bibridge.model.transports import build_transport
from bibridge.tasks.authors.weight_names import convert_weights

PATH = Path(os.environ.get("BIBRIDGE_REFERENCE_VECTORS") or Path(__file__).with_name("vectors.safetensors"))


class Reference:
    def __init__(self):
        self.tensors = load_file(PATH)
        with safe_open(PATH, "pt") as file:
            self.config = json.loads(file.metadata()["config"])

    def __getitem__(self, name):
        return self.tensors[name].clone()

    def group(self, prefix):
        return {name.removeprefix(prefix): self[name] for name in self.tensors if name.startswith(prefix)}

    def check(self, name, ours):
        theirs = self[name].double()
        assert ours.shape == theirs.shape, name
        assert (ours.double() - theirs).abs().max() <= 1e-5 * max(1, theirs.abs().max()), name


@pytest.fixture(scope="session")
def reference():
    return Reference()


def built_directly(reference, schedule):
    config, volatility = reference.config, reference.config.get(schedule, {})
    names = {"K": "volatility", "alpha": "volatility", "k": "cycles", "eps": "floor"}
    settings = {names[key]: value for key, value in volatility.items()}
    transport = (
        TransportSettings(kind="flow")
        if schedule == "flow"
        else TransportSettings(schedule=schedule, **settings)
    )
    sizes = {
        "depth": config["depth"],
        "width": config["hidden"],
        "heads": config["heads"],
        "patch": config["patch"],
        "repa_width": 0 if schedule == "flow" else config["repa_dim"],
        "repa_block": config["repa_layer"],
        "labels": len(reference["model.y_embedder.embedding_table.weight"]) - 1,
    }
    network = load_recipe("paper-xl", {"network": sizes}).network
    shape = (config["channels"], config["input_size"], config["input_size"])
    predictor = NetworkPredictor(network, build_transport(transport), shape)
    weights = convert_weights(reference.group("model."))
    predictor.networks[0].load_state_dict(
        {k: v for k, v in weights.items() if network.repa_width or "repa" not in k}
    )
    return predictor


def imported(reference, schedule, folder):
    config = reference.config
    volatility = config.get(schedule, {})
    arguments = {
        "sde": {"cosine": "cosine_decay", "flow": "flow_matching"}.get(schedule, schedule),
        "repa_image_layer": config["repa_layer"],
        **{key if key == "K" else f"periodic_sde_{key}": value for key, value in volatility.items()},
    }
    decoder = reference.group("decoder.")
    torch.save(authors_checkpoint(reference.group("model."), decoder, **arguments), folder / "step.pt")
    with pytest.warns(bibridge.BibridgeWarning, match="can only caption"):
        bibridge.import_checkpoints(
            folder / "step.pt",
            folder / "model",
            heads=config["heads"],
            vae=save_tiny_vae(folder / "vae", config["channels"]),
            text_model=save_word_tokenizer(folder / "text", len(decoder["net.4.bias"])),
            device="cpu",
        )
    return bibridge.Pipeline.from_pretrained(folder / "model", device="cpu")._model


@pytest.fixture(scope="session")
def imported_model(reference, tmp_path_factory):
    models = {}

    def get(schedule):
        if schedule not in models:
            models[schedule] = imported(reference, schedule, tmp_path_factory.mktemp("import"))
        return models[schedule]

    return get


@pytest.fixture(params=["built", "imported"])
def predictor_for(request, reference, imported_model):
    """By schedule name or "flow": our predictor with the reference weights, built or through `import`."""
    with torch.no_grad():
        if request.param == "built":
            yield lambda schedule: built_directly(reference, schedule)
        else:
            yield lambda schedule: imported_model(schedule).predictor
