"""The public interface as the code has it: Python names with their arguments, and commands with their flags."""

import dataclasses
import inspect
from pathlib import Path
from typing import NamedTuple, get_args, get_type_hints

from typer.main import get_command

import bibridge
import bibridge.core
import bibridge.plugins
from bibridge.cli import app

SNAPSHOT = Path(__file__).with_name("public_interface.txt")


class Flag(NamedTuple):
    """An option, or a positional argument."""

    name: str
    position: int | None
    value: str
    """What stands for its value, or nothing for a switch."""
    required: bool
    repeatable: bool
    default: object
    default_in_words: str | None
    help: str


class Command(NamedTuple):
    name: str
    help: str
    flags: list[Flag]


def commands():
    """The program itself, and then each of its commands."""
    root = get_command(app)
    named = {"bibridge": root} | {f"bibridge {name}": command for name, command in root.commands.items()}
    return [Command(name, inspect.cleandoc(each.help or ""), _flags(each)) for name, each in named.items()]


def interface_lines():
    """One line for each thing that a user can rely on, so that a difference names it."""
    lines = [line for name in bibridge.__all__ for line in _python_lines(name, getattr(bibridge, name))]
    for module in (bibridge.core, bibridge.plugins):
        prefix = module.__name__.removeprefix("bibridge.")
        lines += [
            line
            for name in module.__all__
            for line in _python_lines(f"{prefix}.{name}", getattr(module, name))
        ]
    for command in commands():
        lines += [f"command {command.name}", *(_flag_line(command, flag) for flag in command.flags)]
    return lines


def _python_lines(name, thing):
    if not inspect.isclass(thing):
        signature = inspect.signature(thing)
        parameters = [each for each in signature.parameters.values() if each.name != "self"]
        arguments = [_argument_line(name, *each) for each in enumerate(parameters, start=1)]
        fields = [
            f"result {name}: .{field}"
            for field in dict.fromkeys(_fields(signature.return_annotation))
            if not field.startswith("_")
        ]
        return [f"function {name}", *arguments, *fields]
    lines = [f"class {name}({', '.join(base.__name__ for base in thing.__bases__)})"]
    if dataclasses.is_dataclass(thing):
        names = [field for field in _fields(thing) if not field.startswith("_")]
        lines += [f"field {name}: .{field}, at {place}" for place, field in enumerate(names, start=1)]
    elif "__init__" in vars(thing) and thing is not bibridge.Pipeline:  # Users never construct a pipeline.
        lines += _python_lines(f"{name}.__init__", thing.__init__)
    for member in (member for member in vars(thing) if not member.startswith("_")):
        value, full_name = getattr(thing, member), f"{name}.{member}"
        lines += _python_lines(full_name, value) if callable(value) else [f"attribute {full_name}"]
    return lines


def _fields(hint):
    """Users never import the records that they are handed, but they read them."""
    if dataclasses.is_dataclass(hint):
        return [field.name for field in dataclasses.fields(hint)]
    return [field for inner in get_args(hint) for field in _fields(inner)]


def _argument_line(function, position, parameter):
    bare = parameter.replace(annotation=parameter.empty)
    positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return f"argument {function}: {bare}" + f", at {position}" * positional


def _flag_line(command, flag):
    facts = [
        f"{flag.name} {flag.value}".strip(),
        flag.position and f"at {flag.position}",
        flag.repeatable and "repeatable",
        "required" if flag.required else f"default {flag.default!r}",
    ]
    return f"flag {command.name}: {', '.join(filter(None, facts))}"


def _flags(command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and not each.hidden]
    places = {each.name: place for place, each in enumerate(arguments, start=1)}
    hints = get_type_hints(inspect.unwrap(command.callback))
    return [_flag(each, places.get(each.name), hints[each.name]) for each in arguments + options]


def _flag(parameter, position, hint):
    if position:
        name, value = (parameter.metavar or parameter.name.upper()).removesuffix("..."), ""
    else:
        name = " / ".join([*parameter.opts, *parameter.secondary_opts])
        value = "" if parameter.is_flag else parameter.metavar or _value_name(hint)
    shown, default = getattr(parameter, "show_default", None), parameter.default
    return Flag(
        name,
        position,
        value,
        parameter.required,
        parameter.multiple or parameter.nargs == -1,
        default.as_posix() if isinstance(default, Path) else default,
        shown if isinstance(shown, str) else None,
        parameter.help or "",
    )


def _value_name(hint):
    """From the annotation, since typer's own record of a type differs between its versions."""
    inner = map(_value_name, get_args(hint))
    return {int: "N", float: "X", Path: "PATH", str: "TEXT"}.get(hint) or next(filter(None, inner), "")
