"""Making a command of a function, and the flags that only the command line has."""

from collections.abc import Callable, Iterable
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from typer import Argument, Option

from bibridge.model.hub import BUILT_IN_MODELS
from bibridge.runtime.signatures import Help, spelled_out

Data = Annotated[
    str | None,
    Help(
        "Captioned images, emoji, cells (.h5ad, larry), or a file of two tables or of paired pictures.",
        value="DATA",
    ),
]
MODEL_HELP = f"A model folder, a hub id, or a built-in model: {' or '.join(BUILT_IN_MODELS)}."
Model = Annotated[str, Help(MODEL_HELP)]
Json = Annotated[bool, Help("Print JSON.")]


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """For typer. Keyword-only parameters are flags, and one that is left out keeps its default in Python."""

    def command(**values: Any) -> None:
        function(**{name: value for name, value in values.items() if value not in (None, [])})

    signature = spelled_out(function)
    parameters = map(_for_typer, signature.parameters.values())
    command.__dict__["__signature__"] = signature.replace(parameters=list(parameters))
    command.__doc__ = function.__doc__
    return command


def _for_typer(parameter: Parameter) -> Parameter:
    hint, help = get_args(parameter.annotation)
    default = {Parameter.empty: ..., ...: None}.get(parameter.default, parameter.default)
    shown = ", ".join(map(str, help.default)) if isinstance(help.default, tuple) else str(help.default)
    about = {"help": help.text, "metavar": help.value, "show_default": help.default is None or shown}
    if parameter.kind is not parameter.KEYWORD_ONLY:
        return parameter.replace(annotation=_read_as(hint), default=Argument(default, **about))
    # A plain bool is a switch. Typer gives any other a negative too.
    switch = ["--" + parameter.name.replace("_", "-")] if hint is bool else []
    option = Option(default, *([help.flag] if help.flag else switch), **about)
    return parameter.replace(annotation=_read_as(hint), default=option)


def _read_as(hint: Any) -> Any:
    first = get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint
    if get_origin(first) is Iterable:
        return list[get_args(first)[0]]  # type: ignore[misc]
    return str if first is Any else first
