"""Loading other people's models from a folder or the Hugging Face hub."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch

from bibridge.runtime.errors import BibridgeError, first_line, import_extra


def load_pretrained(library: str, loader: str, name: str, **options: Any) -> Any:
    """`library.loader.from_pretrained(name)`, quietly, with its failures put into words."""
    module = import_extra(library, "pretrained")
    try:
        # A model draws its first weights at random before it reads the stored ones.
        with _quiet(module), torch.random.fork_rng(devices=[]):
            return getattr(module, loader).from_pretrained(name, **options)
    except Exception as error:  # The hub, the disk and each model class all raise their own kinds.
        raise BibridgeError(
            f"Cannot load {name!r} with {loader}: {first_line(error)} "
            "Give a hub id that this machine can reach, or a folder that holds the model."
        ) from error


def load_weights(library: str, loader: str, name: str, **options: Any) -> Any:
    """A frozen model, from safetensors only: the other weight files are pickles."""
    return (
        load_pretrained(library, loader, name, use_safetensors=True, **options).eval().requires_grad_(False)
    )


@contextmanager
def _quiet(library: ModuleType) -> Iterator[None]:
    from huggingface_hub import utils as hub

    switches, logger = library.utils.logging, logging.getLogger(library.__name__)
    switches.get_verbosity()  # The first use gives the logger its level.
    level, bars, hub_bars = (
        logger.level,
        switches.is_progress_bar_enabled(),
        not hub.are_progress_bars_disabled(),
    )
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
