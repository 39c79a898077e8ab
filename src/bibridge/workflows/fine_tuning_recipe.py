"""The recipe of a run that continues a model: the model's own, made gentler and fitted to this machine."""

from typing import Any

from bibridge.config.presets import changed, flatten, layered, load_recipe, written_settings
from bibridge.config.recipe import Recipe, default_recipe
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.origin import Origin
from bibridge.model.privacy import without_paths
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.task import Inheritance, Task, task_of
from bibridge.workflows.job import Job

_RATE_SHARE = 1 / 3
_RATES = ("train.learning_rate", "train.muon_learning_rate", "train.decoder_learning_rate")
# The optimiser starts afresh, and its first steps are its largest.
_WARMUP_STEPS = 20
_SLOWEST_AVERAGE = 0.99


def continuing(origin: Origin | None, claiming: Task) -> Task:
    """The task that opens the data for a model that is to be fine-tuned."""
    if origin is None or claiming.model_task == origin.model.task:
        return claiming
    if (own := task_of(origin.model)).knows_its_data:
        return own.reader(lambda: claiming)
    raise BibridgeError(
        f"{origin.name} is a model of {own.description}, and this data is taken for {claiming.description}. "
        f"Give it data of its own kind{'' if origin.is_teacher else ', or leave out --from'}."
    )


def fine_tuning_recipe(origin: Origin, inheritance: Inheritance, job: Job) -> Recipe:
    """The user may change anything but what the model is."""
    largest_batch = inheritance.largest_batch[job.device.type == "cuda"]
    recipe = _gentler(_own_recipe(origin.model, inheritance), origin, largest_batch)
    recipe = changed(recipe, inheritance.suggested | inheritance.pinned)
    kept = (recipe.marked("kept") | inheritance.pinned.keys()) - set(inheritance.released)
    own = flatten(recipe.model_dump())
    asked = layered(_from_preset(job, recipe, kept, origin.name), job.asked)
    # A saved model keeps only the last name of a path.
    kept -= {key for key in asked if own.get(key) == without_paths(asked[key])}
    if clashes := [key for key in asked if key in kept and _changes(recipe, key, asked[key])]:
        listed = "; ".join(f"{key} is {own[key]!r}, not {asked[key]!r}" for key in clashes)
        doing, other = (
            ("Distilling", "") if origin.is_teacher else ("Fine-tuning", ", or train without --from")
        )
        raise BibridgeError(
            f"{doing} keeps the codecs, transport and network of {origin.name}, where {listed}. "
            f"Leave {'those' if clashes[1:] else 'that'} out{other}."
        )
    recipe = changed(recipe, asked)
    if recipe.repa.weight and not recipe.network.repa_width:
        raise BibridgeError(f"{origin.name} has no head for REPA features. Set repa.weight to 0.")
    return recipe


def _from_preset(job: Job, own: Recipe, kept: set[str], model: str) -> dict[str, Any]:
    """A preset describes a new model, and changes between releases, so it only says how to train this one."""
    preset, settings = job.named_preset, written_settings(job.named_preset)
    kind = settings.get("network.kind", default_recipe().network.kind)
    if preset and kind != own.network.kind:
        warn(
            f"The recipe {preset} is for the network {kind}, and {model} has {own.network.kind}, so it is left out."
        )
        return {}
    overruled = sorted(kept & settings.keys() - job.asked.keys())
    if unlike := [key for key in overruled if _changes(own, key, settings[key])]:
        warn(f"Fine-tuning keeps {some_of(unlike)} of {model}, and takes the other settings from {preset}.")
    return {key: value for key, value in settings.items() if key not in kept}


def _own_recipe(model: BridgeModel, inheritance: Inheritance) -> Recipe:
    """What the model's files show overrules its history, and an imported model has no recipe there."""
    if "recipe" in model.history:
        settings = flatten(model.history["recipe"])
    else:
        settings = flatten(load_recipe(inheritance.preset).model_dump())
        if not model.config.state_only:
            settings["train.condition_dropout"] = 0.0
    settings |= flatten(model.config.model_dump()) | inheritance.shown
    settings |= flatten({model.config.network.kind: model.config.network_options})
    defaults = default_recipe()
    inherited = flatten(defaults.model_dump()).keys() - defaults.marked("not_inherited")
    return changed(defaults, {key: value for key, value in settings.items() if key in inherited})


def _gentler(recipe: Recipe, origin: Origin, largest_batch: int) -> Recipe:
    train, own = recipe.train, flatten(recipe.model_dump())
    # Rates that were lowered once stay as they are, or a chain of runs would learn less and less.
    share = 1.0 if "origin" in origin.model.history else _RATE_SHARE
    settings = {key: float(f"{own[key] * share:.3g}") for key in _RATES} | {
        "train.batch_size": min(train.batch_size, largest_batch),
        "train.warmup_steps": _WARMUP_STEPS,
        "train.ema": min(train.ema, _SLOWEST_AVERAGE),
    }
    # A run that does not stop on validation data has to end well by its budget.
    ending = (
        {}
        if train.patience
        else {"train.cooldown": default_recipe().train.cooldown, "train.validate_every": None}
    )
    return changed(recipe, settings | ending)


def _changes(recipe: Recipe, key: str, value: Any) -> bool:
    """Values from the command line are text, so they are compared once validated."""
    try:
        return changed(recipe, {key: value}) != recipe
    except BibridgeError:  # The model's own value is valid.
        return True
