"""The recipe of a run that continues a model: the model's own, made gentler and fitted to this machine."""

from collections.abc import Mapping
from typing import Any

from bibridge.config.presets import changed, flatten, load_recipe
from bibridge.config.recipe import Recipe
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.image.codec import ImageCodec
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.authors.layout import is_authors_folder

_RATE_SHARE = 1 / 3
_RATES = ("train.learning_rate", "train.muon_learning_rate", "train.decoder_learning_rate")
_LARGEST_BATCH = {"images": (32, 128), "cells": (256, 2048), "tables": (256, 2048)}
"""Without CUDA, and with it."""
# The optimiser starts afresh, and its first steps are its largest.
_WARMUP_STEPS = 20
_SLOWEST_AVERAGE = 0.99
_PRESET_WITHOUT_HISTORY = {"images": "paper-l", "cells": "cells", "tables": "tables"}

# These belonged to the first run's data, machine or budget, and go back to their defaults.
_NOT_INHERITED = (
    "cells.expression",
    "cells.layer",
    "data.",
    "image.smallest_side",
    "repa.weight",
    "sampling.trim_margins",
    "tables.source",
    "tables.target",
    "train.checkpoint_every",
    "train.compile",
    "train.ema_warmup",
    "train.jitter",
    "train.minutes",
    "train.precision",
    "train.seed",
    "train.steps",
    "train.tracker",
)
# The weights or the codecs depend on these.
_KEPT = (
    "transport.",
    "network.",
    "text.",
    *(f"image.{key}" for key in ("vae", "size", "grid", "channels")),
    *(f"cells.{key}" for key in ("time_key", "from_time", "to_time", "label_key", "context_key")),
    *(f"cells.{key}" for key in ("rep", "genes", "components", "protocol")),
    "tables.max_width",
    "tables.components",
)


def fine_tuning_recipe(origin: Origin, data: Any, asked: Mapping[str, Any], for_gpu: bool) -> Recipe:
    """`asked` is what the user set, which may change anything but what the model is."""
    recipe = _gentler(_own_recipe(origin), origin, for_gpu)
    kept = {key for key in flatten(recipe.model_dump()) if key.startswith(_KEPT)}
    source, target = origin.model.codecs
    if isinstance(source, TableCodec) and isinstance(target, TableCodec) and data is not None:
        # With DATA these name its slots, which the codecs know. Without it they name two files.
        slots = {"tables.source": source.slot, "tables.target": target.slot}
        recipe, kept = changed(recipe, slots), kept | slots.keys()
    if is_authors_folder(data):
        # These may name copies of the folder's own, which are then compared with the model's by content.
        kept -= {"image.vae", "text.model"}
    own = flatten(recipe.model_dump())
    if clashes := [key for key in asked if key in kept and _changes(recipe, key, asked[key])]:
        listed = "; ".join(f"{key} is {own[key]!r}, not {asked[key]!r}" for key in clashes)
        raise BibridgeError(
            f"Fine-tuning keeps the codecs, transport and network of {origin.name}, where {listed}. "
            f"Leave {'those' if clashes[1:] else 'that'} out, or train without --from."
        )
    recipe = changed(recipe, asked)
    if recipe.repa.weight and not recipe.network.repa_width:
        raise BibridgeError(f"{origin.name} has no head for REPA features. Set repa.weight to 0.")
    return recipe


def _own_recipe(origin: Origin) -> Recipe:
    """What the model's files show overrules its history, and an imported model has no recipe there."""
    model = origin.model
    defaults = flatten(Recipe().model_dump())
    if "recipe" in model.history:
        settings = flatten(model.history["recipe"])
    else:
        settings = flatten(load_recipe(_PRESET_WITHOUT_HISTORY[origin.kind]).model_dump())
        # Which tokenizer and VAE it was given is not recorded.
        settings |= {"text.model": None, "image.vae": None}
        if not model.config.state_only:
            settings["train.condition_dropout"] = 0.0
    settings |= flatten(model.config.model_dump()) | _codec_settings(origin)
    inherited = (key for key in settings if key in defaults and not key.startswith(_NOT_INHERITED))
    return changed(Recipe(), {key: settings[key] for key in inherited})


def _codec_settings(origin: Origin) -> dict[str, Any]:
    source, target = origin.model.codecs
    if isinstance(source, CellCodec | TableCodec):
        return flatten({origin.kind: source.settings.model_dump()})
    assert isinstance(source, TextCodec) and isinstance(target, ImageCodec)
    channels, grid, _ = target.shape
    patches = {} if target.kind == "vae" else {"image.grid": grid, "image.channels": channels}
    return {"text.tokens": source.packing.length, "image.size": target.size, **patches}


def _gentler(recipe: Recipe, origin: Origin, for_gpu: bool) -> Recipe:
    train, own = recipe.train, flatten(recipe.model_dump())
    # Rates that were lowered once stay as they are, or a chain of runs would learn less and less.
    share = 1.0 if "origin" in origin.model.history else _RATE_SHARE
    settings = {key: float(f"{own[key] * share:.3g}") for key in _RATES} | {
        "train.batch_size": min(train.batch_size, _LARGEST_BATCH[origin.kind][for_gpu]),
        "train.warmup_steps": _WARMUP_STEPS,
        "train.ema": min(train.ema, _SLOWEST_AVERAGE),
    }
    if origin.kind == "images":
        # The starter stops sampling early, which would cost the new data its spread.
        settings["sampling.smallest_noise"] = min(
            recipe.sampling.smallest_noise, Recipe().sampling.smallest_noise
        )
    # A run that does not stop on validation data has to end well by its budget.
    ending = (
        {} if train.patience else {"train.cooldown": Recipe().train.cooldown, "train.validate_every": None}
    )
    return changed(recipe, settings | ending)


def _changes(recipe: Recipe, key: str, value: Any) -> bool:
    """Values from the command line are text, so they are compared once validated."""
    try:
        return changed(recipe, {key: value}) != recipe
    except BibridgeError:  # The model's own value is valid.
        return True
