"""Writes docs/reference.md from the commands' help, the settings' docstrings and the public names' docstrings."""

import ast
import inspect
import json
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from typer.main import get_command

import bibridge
from bibridge.cli import app
from bibridge.config import presets
from bibridge.config.recipe import default_recipe
from bibridge.keywords import DataKeywords, ScoringKeywords
from bibridge.runtime.files import write_text
from bibridge.runtime.limits import Limit
from bibridge.runtime.registry import SECTIONS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTRODUCTION = """\
<!-- Written by scripts/write_reference.py. Change the help or the docstring in src/bibridge, and run that again. -->
# Reference

This page lists the [commands](#commands), [presets](#presets), [settings](#settings), [Python interface](#python) and
[limits](#limits), with defaults in parentheses. [Running](running.md#recipes) says how settings combine.
"""
_BUILT_BY_USERS = (bibridge.Pairs, bibridge.core.Bridge)
_SAMPLING = "seed=..., sampler=..., steps=..., guidance=..."
_FLAG_GROUPS = {
    "Data flags": DataKeywords.__annotations__.keys(),
    "Scoring flags": ScoringKeywords.__annotations__.keys(),
}


class Flag(NamedTuple):
    """An option, or a positional argument."""

    keyword: str
    name: str
    spelled: str
    """With what stands for its value."""
    is_argument: bool
    required: bool
    default: str
    help: str


class Command(NamedTuple):
    name: str
    help: str
    flags: list[Flag]


class Setting(NamedTuple):
    name: str
    default: str
    help: str


def reference() -> str:
    parts = (_commands_part(), _presets_part(), _settings_part(), _python_part(), _limits_part())
    return "\n\n".join([INTRODUCTION.rstrip(), *chain(*parts)]) + "\n"


# Commands


def commands() -> list[Command]:
    """The program itself, and then each of its commands."""
    root = get_command(app)
    named = {"bibridge": root} | root.commands
    return [Command(name, inspect.cleandoc(each.help or ""), _flags(each)) for name, each in named.items()]


def _flags(command: Any) -> list[Flag]:
    parameters = inspect.signature(command.callback).parameters
    return [_flag(each, parameters[each.name].annotation) for each in command.params if not each.hidden]


def _flag(parameter: Any, hint: Any) -> Flag:
    if is_argument := parameter.param_type_name == "argument":
        name, value = (parameter.metavar or parameter.name.upper()).removesuffix("...").strip("[]"), ""
    else:
        name = " / ".join([*parameter.opts, *parameter.secondary_opts])
        value = "" if parameter.is_flag else parameter.metavar or _value_name(hint)
    spelled = f"{name} {value}".strip() + "..." * (parameter.multiple or parameter.nargs == -1)
    default = getattr(parameter, "show_default", None)
    if not isinstance(default, str):
        default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return Flag(parameter.name, name, spelled, is_argument, parameter.required, default, parameter.help or "")


def _value_name(hint: Any) -> str:
    """From the annotation, since typer's own record of a type differs between its versions."""
    inner = map(_value_name, get_args(hint))
    return {int: "N", float: "X", Path: "PATH", str: "TEXT"}.get(hint) or next(filter(None, inner), "")


def _commands_part() -> Iterator[str]:
    program, *listed = commands()
    uses = Counter(flag for command in listed for flag in command.flags)
    richest = max(listed, key=lambda command: len(command.flags)).flags
    groups = {
        title: [flag for flag in richest if flag.keyword in keys] for title, keys in _FLAG_GROUPS.items()
    }
    grouped = {flag for flags in groups.values() for flag in flags}
    shared = [flag for flag, count in uses.items() if count > 1 and flag not in grouped and not flag.required]
    yield "## Commands"
    yield (
        "Each command names its [shared flags](#shared-flags), and explains its own. Results go to standard\n"
        "output, and progress to standard error. These flags go before the command:"
    )
    yield _flag_list(program.flags)
    for command in listed:
        usage = [
            flag.spelled if flag.required else f"[{flag.spelled}]"
            for flag in sorted(command.flags, key=lambda flag: not flag.is_argument)
            if flag.is_argument or flag.required
        ]
        whole = {title: flags for title, flags in groups.items() if set(flags) <= set(command.flags)}
        rest = [flag for flag in command.flags if not any(flag in flags for flags in whole.values())]
        others = [f"`{flag.name}`" for flag in rest if flag in shared or flag in grouped]
        others += [f"the [{title.lower()}](#{title.lower().replace(' ', '-')})" for title in whole]
        yield f"### {command.name}"
        also = f" It takes {', '.join(others)}." if others else ""
        yield f"`{' '.join(['bibridge', command.name, *usage])}`: {command.help}{also}"
        if own := [flag for flag in rest if flag not in shared and flag not in grouped]:
            yield _flag_list(own)
    names = Counter(flag.name for flag in shared)
    for place, flag in enumerate(shared):
        # Such as --steps, which has one meaning in training and another in sampling.
        if names[flag.name] > 1:
            users = ", ".join(command.name for command in listed if flag in command.flags)
            shared[place] = flag._replace(help=f"In {users}: {flag.help}")
    shared.sort(key=lambda flag: flag.name)
    for title, flags in ({"Shared flags": shared} | groups).items():
        yield f"### {title}"
        yield _flag_list(flags)


