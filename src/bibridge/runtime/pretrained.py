"""Loading other people's models from a folder or the Hugging Face hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from bibridge.runtime.errors import BibridgeError, first_line, import_extra, some_of

# Parts that many sound checkpoints leave out, and that nothing here runs.
_UNUSED_WEIGHTS = re.compile(r"(^|\.)(pooler\.|mask_token$)")


def load_pretrained(library: str, loader: str, name: str, **options: Any) -> Any:
    """`library.loader.from_pretrained(name)`, quietly, with its failures put into words."""
    module = import_extra(library, "pretrained")
    try:
        # A model draws its first weights at random before it reads the stored ones.
        with quiet(module), torch.random.fork_rng(devices=[]):
            return getattr(module, loader).from_pretrained(name, **options)
    except Exception as error:  # The hub, the disk and each model class all raise their own kinds.
        raise BibridgeError(
            f"Cannot load {name!r} with {loader}: {first_line(error)} "
            "Give a hub id that this machine can reach, or a folder that holds the model."
        ) from error


def load_weights(library: str, loader: str, name: str, **options: Any) -> Any:
    """A frozen model. A user's folder must hold safetensors, since the other weight files are pickles.

    Some repositories on the hub, CLIP's among them, have only those. Both libraries read them with torch's
    `weights_only` loader, which builds nothing but tensors.
    """
    safetensors = True if Path(name).is_dir() else None
    model, report = load_pretrained(
        library, loader, name, use_safetensors=safetensors, output_loading_info=True, **options
    )
    # Of a model that translates, the plain loader's callers use only the encoder.
    encoder_only = loader == "AutoModel" and model.config.is_encoder_decoder
    missing = [
        key
        for key in sorted(report["missing_keys"])
        if not _UNUSED_WEIGHTS.search(key) and not (encoder_only and key.startswith("decoder."))
    ]
    if missing:
        raise BibridgeError(
            f"{name!r} is not a whole {type(model).__name__}. These weights are missing, and would be random: "
            f"{some_of(missing, 3)}. Download it again, or choose a model of that kind."
        )
    return model.eval().requires_grad_(False)


def weights_version(name: str) -> object:
    """What changes with the weights of a model that has been loaded: a folder's files, or the hub's commit."""
    from huggingface_hub import try_to_load_from_cache

    if (folder := Path(name)).is_dir():
        files = sorted([*folder.resolve().glob("*.safetensors"), *folder.resolve().glob("*.json")])
        return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    config = try_to_load_from_cache(name, "config.json")
    return Path(config).parent.name if isinstance(config, str) else None


@contextmanager
def quiet(library: ModuleType) -> Iterator[None]:
    from huggingface_hub import utils as hub

    switches, logger = library.utils.logging, logging.getLogger(library.__name__)
    switches.get_verbosity()  # The first use gives the logger its level.
    level, bars = logger.level, switches.is_progress_bar_enabled()
    hub_bars = not hub.are_progress_bars_disabled()
    logger.setLevel(logging.ERROR)
    if bars:
        switches.disable_progress_bar()
    try:
        yield
    finally:
        logger.setLevel(level)
        if bars:
            switches.enable_progress_bar()
            if not hub_bars:  # transformers switches the hub's bars along with its own.
                hub.disable_progress_bars()
