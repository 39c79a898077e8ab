"""The model folder: JSON, safetensors and a card. docs/architecture.md describes it."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from bibridge.model.bridge_model import BridgeModel, ModelConfig
from bibridge.model.card import CARD_FILE, model_card, read_card
from bibridge.model.codec_files import load_codecs, save_codecs
from bibridge.model.privacy import without_paths
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_bytes, write_json
from bibridge.runtime.registry import MIGRATIONS, NETWORKS, TASKS, stored_part
from bibridge.runtime.stored import FORMAT_VERSION, read_header
from bibridge.runtime.tensor_files import has_checksum, read_tensors, widened, write_tensors
from bibridge.runtime.version import VERSION

CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "network.safetensors"
_STUDENT_FILE = "student.safetensors"
_BLANK_SHARE = 8
"""Trained weights never end in zeros for as much as one part in this many."""


def save_model(
    model: BridgeModel,
    folder: Path,
    weights: dict[str, torch.Tensor] | None = None,
    card: bytes | None = None,
    private: bool = False,
) -> None:
    """Write or update the model's files, with `weights` in place of those that learn if given.

    The `card`, or else the folder's own, keeps what its author wrote. The config goes last, since it is what makes
    the folder a model. A `private` copy, which only a run reads, keeps what its codecs know of the training items.
    """
    codecs = save_codecs(model.codecs if private else model.codecs.shareable(), folder)
    for name, part in _weighted_parts(model).items():
        write_tensors(folder / name, weights if weights and part is model.learning else part.state_dict())
    header: dict[str, Any] = {"format_version": FORMAT_VERSION, "bibridge_version": VERSION}
    header |= {
        "task": model.task,
        "model": model.config.model_dump(),
        "codecs": codecs,
        "history": without_paths(model.history),
    }
    providers = {"task": TASKS.provider(model.task), "network": NETWORKS.provider(model.config.network.kind)}
    header["plugins"] = {part: module for part, module in providers.items() if module}
    if weights and providers["task"] and model.task in model.history["recipe"]:
        # A run's own folder is not passed on, and `evaluate` reads the data again with these settings.
        header["history"]["recipe"][model.task] = model.history["recipe"][model.task]
    card = model_card(model, card or read_card(folder))
    if card != read_card(folder):
        write_bytes(folder / CARD_FILE, card)
    header["card_crc32"] = zlib.crc32(card)  # A later push can then tell whether it was edited on the hub.
    write_json(folder / CONFIG_FILE, header)


def _weighted_parts(model: BridgeModel) -> dict[str, torch.nn.Module]:
    return {_WEIGHTS_FILE: model.predictor} | ({_STUDENT_FILE: model.student} if model.student else {})


def load_model(folder: Path) -> BridgeModel:
    if not (folder / CONFIG_FILE).is_file():
        problem = f"it has no {CONFIG_FILE}" if folder.is_dir() else "it is not a folder"
        raise BibridgeError(
            f"{folder} is not a bibridge model: {problem}. Give the --out folder of `bibridge train`."
        )
    header = read_header(folder / CONFIG_FILE, "model")
    try:
        config = ModelConfig.model_validate(header["model"])
        codecs, plugins = load_codecs(header["codecs"], folder), header.get("plugins", {})
        task = header["task"]
        if task not in TASKS:  # Looking it up would import it, which sampling has no need of.
            stored_part(TASKS, task, plugins.get("task"), folder)
        stored_part(NETWORKS, config.network.kind, plugins.get("network"), folder)
        # Building a network draws initial weights, which must not disturb the caller's random state.
        with seeded(0):
            model = BridgeModel(config, codecs, task, header["history"])
        for name, part in _weighted_parts(model).items():
            part.load_state_dict(_read_weights(folder / name), assign=True)
    except (AttributeError, KeyError, TypeError, ValidationError, RuntimeError) as error:
        if modules := _plugin_modules(header):
            raise BibridgeError(
                f"The model in {folder} does not fit the plug-ins of {modules} as they are now ({first_line(error)}). "
                "Use the version of them that it was trained with."
            ) from error
        raise BibridgeError(
            f"The model in {folder} is damaged: its files do not fit {CONFIG_FILE} ({first_line(error)}). "
            "Copy or download the whole folder again."
        ) from error
    model.eval().requires_grad_(False)
    if task == "cells" and header["codecs"]["x1"].get("needs_migration"):
        MIGRATIONS["cell volatility"](model, folder)
    return model


def _plugin_modules(header: dict[str, Any]) -> str:
    named = header.get("plugins")
    return ", ".join(sorted(set(map(str, named.values())))) if isinstance(named, dict) else ""


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    weights = widened(read_tensors(path))
    if has_checksum(path):
        return weights
    # An earlier release or another program wrote them, so only the commonest damage can be told.
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise BibridgeError(f"{path} is damaged: some weights are not finite. Copy or download it again.")
    size = path.stat().st_size
    if not np.memmap(path, mode="r")[size - size // _BLANK_SHARE :].any():
        raise BibridgeError(
            f"{path} ends in zeros, as a copy that was cut off does. Copy or download it again."
        )
    return weights


def stored_task(folder: Path) -> str | None:
    """That of the model in `folder`, if there is one."""
    try:
        return read_header(folder / CONFIG_FILE, "model").get("task")
    except BibridgeError:
        return None