def _flag_list(flags: Iterable[Flag]) -> str:
    return _list((f"`{flag.spelled}`", flag.default, flag.help) for flag in flags)


# Presets and settings


def _presets_part() -> Iterator[str]:
    def first_comment(name: str) -> str:
        lines = (presets.FOLDER / f"{name}.toml").read_text(encoding="utf-8").splitlines()
        end = next(number for number, line in enumerate(lines) if not line.startswith("#"))
        return " ".join(line.removeprefix("# ") for line in lines[:end])

    yield "## Presets"
    yield _list((f"`{name}`", "", first_comment(name)) for name in presets.preset_names())


def settings() -> dict[str, list[Setting]]:
    """By section, without those of plug-ins."""
    return {
        name: [_setting(section, key, value) for key, value in section.model_dump(mode="json").items()]
        for name, section in default_recipe()
        if not SECTIONS.provider(name)
    }


def _setting(section: Any, key: str, default: Any) -> Setting:
    kind = type(section)
    choices, help = _choices(kind.model_fields[key].annotation), _attribute_docstrings(kind).get(key, "")
    if (
        help
        and len(choices) > 1
        and not all(f"`{choice}`" in help for choice in choices if choice != default)
    ):
        help += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    shown = "" if default is None else default if isinstance(default, str) else json.dumps(default)
    return Setting(key, shown and f"`{shown}`", help)


def _choices(hint: Any) -> list[str]:
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for inner in get_args(hint) for choice in _choices(inner)]


def _settings_part() -> Iterator[str]:
    yield "## Settings"
    yield "A key is its section and its name, as in `train.batch_size`. The defaults apply where a preset says nothing."
    first_homes: dict[Setting, str] = {}
    for name, listed in settings().items():
        yield f"### [{name}]"
        entries, repeated = [], defaultdict(list)
        for setting in listed:
            if re.fullmatch(r"As --[\w-]+( and --[\w-]+)?\.", setting.help):
                repeated["As the flags."].append(f"`{setting.name}`")
            elif (home := first_homes.setdefault(setting, name)) != name:
                repeated[f"As in `{home}`."].append(f"`{setting.name}`")
            else:
                entries.append((f"`{setting.name}`", setting.default, setting.help))
        yield _list(entries + [(", ".join(keys), "", help) for help, keys in repeated.items()])


def _attribute_docstrings(kind: type) -> dict[str, str]:
    """Python does not keep the string that follows an attribute, so it is read from the source."""
    found = {}
    for base in reversed([base for base in kind.__mro__ if base.__module__.startswith("bibridge")]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        for field, following in pairwise(definition.body):
            match field, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


# Python


def public_names() -> dict[str, Any]:
    modules = (bibridge, bibridge.core, bibridge.plugins)
    return {
        f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__
    }


def _python_part() -> Iterator[str]:
    yield "## Python"
    yield (
        "`**flags` stands for the other flags of the function's command, as keywords, and `**sampling` for `seed`,\n"
        "`sampler`, `steps` and `guidance`."
    )
    for name, value in public_names().items():
        is_called = not inspect.isclass(value) or value in _BUILT_BY_USERS
        yield f"**`{name}{_signature(value) if is_called else ''}`**: {inspect.cleandoc(value.__doc__ or '')}"
        if inspect.isclass(value) and (members := list(_members(value))):
            yield _list((member, "", help) for member, help in members)


def _members(kind: type) -> Iterator[tuple[str, str]]:
    explained = _attribute_docstrings(kind)
    fields = [name for name in inspect.get_annotations(kind) if not name.startswith("_")]
    if plain := [f"`{name}`" for name in fields if name not in explained]:
        yield ", ".join(plain), ""
    yield from ((f"`{name}`", explained[name]) for name in fields if name in explained)
    for name in vars(kind):
        member = getattr(kind, name, None)
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property)):
            call = "" if isinstance(member, property) else _signature(member)
            yield f"`{name}{call}`", inspect.getdoc(member) or ""


def _signature(function: Any) -> str:
    """Without annotations. The keywords of a method are spelled out, and the flags of a command are not."""
    written = inspect.signature(inspect.unwrap(function))
    signature = written if "flags" in written.parameters else inspect.signature(function)
    listed = [
        each.replace(annotation=each.empty)
        for name, each in signature.parameters.items()
        if name not in ("self", "cls")
    ]
    spelled = str(inspect.Signature(listed)).replace("Ellipsis", "...")
    if _SAMPLING in spelled:
        spelled = spelled.replace(f", {_SAMPLING}", "").removesuffix(")") + ", **sampling)"
    return spelled.replace("*, **", "**")


def _limits_part() -> Iterator[str]:
    yield "## Limits"
    yield (
        "A request past one of these is refused before the work starts. In a data set, a picture or a\n"
        "caption past a limit is skipped and listed. Pillow also limits GIF and WebP to 179 megapixels."
    )
    yield "\n".join(f"- {limit.most:,} {limit.of}" for limit in Limit)


def _list(entries: Iterable[tuple[str, str, str]]) -> str:
    """Of names with their defaults and their meanings, either of which may be empty."""
    lines = (
        f"- {name}" + (default and f" ({default})") + (help and f": {' '.join(help.split())}")
        for name, default, help in entries
    )
    return "\n".join(lines)


if __name__ == "__main__":
    write_text(PAGE, reference())
