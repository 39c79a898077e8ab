"""Making a recipe from a preset or a TOML file, and from single settings."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bibridge.config.recipe import Recipe, default_recipe, recipe_type
from bibridge.runtime.errors import BibridgeError, did_you_mean, warn
from bibridge.runtime.limits import parse_nested

FOLDER = Path(__file__).with_name("recipes")
# depth, width, heads. All but "tiny" and "small" are the authors'.
NETWORK_SIZES = {
    "tiny": (1, 128, 4),
    "small": (6, 256, 4),
    "S": (12, 384, 6),
    "B": (12, 768, 12),
    "M": (16, 896, 14),
    "B-double-depth": (24, 768, 12),
    "L": (24, 1024, 16),
    "XL": (28, 1152, 16),
}

Overrides = Mapping[str, Any] | Iterable[str]
"""{"train.batch_size": 32}, {"train": {"batch_size": 32}} or ["train.batch_size=32"]."""


def preset_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def load_recipe(name_or_path: str | Path, overrides: Overrides = ()) -> Recipe:
    return _validated(written_settings(name_or_path, overrides))


def written_settings(name_or_path: str | Path | None, overrides: Overrides = ()) -> dict[str, Any]:
    """What a recipe and its bases spell out, under `overrides`: no defaults, and not yet validated."""
    preset, own = preset_and_own_settings(name_or_path)
    return layered(_preset_settings(preset), layered(own, as_settings(overrides)))


def preset_and_own_settings(
    name_or_path: str | Path | None, followed: tuple[str, ...] = ()
) -> tuple[str | None, dict[str, Any]]:
    """The preset that a recipe is or builds on, if any, and what the user's files put over it."""
    if not name_or_path:
        return None, {}
    name = os.path.expanduser(name_or_path)  # noqa: PTH111 - a Path would drop the ./ of ./laptop
    if name in preset_names():
        return name, {}
    if name in followed:
        raise BibridgeError(f"The recipe {name} is its own base.")
    if not Path(name).is_file():
        raise BibridgeError(
            f"{name!r} is neither a recipe file nor a preset. {did_you_mean(name, preset_names())}"
        )
    if not (settings := _read_toml(Path(name))):
        warn(f"The recipe {name} has no settings, so it changes nothing.")
    base = settings.pop("base", None)
    if base is not None and base not in preset_names():
        written, base = base, Path(name).resolve().parent / os.path.expanduser(str(base))  # noqa: PTH111
        if not os.path.isfile(base):  # noqa: PTH113 - pathlib raises on a name that is too long
            raise BibridgeError(
                f"The recipe {name} has base = {written!r}, which is neither a preset nor a file beside it. "
                f"{did_you_mean(str(written), preset_names())}"
            )
    preset, below = preset_and_own_settings(base, (*followed, name))
    return preset, layered(below, settings)


def changed(recipe: Recipe, overrides: Overrides) -> Recipe:
    return _validated(layered(flatten(recipe.recorded()), as_settings(overrides)))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Dotted keys, by their sections."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return sections


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """The flat settings that changed, in words. Empty if none did."""
    keys = [key for key in before if key in now and before[key] != now[key]]
    return "; ".join(f"{key} was {before[key]!r} and is now {now[key]!r}" for key in keys)


def as_settings(overrides: Overrides) -> dict[str, Any]:
    """Overrides by their dotted keys."""
    if isinstance(overrides, Mapping):
        return flatten(overrides)
    settings = {}
    for assignment in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise BibridgeError(f"A setting looks like train.batch_size=32, but got {assignment!r}.")
        settings[key] = _parse_value(text)
    return settings


def _parse_value(text: str) -> Any:
    """Validation turns text into numbers and booleans. Only lists and quoted text need a parser."""
    if text.lower() == "none":
        return None
    try:
        return (
            parse_nested(tomllib.loads, f"value = {text}", "A setting")["value"]
            if text[:1] in "[\"'"
            else text
        )
    except tomllib.TOMLDecodeError:
        return text


def _preset_settings(name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    settings = _read_toml(FOLDER / f"{name}.toml")
    return layered(_preset_settings(settings.pop("base", None)), settings)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return flatten(parse_nested(tomllib.loads, file.read_text(encoding="utf-8-sig"), str(file)))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise BibridgeError(f"The recipe {file} is not valid TOML in UTF-8: {error}") from error


def layered(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    """Flat settings, with what `upper` implies: a size's depth, width and heads, and the end of an old budget."""
    upper, implied = dict(upper), {}
    if (size := upper.pop("network.size", None)) is not None:
        if str(size) not in NETWORK_SIZES:
            raise BibridgeError(
                f"There is no network.size {size!r}. {did_you_mean(str(size), NETWORK_SIZES)}"
            )
        implied = dict(
            zip(("network.depth", "network.width", "network.heads"), NETWORK_SIZES[size], strict=True)
        )
    # A new budget replaces the old one, whichever its unit.
    budget = ("train.steps", "train.minutes")
    cleared = dict.fromkeys(budget) if any(upper.get(key) is not None for key in budget) else {}
    return lower | implied | cleared | upper


def _validated(settings: dict[str, Any]) -> Recipe:
    known = flatten(default_recipe().model_dump())
    for key in settings:
        if key not in known:
            same_name = [name for name in known if name.split(".")[1] == key.split(".")[-1]]
            hint = did_you_mean(key, same_name or [*known, "network.size"])
            raise BibridgeError(f"There is no setting {key!r}. {hint}")
    try:
        return recipe_type().model_validate(nested(settings))
    except ValidationError as error:
        raise BibridgeError(" ".join(map(_in_words, error.errors()))) from None


def _in_words(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":
        return f"In the recipe{f' section [{place}]' if place else ''}: {str(problem['ctx']['error']).rstrip('.')}."
    return f"{place} = {problem['input']!r}: {problem['msg']}."
