"""Writes docs/commands.md from the commands' own help."""

import inspect
from pathlib import Path
from typing import NamedTuple, get_args

from typer.main import get_command

from bibridge.cli import app
from bibridge.runtime.files import write_text

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "commands.md"
INTRODUCTION = """\
<!-- Written by scripts/write_command_reference.py. Change the help in src/bibridge/cli, and run that again. -->
# Commands

`bibridge COMMAND --help` prints the same as this page, and `bibridge --version` the version. Results go to standard
output, and progress to standard error. A mistake in the input ends with status 2 and a message.
[Recipes](recipes.md) lists the keys of `--set`.
"""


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


def _flags(command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each not in arguments and not each.hidden]
    places = {each.name: place for place, each in enumerate(arguments, start=1)}
    hints = {name: each.annotation for name, each in inspect.signature(command.callback).parameters.items()}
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


def command_reference() -> str:
    _, *listed = commands()
    overview = ["| Command | |", "|---|---|"]
    for command in listed:
        name = command.name.split()[1]
        overview.append(f"| [`{name}`](#{name}) | {_cell(command.help.splitlines()[0])} |")
    return "\n".join([INTRODUCTION, *overview, *(line for each in listed for line in _section(each)), ""])


def _section(command: Command) -> list[str]:
    usage = [command.name, *(_usage(flag) for flag in command.flags if flag.position or flag.required)]
    return [
        f"\n## {command.name.split()[1]}\n",
        f"```sh\n{' '.join(usage)} [OPTIONS]\n```\n",
        f"{command.help}\n",
        "| | Default | |",
        "|---|---|---|",
        *(f"| `{_cell(_spelled(flag))}` | {_default(flag)} | {_cell(flag.help)} |" for flag in command.flags),
    ]


def _spelled(flag: Flag) -> str:
    return f"{flag.name} {flag.value}".strip() + "..." * flag.repeatable


def _usage(flag: Flag) -> str:
    return _spelled(flag) if flag.required else f"[{_spelled(flag)}]"


def _default(flag: Flag) -> str:
    if flag.required:
        return "required"
    if flag.default_in_words:
        return _cell(flag.default_in_words)
    return "" if flag.default is None or flag.default is False else f"`{flag.default}`"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")


if __name__ == "__main__":
    write_text(PAGE, command_reference())
