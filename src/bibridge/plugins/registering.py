"""What registering any plug-in involves: a name, the module that it is from, and its own settings."""

import inspect
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

from bibridge.config.recipe import Recipe
from bibridge.config.settings import EVERY, Settings
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import CODECS, NETWORKS, SECTIONS, TASKS, Registry

_NAME = re.compile(r"[a-z][a-z0-9_-]*")


def register(
    registry: Registry, name: str, value: object, written: Any, configured: Callable, *, kept: bool
) -> None:
    """`written` is the user's own class or function. The keyword-only parameters of `configured` become its
    section of the recipe, which fine-tuning may have to keep."""
    module = _module_of(written)
    registry.require_free(name, module)
    if section := _section(name, configured, kept):
        if name in Recipe.model_fields or hasattr(Recipe, name):
            raise BibridgeError(f"{name!r} cannot name a section of a recipe. Choose another name.")
        if any(other is not registry and other.provider(name) for other in (NETWORKS, CODECS, TASKS)):
            raise _shared_name(name)
        SECTIONS.add(name, section, module)
    elif SECTIONS.provider(name) and not registry.provider(name):
        raise _shared_name(name)
    else:
        SECTIONS.forget(name)
    registry.add(name, value, module)


def require_name(name: object) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise BibridgeError(
            "A plug-in is registered under a name of small letters, digits, - and _, as in "
            f"@register_codec('my-codec'), but got {name!r}."
        )


def require_subclass(written: object, base: type) -> None:
    if not (isinstance(written, type) and issubclass(written, base)):
        raise BibridgeError(f"{written!r} must be a subclass of bibridge.plugins.{base.__name__}.")
    if lacking := sorted(getattr(written, "__abstractmethods__", ())):
        raise BibridgeError(f"{written.__name__} must define {' and '.join(lacking)}.")


def _shared_name(name: str) -> BibridgeError:
    return BibridgeError(f"Two plug-ins cannot both be named {name!r} where one has settings. Rename one.")


def _module_of(written: Any) -> str:
    """A script is known by its file, which is what another program would import."""
    module = getattr(written, "__module__", "__main__")
    script = getattr(sys.modules.get(module), "__file__", None) if module == "__main__" else None
    return Path(script).stem if script else module


def _section(name: str, configured: Callable, kept: bool) -> type[Settings] | None:
    own: dict[str, Any] = {}
    for key, parameter in inspect.signature(configured, eval_str=True).parameters.items():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            continue
        if parameter.default is parameter.empty:
            raise BibridgeError(f"The setting {key} of {name} needs a default.")
        if not _is_plain(parameter.default) or hasattr(Settings, key) or key == "section":
            raise BibridgeError(
                f"{key} = {parameter.default!r} cannot be a setting of {name}. A setting is a finite number, a string, "
                "True, False, None or a list of those, under a name that the recipe does not use itself."
            )
        guessed = Any if parameter.default is None else type(parameter.default)
        own[key] = (
            guessed if parameter.annotation is parameter.empty else parameter.annotation,
            parameter.default,
        )
    if not own:
        return None
    section = create_model(name, __base__=Settings, **own)
    section.section, section.kept = name, EVERY if kept else ()
    try:
        section()
    except ValidationError as error:
        raise BibridgeError(
            f"The defaults of {name} are not valid settings: {error.errors()[0]['msg']}"
        ) from None
    return section


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return (
        value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    )
